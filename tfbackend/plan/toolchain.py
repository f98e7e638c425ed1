"""Pairs a host compiler with a GPU compiler that can work with it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tfbackend import cuda_support, rcfile
from tfbackend.errors import BackendError
from tfbackend.host.model import Compiler
from tfbackend.plan import compiler
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import requested_flags
from tfbackend.releases import tested_configuration
from tfbackend.settings import kinds
from tfbackend.settings.kinds import Capability
from tfbackend.versions import Numbers, dotted, numbers


class Toolchain(NamedTuple):
    hermetic: bool
    compiler: Compiler | None  # None where it is hermetic, or where none is installed.
    gpu_compiler: str | None = None
    cuda_version: Numbers = ()
    capabilities: tuple[Capability, ...] = ()


def choose_toolchain(facts: Facts) -> Toolchain:
    hermetic = compiler.is_hermetic(facts)
    usable = [] if hermetic else compiler.candidates(facts)
    if not facts.settings.cuda:
        return Toolchain(hermetic, next(iter(usable), None))
    version = _cuda_version(facts)
    capabilities = _capabilities(facts, version)
    needed = first_able_clang(version, capabilities)
    clangs = [found for found in usable if found.vendor == "clang"]
    able = [found for found in clangs if found.major >= needed]
    gpu_compiler = facts.settings.cuda_compiler
    if gpu_compiler is None:
        can_serve = needed <= hermetic_clang(facts) if hermetic else bool(able) and usable[0] in clangs
        offered = "cuda_clang" in facts.tree.configs and facts.tree.kind == "tensorflow"
        gpu_compiler = "clang" if can_serve and offered else "nvcc"
    if gpu_compiler == "clang" and not hermetic and not clangs:
        raise BackendError(
            '`cuda_compiler` is "clang", but the host compiler is not Clang.',
            'Install Clang and set compiler = "clang", or set cuda_compiler = "nvcc".',
        )
    suitable = able or clangs if gpu_compiler == "clang" else _accepted_by_nvcc(facts, usable, version) or usable
    return Toolchain(hermetic, next(iter(suitable), None), gpu_compiler, version, capabilities)


def first_able_clang(cuda: Numbers, capabilities: Iterable[Capability]) -> int:
    """The oldest Clang that compiles GPU code against this CUDA and for all these GPUs."""
    for_gpus = [cuda_support.first_clang(capability.number) for capability in capabilities]
    return max([cuda_support.first_clang_for_cuda(cuda), *for_gpus])


def hermetic_clang(facts: Facts) -> int:
    named = numbers(cuda_variables(facts).get("LLVM_VERSION", ""))
    return named[0] if named else cuda_support.HERMETIC_CLANG


def cuda_variables(facts: Facts, *configs: str) -> dict[str, str]:
    """The variables as the tree's CUDA configs leave them, and then the user's own configs, flags and rc files."""
    return rcfile.variables(
        requested_flags(facts.settings, facts.tree, facts.host.system, "cuda_clang", "cuda", *configs)
    )


def version_configs(facts: Facts, cuda: Numbers) -> list[str]:
    """The tree's own config for another major version of CUDA, which brings matching libraries and GPUs."""
    name = f"cuda{dotted(cuda[:1])}_version"
    current = numbers(cuda_variables(facts).get("HERMETIC_CUDA_VERSION", ""))
    return [name] if name in facts.tree.configs and cuda[:1] != current[:1] else []


def _accepted_by_nvcc(facts: Facts, usable: list[Compiler], cuda: Numbers) -> list[Compiler]:
    takes_clang = not facts.tree.configs.isdisjoint({"cuda_nvcc", "nvcc_clang"})
    return [
        found
        for found in usable
        if cuda_support.nvcc_accepts(cuda, found.vendor, found.major) and (takes_clang or found.vendor != "clang")
    ]


def _cuda_version(facts: Facts) -> Numbers:
    settings, tree, toolkit = facts.settings, facts.tree, facts.host.cuda
    if settings.cuda_version:
        return numbers(settings.cuda_version)
    if toolkit and not tree.hermetic_cuda:
        return toolkit.version
    tested = tested_configuration(tree.release, facts.host.system)
    default = numbers(cuda_variables(facts).get("HERMETIC_CUDA_VERSION") or (tested and tested.cuda) or "")
    if toolkit and settings.cuda_path:
        return default if default[:2] == toolkit.version[:2] else cuda_support.downloadable(toolkit.version[:2])
    needed = max((cuda_support.first_cuda(each.number) for each in _chosen_capabilities(facts)), default=())
    if tree.hermetic_cuda and default and default < needed and not _user_chose_cuda(facts):
        return cuda_support.downloadable(needed)
    return default


def _user_chose_cuda(facts: Facts) -> bool:
    """Whether a config, a flag or an rc file of the user's overrules the tree's default version."""
    trees_own = rcfile.variables(rcfile.expand(facts.tree.rc, config="cuda"))
    return cuda_variables(facts).get("HERMETIC_CUDA_VERSION") != trees_own.get("HERMETIC_CUDA_VERSION")


def _chosen_capabilities(facts: Facts) -> tuple[Capability, ...]:
    return facts.settings.compute_capabilities or tuple(map(Capability, facts.host.gpus))


def _capabilities(facts: Facts, cuda: Numbers) -> tuple[Capability, ...]:
    if chosen := _chosen_capabilities(facts):
        return chosen
    seen = cuda_variables(facts, *version_configs(facts, cuda))
    # Left unset, the tree would fall back to 3.5, which CUDA 12 no longer compiles.
    listed = seen.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES") or seen.get("TF_CUDA_COMPUTE_CAPABILITIES") or "3.5,7.0,7.5"
    try:
        defaults = kinds.capabilities(listed)
    except ValueError as error:
        raise BackendError(f"The tree's list of capabilities {error}.", "Set `compute_capabilities`.") from None
    return tuple(
        capability
        for capability in defaults
        if not cuda
        or (cuda_support.first_cuda(capability.number) <= cuda and not cuda_support.dropped_by(cuda, capability.number))
    )
