"""Toolchains that take the place of Bazel's own: the tree's for a GPU, and a custom one with its own compiler.

Up to Bazel 7, `--crosstool_top` names one. Later versions accept that flag and ignore it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfbackend.errors import BackendError
from tfbackend.plan.model import Facts
from tfbackend.plan.options import EffectiveOptions, Option, config, repo_env
from tfbackend.settings.configure import COMPILER_VARIABLES

# The toolchains that Bazel and the tree generate around the compiler that we name.
_GENERATED = re.compile(r"@+(local_config_(cc|apple_cc|cuda|rocm|sycl)|bazel_tools)//.*|")
_RESOLUTION = "incompatible_enable_cc_toolchain_resolution"
_DECLARED_FOR = {"cuda": ("x86_64", "aarch64"), "rocm": ("x86_64",)}


def custom_crosstool(facts: Facts) -> str | None:
    """The label of a toolchain that brings its own compiler."""
    requested = facts.requested()
    label = requested.last("crosstool_top")
    if _GENERATED.fullmatch(label):
        return None
    if not facts.bazel.ignores_crosstool:
        return label
    if not requested.values("extra_toolchains"):
        raise BackendError(
            f"--crosstool_top names {label}, but Bazel {facts.bazel} would ignore that flag and use another compiler.",
            "Declare a `toolchain` for it, and add --extra_toolchains with that label.",
        )
    return requested.last("extra_toolchains")


def custom_crosstool_options(facts: Facts) -> Iterator[Option]:
    """Options that make the tree and Bazel use a custom crosstool, which each would otherwise ignore."""
    requested = facts.requested()
    resolution_is_stated = any(_RESOLUTION in flag for flag in requested.flags) or requested.values("extra_toolchains")
    if "clang_local" in facts.tree.configs:
        yield config("clang_local", "a custom crosstool")
    elif facts.bazel.ignores_crosstool_unless_told and not resolution_is_stated:
        yield Option(f"--no{_RESOLUTION}", "a custom crosstool")
    for name in COMPILER_VARIABLES:  # Its rules, or the tree's for a GPU, may read them.
        if facts.host.environ.get(name) and name not in requested.variables:
            yield repo_env(name, facts.host.environ[name], f"the variable {name}")


def gpu_crosstool_options(facts: Facts, gpu: str) -> Iterator[Option]:
    """Options for the toolchain that puts nvcc or hipcc around a local compiler. `gpu` is `cuda` or `rocm`."""
    own = EffectiveOptions.of_config(facts.tree, gpu)
    package, architecture = f"@local_config_{gpu}//crosstool", facts.host.architecture
    # Where the hermetic compiler is the rule, the config no longer names the toolchain that a local one needs.
    is_left_to_us = gpu == "cuda" and "clang_local" in facts.tree.configs
    is_named = bool(own.values("crosstool_top"))
    if not facts.bazel.ignores_crosstool:
        if is_left_to_us and not is_named:
            yield Option(f"--crosstool_top={package}:toolchain", "compiler")
    elif (is_left_to_us or is_named) and not own.values("extra_toolchains"):
        if architecture not in _DECLARED_FOR[gpu]:
            raise BackendError(
                f"`{gpu}` is on, but the tree has no such toolchain for {architecture} and Bazel {facts.bazel}.",
                "Build a release that uses Bazel 7.",
            )
        yield Option(f"--extra_toolchains={package}:toolchain-linux-{architecture}", "compiler")
