"""Which C++ compiler to use, and what the tree needs to hear about it."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterator

from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.host.limits import ALLOW_UNDEFINED, flag_to_leave_out
from tfbackend.host.model import Compiler
from tfbackend.plan.effective import EffectiveOptions
from tfbackend.plan.facts import Facts
from tfbackend.plan.files import PlannedFile
from tfbackend.plan.options import Option, action_env, config, options, repo_env
from tfbackend.plan.programs import builds_openmp
from tfbackend.settings.model import Settings
from tfbackend.tree.model import Tree

_XCODE_FOLDERS = ("/usr/bin/", "/Applications/Xcode", "/Library/Developer/")
# XNNPACK passes a flag for each of these instruction sets. The first GCC and the first Clang that know it:
_XNNPACK_SETS = {
    "avx512vnni": {"gcc": 8, "clang": 6},
    "avx512vnnigfni": {"gcc": 8, "clang": 6},
    "avx512bf16": {"gcc": 10, "clang": 9},
    "avx512amx": {"gcc": 11, "clang": 11},
    "avxvnni": {"gcc": 11, "clang": 12},
    "avx512fp16": {"gcc": 12, "clang": 14},
    "avxvnniint8": {"gcc": 13, "clang": 16},
}


def is_hermetic(facts: Facts) -> bool:
    """Whether the tree's downloaded Clang does the compiling."""
    host = facts.host
    named = (facts.settings.compiler or "").lower()
    downloadable = host.system == "linux" and host.architecture in facts.tree.features.hermetic_compilers
    available = downloadable and not facts.settings.rocm and not _turns_hermetic_off(facts.requested())
    if named == "hermetic" and not available:
        raise BackendError(
            '`compiler` is "hermetic", but this tree downloads no compiler for this kind of build.',
            "Name an installed compiler, or remove the setting. `rocm` and the config `clang_local` each need one.",
        )
    return available and named in ("", "hermetic")


def _turns_hermetic_off(requested: EffectiveOptions) -> bool:
    return requested.has_config("clang_local") or requested.variables.get("USE_HERMETIC_CC_TOOLCHAIN") == "0"


def named_compiler(settings: Settings, requested: EffectiveOptions) -> str | None:
    """The compiler that the settings name, or else the one that a config or an rc file does."""
    return settings.compiler or requested.variables.get("CC")


def candidates(facts: Facts) -> list[Compiler]:
    """The installed compilers that may serve, best first."""
    named = named_compiler(facts.settings, facts.requested())
    found = list(facts.host.compilers)
    if facts.host.system == "windows" and named:
        vendor = "msvc" if named.lower() == "msvc" else "clang"
        found = [compiler for compiler in found if compiler.vendor == vendor]
    if named and not found:
        raise _unusable(facts, named)
    if facts.settings.rocm and facts.tree.features.rocm_needs_gcc:
        found = [compiler for compiler in found if compiler.vendor == "gcc"]
        if named and not found:
            raise BackendError(f"`compiler` is {named!r}, but this tree builds ROCm only with GCC.", "Name a GCC.")
    favourite = _favourite_vendor(facts)
    return sorted(found, key=lambda compiler: compiler.vendor != favourite)


def _unusable(facts: Facts, named: str) -> BackendError:
    origin = facts.settings.origins.get("compiler") if facts.settings.compiler else "CC in an rc file or a config"
    start = f"`compiler` from {origin} is {named!r}"
    if facts.host.compiler_complaint:
        return BackendError(
            f"{start}, and {facts.host.compiler_complaint}",
            "If it is a wrapper, export the variables that it needs, and name them in `env`.",
        )
    return BackendError(
        f"{start}, which is not installed or is not GCC, Clang or MSVC.",
        "Install it, or give its path, without flags. Those go in `opt_flags` or `bazel_flags`.",
    )


def starter_script(facts: Facts, compiler: Compiler | None) -> PlannedFile | None:
    """A script that starts a Clang by its link. Bazel would follow the link, and lose the name that matters."""
    if compiler is None or compiler.vendor != "clang" or not compiler.is_link:
        return None
    path = facts.state.generated / f"compiler-{short_hash(compiler.path)}/clang"
    return PlannedFile(path, f'#!/bin/sh\nexec {shlex.quote(compiler.path)} "$@"\n', mode=0o755)


