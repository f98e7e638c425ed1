"""Pairs a host compiler with a GPU compiler that can work with it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.host.model import Compiler
from tfbackend.plan import compiler, cuda_tables
from tfbackend.plan.crosstool import custom_crosstool
from tfbackend.plan.cuda_versions import choose_capabilities, choose_version, cuda_variables
from tfbackend.plan.facts import Facts
from tfbackend.settings.kinds import Capability
from tfbackend.tree.features import NVCC_WITH_CLANG
from tfbackend.tree.model import Tree
from tfbackend.versions import Numbers, numbers


class Toolchain(NamedTuple):
    hermetic: bool
    compiler: Compiler | None  # None where it is hermetic or a custom crosstool's, or where none is installed.
    gpu_compiler: str | None = None  # "clang" or "nvcc".
    cuda_version: Numbers = ()
    capabilities: tuple[Capability, ...] = ()
    crosstool: str | None = None  # The label of a custom one.

    def __str__(self) -> str:
        if self.crosstool:
            return f"that of the crosstool {self.crosstool}"
        return "hermetic" if self.hermetic else str(self.compiler or "none")

    @property
    def host_is_clang(self) -> bool:
        return self.hermetic or (self.compiler is not None and self.compiler.vendor == "clang")


def choose_toolchain(facts: Facts) -> Toolchain:
    if crosstool := custom_crosstool(facts):
        return _around_crosstool(facts, crosstool)
    hermetic = compiler.is_hermetic(facts)
    usable = [] if hermetic else compiler.candidates(facts)
    if not facts.settings.cuda:
        return Toolchain(hermetic, next(iter(usable), None))
    version = choose_version(facts)
    capabilities = choose_capabilities(facts, version)
    needed = first_able_clang(version, capabilities)
    clangs = [found for found in usable if found.vendor == "clang"]
    able_clangs = [found for found in clangs if found.major >= needed]
    prefers_able_clang = bool(able_clangs) and usable[0].vendor == "clang"
    clang_can_serve = hermetic_clang(facts) >= needed if hermetic else prefers_able_clang
    gpu_compiler = facts.settings.cuda_compiler or _default_gpu_compiler(facts.tree, clang_can_serve=clang_can_serve)
    # Where no compiler suits, the best of the others is taken, and the preflight says what is wrong with it.
    if gpu_compiler == "nvcc":
        suitable = _accepted_by_nvcc(facts.tree, usable, version) or usable
    elif hermetic or clangs:
        suitable = able_clangs or clangs
    else:
        raise BackendError(
            '`cuda_compiler` is "clang", but the host compiler is not Clang.',
            'Install Clang and set compiler = "clang", or set cuda_compiler = "nvcc".',
        )
    return Toolchain(hermetic, next(iter(suitable), None), gpu_compiler, version, capabilities)


def _around_crosstool(facts: Facts, crosstool: str) -> Toolchain:
    if not facts.settings.cuda:
        return Toolchain(hermetic=False, compiler=None, crosstool=crosstool)
    version = choose_version(facts)
    gpu_compiler = facts.settings.cuda_compiler or "nvcc"
    return Toolchain(False, None, gpu_compiler, version, choose_capabilities(facts, version), crosstool)


def first_able_clang(cuda: Numbers, capabilities: Iterable[Capability]) -> int:
    """The oldest Clang that compiles GPU code against this CUDA and for all these GPUs."""
    for_gpus = [cuda_tables.first_clang(capability.number) for capability in capabilities]
    return max([cuda_tables.first_clang_for_cuda(cuda), *for_gpus])


def hermetic_clang(facts: Facts) -> int:
    """The major version of the Clang that the tree downloads."""
    named = numbers(cuda_variables(facts).get("LLVM_VERSION", ""))
    return named[0] if named else cuda_tables.HERMETIC_CLANG


def _default_gpu_compiler(tree: Tree, *, clang_can_serve: bool) -> str:
    offered = tree.project.offers_clang_for_gpus and "cuda_clang" in tree.configs
    return "clang" if offered and clang_can_serve else "nvcc"


def _accepted_by_nvcc(tree: Tree, usable: list[Compiler], cuda: Numbers) -> list[Compiler]:
    accepted = [found for found in usable if cuda_tables.nvcc_accepts(cuda, found.vendor, found.major)]
    if tree.config_for(NVCC_WITH_CLANG):
        return accepted
    return [found for found in accepted if found.vendor != "clang"]
