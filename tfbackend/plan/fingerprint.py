"""Puts into action keys what Bazel does not track: the toolchain, and what `native` means (bazel issue 4558)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.plan.environment import for_all_actions
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, options, repo_env
from tfbackend.plan.toolchain import target_architecture
from tfbackend.settings.model import Settings

_FOR_THE_WHEELS_COMPILES = ("--copt=", "--cxxopt=", "--conlyopt=", "--per_file_copt=")
_AGAINST_NATIVE = {"repair": "is not portable", "remote_executor": "would be compiled for the workers' CPUs"}


def fingerprint_options(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> Iterator[Option]:
    """The options that label this toolchain and CPU. `effective` are all the others."""
    if effective.is_native:
        _refuse_native_elsewhere(facts.settings)
        if target_architecture(facts) != facts.host.architecture:
            raise BackendError(
                f"--cpu is for {target_architecture(facts)}, but a `native` flag means this machine's CPU.",
                "Name an instruction set in `opt_flags`, or turn `opt` off.",
            )
    compiler = toolchain.compiler
    fingerprint = _fingerprint(facts, toolchain, effective)
    yield from for_all_actions(
        facts.bazel, "TFBACKEND_TOOLCHAIN", fingerprint, "a new compiler or CPU misses the cache"
    )
    if compiler and facts.host.system != "windows":
        # Bazel does not relink for a changed environment alone. The driver ignores this flag when it links.
        label = f"-DTFBACKEND_TOOLCHAIN={short_hash(fingerprint, facts.host.toolchain_hashes.linking)}"
        yield from options("compiler", f"--linkopt={label}", f"--host_linkopt={label}")
    yield from _cpu_label(facts, toolchain, effective)
    # Bazel examines the compiler again only when a variable that it watches changes. This one is only a label.
    examined = [compiler.identity if compiler else None, facts.host.toolchain_hashes.compiling]
    if compiler and not compiler.is_the_systems:
        examined += [facts.host.toolchain_hashes.linking, *compiler.binutils]
    # A wrapper may add include folders for any of these.
    searched_by = {"CPATH", "C_INCLUDE_PATH", *facts.passthrough} - {"PATH"}
    examined += [f"{name}={value}" for name, value in effective.variables.items() if name in searched_by]
    yield repo_env("ABI_VERSION", short_hash(*examined), "compiler")


def _fingerprint(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> str:
    """A hash of what shapes every action, the build's own tools included."""
    local_cuda = None if facts.tree.features.hermetic_cuda else facts.host.cuda
    with_build_packages = facts.host.python.with_build_packages
    parts = [
        toolchain.compiler.identity if toolchain.compiler else None,
        local_cuda.version if local_cuda else None,
        facts.host.toolchain_hashes.compiling,
        facts.host.toolchain_hashes.others,
        with_build_packages.numpy if with_build_packages else None,
    ]
    if toolchain.crosstool and facts.settings.compiler:  # Such a toolchain is most often a wrapper around CC.
        parts += [compiler.identity for compiler in facts.host.compilers[:1]]
    if _depends_on_cpu(flag for flag in effective.flags if not flag.startswith(_FOR_THE_WHEELS_COMPILES)):
        parts.append(_this_cpu(facts, toolchain))
    return short_hash(*parts)


def _cpu_label(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> Iterator[Option]:
    """A define that keeps one CPU's `native` objects from another. It reaches just the compiles that the flag does."""
    label = f"--copt=-DTFBACKEND_CPU={_this_cpu(facts, toolchain)}"
    if _depends_on_cpu(effective.flags):
        yield Option(label, "another CPU misses the cache")
    elif _depends_on_cpu(facts.settings.opt_flags):
        yield Option(label, "another CPU misses the cache", "build:opt")  # For a --config=opt typed by hand.


def _depends_on_cpu(flags: Iterable[str]) -> bool:
    return any(re.search(r"-m(arch|cpu|tune)=native\b", flag) for flag in flags)


def _this_cpu(facts: Facts, toolchain: Toolchain) -> str:
    compiler = toolchain.compiler
    return short_hash(compiler.native if compiler and compiler.native else facts.host.cpu)


def _refuse_native_elsewhere(settings: Settings) -> None:
    for name, objection in _AGAINST_NATIVE.items():
        if getattr(settings, name):
            raise BackendError(
                f"`{name}` is set, but a wheel built with a `native` flag for this CPU {objection}.",
                'Name the instruction set instead, such as opt_flags = "-march=x86-64-v3", or turn `opt` off.',
            )