def _favourite_vendor(facts: Facts) -> str:
    prefers_clang = facts.tree.features.prefers_clang
    if facts.host.system == "windows":
        return "clang" if prefers_clang and "win_clang" in facts.tree.configs else "msvc"
    return "clang" if prefers_clang or facts.host.system == "macos" else "gcc"


def compiler_options(facts: Facts, compiler: Compiler | None) -> Iterator[Option]:
    tree, system = facts.tree, facts.host.system
    if compiler is None:
        return
    if "clang_local" in tree.configs:
        yield config("clang_local", "compiler")
    # Visual C++ and Xcode have toolchains of their own, which are not reached through CC.
    if compiler.vendor == "msvc" or (system == "macos" and not facts.settings.compiler):
        return
    if system == "windows":
        yield config("win_clang", "compiler")
        yield repo_env("BAZEL_LLVM", posixpath.dirname(posixpath.dirname(compiler.path)), "compiler")
    if system == "macos":
        yield from _instead_of_xcode(tree, compiler)
    starter = starter_script(facts, compiler)
    yield repo_env("CC", starter.path if starter else compiler.path, "compiler")
    if compiler.vendor == "gcc" and not posixpath.basename(compiler.path).startswith("gcc"):
        yield repo_env("BAZEL_COMPILER", "gcc", "compiler")  # Bazel tells GCC by its file name alone.
    if not tree.project.has_configure:
        return
    if compiler.vendor == "clang":
        yield action_env("CLANG_COMPILER_PATH", compiler.path, "compiler")
        yield repo_env("BAZEL_COMPILER", compiler.path, "compiler")
    if system != "macos":
        known = list(_workarounds(compiler))
        yield from options(f"works around {compiler.vendor} {compiler.major}", *known)
        for name in facts.host.limits.instruction_sets:
            if (flag := flag_to_leave_out(name)) not in known:
                yield Option(flag, f"the assembler or the compiler failed a trial of {name}")


def linker_options(facts: Facts, compiler: Compiler | None) -> Iterator[Option]:
    uses_lld = is_hermetic(facts) or bool(compiler and compiler.linker)
    flags = (f"--linkopt={ALLOW_UNDEFINED}", f"--host_linkopt={ALLOW_UNDEFINED}")
    if facts.host.limits.undefined_versions:
        yield from options("the linker refuses version scripts that name undefined symbols, as the tree's do", *flags)
    elif uses_lld and facts.host.system == "linux" and builds_openmp(facts.settings, facts.tree, facts.host.system):
        yield from options("OpenMP exports symbols that it lacks, which lld 17 refuses", *flags)


def _workarounds(compiler: Compiler) -> Iterator[str]:
    clang = compiler.vendor == "clang"
    if clang:
        yield "--copt=-Wno-error=unused-command-line-argument"
    # upb defines a type inside offsetof, and Clang 19 renamed that warning (tensorflow issue 90459).
    if clang and compiler.major >= 16:
        yield "--copt=-Wno-c23-extensions" if compiler.major >= 19 else "--copt=-Wno-gnu-offsetof-extensions"
    for name, first in _XNNPACK_SETS.items():
        if compiler.major < first[compiler.vendor]:
            yield flag_to_leave_out(name)


def _instead_of_xcode(tree: Tree, compiler: Compiler) -> Iterator[Option]:
    """Options that swap Xcode's toolchain, which never reads CC, for Bazel's plain one."""
    if compiler.path.startswith(_XCODE_FOLDERS):
        return
    yield repo_env("BAZEL_USE_CPP_ONLY_TOOLCHAIN", "1", "compiler")
    effective = EffectiveOptions.of(tree, "macos")
    for name in ("crosstool_top", "host_crosstool_top", "apple_crosstool_top"):
        if any("local_config_apple_cc" in label for label in effective.values(name)):
            yield Option(f"--{name}=@local_config_cc//:toolchain", "compiler")
