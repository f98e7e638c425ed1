"""Hashes and tries what a build will use from this machine, once the plan has chosen it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend.files import short_hash
from tfbackend.host.detect import DEFAULT_ROCM
from tfbackend.host.model import ToolchainGaps, ToolchainHashes
from tfbackend.host.toolchain import Trial, survey
from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Facts
from tfbackend.plan.options import EffectiveOptions
from tfbackend.plan.passthrough import flag_options
from tfbackend.plan.toolchain import choose_toolchain
from tfbackend.state.cache import Cache

# Flags that lead the compiler to other programs, headers or libraries.
_REDIRECTING = re.compile(r"-(stdlib=|-sysroot=/|-gcc-toolchain=/|-gcc-install-dir=/|B/|fno-integrated-as).*")
_CHOOSING_A_LINKER = re.compile(r"-(fuse-ld=|-ld-path=/|B/).*")
_CUDA_FILES = ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc", "include/cuda.h", "include/cublas_api.h")
_VERSION_HEADERS = ("include/cudnn.h", "include/cudnn_version.h", "include/nccl.h", "include/NvInferVersion.h")


def with_toolchain_examined(facts: Facts, cache: Cache) -> Facts:
    """The facts with the hashes and the gaps of the toolchain that they lead to."""
    toolchain, host = choose_toolchain(facts), facts.host
    files = [*host.named_tools.values(), *_gpu_files(facts)]
    others = short_hash(*filter(None, cache.digests(files)))
    if toolchain.compiler is None or host.system == "windows":
        return facts._replace(host=host._replace(toolchain_hashes=ToolchainHashes(others=others)))
    requested = EffectiveOptions(
        [*facts.requested().flags, *(option.flag for option in flag_options(facts.passthrough))]
    )
    flags = [flag for kind in ("copt", "cxxopt") for flag in requested.values(kind) if _REDIRECTING.fullmatch(flag)]
    environment = seen_by_actions(facts, toolchain)
    found = survey(toolchain.compiler, flags, environment, cache)
    host = host._replace(toolchain_hashes=found._replace(others=others))
    if host.system == "linux" and facts.tree.project.has_configure:
        link_flags = [flag for flag in requested.values("linkopt") if _CHOOSING_A_LINKER.fullmatch(flag)]
        trial = Trial(toolchain.compiler, host.architecture, flags, link_flags, environment)
        if gaps := cache.get(("gaps", trial, found.compiling, found.linking, others), trial.gaps):
            host = host._replace(toolchain_gaps=ToolchainGaps(*gaps))
    return facts._replace(host=host)


def _gpu_files(facts: Facts) -> Iterator[str]:
    """The files that tell one local GPU toolkit from another. A tree copies these by commands that never change."""
    settings, toolkit = facts.settings, facts.host.cuda
    if settings.rocm:
        yield str((settings.rocm_path or DEFAULT_ROCM) / ".info/version")
    if toolkit and not facts.tree.features.hermetic_cuda:
        yield from (f"{toolkit.path}/{name}" for name in _CUDA_FILES)
        folders = (toolkit.path, settings.cudnn_path, settings.nccl_path, "/usr")
        yield from (str(Path(folder, name)) for folder in folders if folder for name in _VERSION_HEADERS)
