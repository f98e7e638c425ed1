"""The ways in which one release differs from another, each read from the tree's own files.

The releases in the comments are those in which each was seen. Forks and master fit no table, so no logic uses them.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text
from tfbackend.tree.project import Project
from tfbackend.tree.recipe import Recipe

# Configs that releases have named differently, with the newest name first.
NVCC_WITH_CLANG = ("cuda_nvcc", "nvcc_clang")
MKL_ON_ARM = ("mkl_aarch64_threadpool", "mkl_aarch64")

_GPU_WRAPPERS = "third_party/gpus/crosstool/clang/bin/*.tpl"


class RootFiles(NamedTuple):
    """The text of the top-level files from which most features are read. A missing one is empty."""

    workspace: str  # WORKSPACE and MODULE.bazel together.
    bazelrc: str
    configure: str


class TreeFeatures(NamedTuple):
    full_size: bool  # TensorFlow or XLA itself, rather than something shaped like it.

    hermetic_python: bool  # It downloads its Python. From 2.14.
    host_python: bool  # It runs the host's Python, and imports numpy from it. Up to 2.13.
    typed_versions: bool  # ML_WHEEL_TYPE gives its version an ending. From 2.20.

    hermetic_compilers: frozenset[str]  # The Linux architectures for which it downloads a Clang. From 2.21.
    prefers_clang: bool  # Releases from before ./configure offered Clang, in 2.14, were only ever built with GCC.
    limits_msvc_optimiser: bool  # Its rc has /d2ReducedOptimizeHugeFunctions.

    hermetic_cuda: bool  # It downloads CUDA. From 2.18.
    dotted_capabilities: bool  # It takes `7.5`, and not `sm_75`. 1.15.
    refuses_cuda_on_windows: bool
    rocm_needs_gcc: bool
    gpu_wrapper_runs_python: bool  # Its script for nvcc or hipcc starts with `env python`.

    # What the tree leaves to its ./configure:
    configure_filters_tests: bool
    configure_defines_v2: bool  # 1.15.
    configure_defines_optimisations: bool  # `opt` sets with_default_optimizations.
    configure_enables_xla: bool  # Up to 2.4.
    configure_skips_xla_on_windows: bool


def read_features(
    root: Path,
    project: Project,
    recipe: Recipe | None,
    texts: RootFiles,
    configs: frozenset[str],
    *,
    has_python_locks: bool,
    typed_versions: bool,
) -> TreeFeatures:
    workspace, bazelrc, configure = texts
    hermetic_python = has_python_locks or bool(re.search("python_version_repo|python_init_repositories", workspace))
    gpu_wrappers = [read_text(path) for path in root.glob(_GPU_WRAPPERS)]
    return TreeFeatures(
        full_size=(root / "tensorflow/core/kernels").is_dir() or (root / "xla/service").is_dir(),
        hermetic_python=hermetic_python,
        host_python=recipe is not None and recipe.by_script and not hermetic_python,
        typed_versions=typed_versions,
        hermetic_compilers=_hermetic_compilers(workspace, configs),
        prefers_clang=project.has_configure and (not configure or "TF_NEED_CLANG" in configure),
        limits_msvc_optimiser="d2ReducedOptimizeHugeFunctions" in bazelrc,
        hermetic_cuda="cuda_wheel" in configs or "HERMETIC_CUDA" in bazelrc or "cuda_redist" in workspace,
        dotted_capabilities=bool(configure) and "sm|compute" not in configure,
        refuses_cuda_on_windows="Cannot build with CUDA support on Windows" in configure,
        rocm_needs_gcc=project.has_full_configure and "TF_ROCM_CLANG" not in bazelrc + configure,
        gpu_wrapper_runs_python=any(script.startswith("#!/usr/bin/env python\n") for script in gpu_wrappers),
        configure_filters_tests=bool(configure),
        configure_defines_v2="build:v2" in configure,
        configure_defines_optimisations="with_default_optimizations" in configure,
        configure_enables_xla="xla_enabled_by_default" in configure or "--config=xla" in configure,
        configure_skips_xla_on_windows="xla_enabled_by_default" in configure,
    )


def _hermetic_compilers(workspace: str, configs: frozenset[str]) -> frozenset[str]:
    if "clang_local" not in configs:  # The config that turns the hermetic compiler off.
        return frozenset()
    if "linux_aarch64" in workspace:
        return frozenset({"x86_64", "aarch64"})
    return frozenset({"x86_64"})
