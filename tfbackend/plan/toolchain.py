"""Chooses the C++ and GPU compilers, or leaves that to a custom crosstool, and gives the options that they need."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterable, Iterator

from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.host.model import Compiler, Vendor
from tfbackend.host.toolchain import ALLOW_UNDEFINED, flag_to_disable
from tfbackend.plan import cuda_tables
from tfbackend.plan.crosstool import custom_crosstool, custom_crosstool_options
from tfbackend.plan.cuda import cuda_config
from tfbackend.plan.cuda_version import choose_cuda
from tfbackend.plan.environment import builds_openmp
from tfbackend.plan.model import Facts, PlannedFile, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, action_env, config, for_both_compiles, options, repo_env
from tfbackend.settings.kinds import Capability
from tfbackend.settings.model import GpuCompiler, Settings
from tfbackend.systems import ARCHITECTURES
from tfbackend.tree.features import NVCC_WITH_CLANG
from tfbackend.tree.model import Tree
from tfbackend.versions import Numbers, numbers

_XCODE_FOLDERS = ("/usr/bin/", "/Applications/Xcode", "/Library/Developer/")
# The first GCC and Clang that know each of XNNPACK's instruction sets. A trial compile finds the same, but only on
# Linux and in another order, which would change the rc.
_XNNPACK_SETS = {
    "avx512vnni": {"gcc": 8, "clang": 6},
    "avx512vnnigfni": {"gcc": 8, "clang": 6},
    "avx512bf16": {"gcc": 10, "clang": 9},
    "avx512amx": {"gcc": 11, "clang": 11},
    "avxvnni": {"gcc": 11, "clang": 12},
    "avx512fp16": {"gcc": 12, "clang": 14},
    "avxvnniint8": {"gcc": 13, "clang": 16},
}
_BAZELS_CPUS = {
    **ARCHITECTURES,
    **dict.fromkeys(("k8", "darwin", "darwin_x86_64", "x64_windows"), "x86_64"),
    **dict.fromkeys(("darwin_arm64", "arm64_windows", "x64_arm64_windows", "arm64-v8a"), "aarch64"),
    **dict.fromkeys(("arm", "armhf", "armeabi", "armeabi-v7a"), "armv7l"),
    **dict.fromkeys(("x86", "piii"), "i686"),
    "ppc": "ppc64le",
}


def choose_toolchain(facts: Facts) -> Toolchain:
    crosstool = custom_crosstool(facts)
    hermetic = not crosstool and _is_hermetic(facts)
    usable = [] if hermetic or crosstool else _candidates(facts)
    toolchain = Toolchain(hermetic, next(iter(usable), None), crosstool=crosstool)
    return _for_cuda(facts, toolchain, usable) if facts.settings.cuda else toolchain


def _for_cuda(facts: Facts, toolchain: Toolchain, usable: list[Compiler]) -> Toolchain:
    """The toolchain with a GPU compiler, a host compiler that suits that, and the CUDA that the two lead to."""
    tree = facts.tree

    def pairing(gpu_compiler: GpuCompiler, compiler: Compiler | None) -> Toolchain:
        paired = toolchain._replace(gpu_compiler=gpu_compiler, compiler=compiler)
        cuda = choose_cuda(facts, cuda_config(tree, paired))
        return paired._replace(cuda_version=cuda.version, capabilities=cuda.capabilities)

    with_clang = pairing("clang", toolchain.compiler)
    needed = oldest_capable_clang(with_clang.cuda_version, with_clang.capabilities)
    clangs = [found for found in usable if found.vendor == "clang"]
    capable_clangs = [found for found in clangs if found.major >= needed]
    if toolchain.hermetic:
        clang_is_capable = hermetic_clang(facts) >= needed
    else:
        clang_is_capable = bool(capable_clangs) and usable[0].vendor == "clang"
    clang_is_offered = tree.project.offers_clang_for_gpus and "cuda_clang" in tree.configs
    default: GpuCompiler = "clang" if clang_is_offered and clang_is_capable else "nvcc"
    # Where no compiler suits, the best of the others is taken, and the preflight says what is wrong with it.
    if (facts.settings.cuda_compiler or default) == "nvcc":
        accepted = (found for found in usable if _nvcc_accepts(tree, found, pairing("nvcc", found).cuda_version))
        return pairing("nvcc", next(accepted, toolchain.compiler))
    if not (toolchain.hermetic or toolchain.crosstool or clangs):
        raise BackendError(
            '`cuda_compiler` is "clang", but the host compiler is not Clang.',
            'Install Clang and set compiler = "clang", or set cuda_compiler = "nvcc".',
        )
    return with_clang._replace(compiler=next(iter(capable_clangs or clangs), None))


def oldest_capable_clang(cuda: Numbers, capabilities: Iterable[Capability]) -> int:
    """The oldest Clang that compiles GPU code against this CUDA and for all these GPUs."""
    for_gpus = [cuda_tables.first_clang(capability.number) for capability in capabilities]
    return max([cuda_tables.first_clang_for_cuda(cuda), *for_gpus])


def hermetic_clang(facts: Facts) -> int:
    """The major version of the Clang that the tree downloads."""
    named = numbers(facts.requested("cuda_clang", "cuda").variables.get("LLVM_VERSION", ""))
    return named[0] if named else cuda_tables.HERMETIC_CLANG


def host_clang(facts: Facts, toolchain: Toolchain) -> int:
    """The major version of the Clang that compiles for the CPU, or 0 if another compiler does."""
    if toolchain.hermetic:
        return hermetic_clang(facts)
    return toolchain.compiler.major if toolchain.compiler and toolchain.host_is_clang else 0


def runs_nvcc(facts: Facts, toolchain: Toolchain) -> bool:
    """Whether nvcc compiles the GPU code, by our choice or by a config of the user's."""
    is_asked_for = any(map(facts.requested().has_config, NVCC_WITH_CLANG))
    return toolchain.gpu_compiler == "nvcc" or (facts.settings.cuda and is_asked_for)


def _nvcc_accepts(tree: Tree, compiler: Compiler, cuda: Numbers) -> bool:
    tree_allows_it = compiler.vendor != "clang" or bool(tree.config_for(NVCC_WITH_CLANG))
    return tree_allows_it and cuda_tables.nvcc_accepts(cuda, compiler.vendor, compiler.major)


def _is_hermetic(facts: Facts) -> bool:
    """Whether the tree's downloaded Clang does the compiling."""
    host, requested = facts.host, facts.requested()
    named = (facts.settings.compiler or "").lower()
    downloadable = host.system == "linux" and host.architecture in facts.tree.features.hermetic_compilers
    turned_off = requested.has_config("clang_local") or requested.variables.get("USE_HERMETIC_CC_TOOLCHAIN") == "0"
    available = downloadable and not facts.settings.rocm and not turned_off
    if named == "hermetic" and not available:
        raise BackendError(
            '`compiler` is "hermetic", but this tree downloads no compiler for this kind of build.',
            "Name an installed compiler, or remove the setting. `rocm` and the config `clang_local` each need one.",
        )
    return available and named in ("", "hermetic")


def named_compiler(settings: Settings, requested: EffectiveOptions) -> str | None:
    """The compiler that the settings name, or else the one that a config or an rc file does."""
    return settings.compiler or requested.variables.get("CC")


def _candidates(facts: Facts) -> list[Compiler]:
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
    preferred = _preferred_vendor(facts)
    return sorted(found, key=lambda compiler: compiler.vendor != preferred)


def _unusable(facts: Facts, named: str) -> BackendError:
    origin = facts.settings.origins.get("compiler") if facts.settings.compiler else "CC in an rc file or a config"
    start = f"`compiler` from {origin} is {named!r}"
    if facts.host.compiler_error:
        return BackendError(
            f"{start}, and {facts.host.compiler_error}",
            "If it is a wrapper, export the variables that it needs, and name them in `env`.",
        )
    return BackendError(
        f"{start}, which is not installed or is not GCC, Clang or MSVC.",
        "Install it, or give its path, without flags. Those go in `opt_flags` or `bazel_flags`.",
    )


def compiler_wrapper(facts: Facts, compiler: Compiler | None) -> PlannedFile | None:
    """A script that starts a Clang by its link. Bazel would follow the link, and lose the name that matters."""
    if compiler is None or compiler.vendor != "clang" or not compiler.is_link:
        return None
    path = facts.state.generated / f"compiler-{short_hash(compiler.path)}/clang"
    return PlannedFile(path, f'#!/bin/sh\nexec {shlex.quote(compiler.path)} "$@"\n', mode=0o755)


def _preferred_vendor(facts: Facts) -> Vendor:
    prefers_clang = facts.tree.features.prefers_clang
    if facts.host.system == "windows":
        return "clang" if prefers_clang and "win_clang" in facts.tree.configs else "msvc"
    return "clang" if prefers_clang or facts.host.system == "macos" else "gcc"


def toolchain_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    if toolchain.compiler:
        yield from _compiler_options(facts, toolchain.compiler)
    if toolchain.crosstool:
        yield from custom_crosstool_options(facts)
    yield from _linker_options(facts, toolchain.compiler)
    if runs_nvcc(facts, toolchain):
        yield from _clang_under_nvcc(facts, host_clang(facts, toolchain), toolchain.cuda_version)


def _clang_under_nvcc(facts: Facts, clang: int, cuda: Numbers) -> Iterator[Option]:
    """Flags that make nvcc and a host Clang agree. Each is in every key, so it is given only if needed."""
    abseil, protobuf = facts.tree.dependencies.abseil, facts.tree.dependencies.protobuf
    already_given = " ".join(facts.requested().flags)
    # Headers ask Clang what it can do, and then nvcc has to read them. TensorFlow itself pairs 13.4 with Clang 22.
    is_ahead_of_nvcc = clang >= 19 and cuda < (13, 4)
    if is_ahead_of_nvcc and abseil >= (20250127,) and "-D_Nullable" not in already_given:
        yield from for_both_compiles("nvcc cannot compile abseil with these", "-D_Nullable=", "-D_Nonnull=")
    if is_ahead_of_nvcc and protobuf >= 29 and "-D__is_bitwise_cloneable" not in already_given:
        stricter_test = "-D__is_bitwise_cloneable=__is_trivially_copyable"  # So protobuf only loses a short cut.
        yield from for_both_compiles("nvcc lacks this, which protobuf uses", stricter_test)
    # From Clang 18, the name of a logging template holds its condition, which nvcc has rewritten.
    if abseil[:1] == (20250127,) and clang >= 18 and "-fclang-abi-compat" not in already_given:
        yield from for_both_compiles("GPU code and CPU code name abseil's symbols alike", "-fclang-abi-compat=17")


def _compiler_options(facts: Facts, compiler: Compiler) -> Iterator[Option]:
    tree, system = facts.tree, facts.host.system
    if "clang_local" in tree.configs:
        yield config("clang_local", "compiler")
    # Visual C++ and Xcode have toolchains of their own, which are not reached through CC.
    if compiler.vendor == "msvc" or (system == "macos" and not facts.settings.compiler):
        return
    if system == "windows":
        yield config("win_clang", "compiler")
        yield repo_env("BAZEL_LLVM", posixpath.dirname(posixpath.dirname(compiler.path)), "compiler")
    if system == "macos":
        yield from _instead_of_xcode(facts, compiler)
    wrapper = compiler_wrapper(facts, compiler)
    yield repo_env("CC", wrapper.path if wrapper else compiler.path, "compiler")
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
        for name in facts.host.toolchain_gaps.instruction_sets:
            if (flag := flag_to_disable(name)) not in known:
                yield Option(flag, f"the assembler or the compiler failed a trial of {name}")


def _linker_options(facts: Facts, compiler: Compiler | None) -> Iterator[Option]:
    uses_lld = _is_hermetic(facts) or bool(compiler and compiler.linker)
    flags = (f"--linkopt={ALLOW_UNDEFINED}", f"--host_linkopt={ALLOW_UNDEFINED}")
    if facts.host.toolchain_gaps.undefined_versions:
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
            yield flag_to_disable(name)


def _instead_of_xcode(facts: Facts, compiler: Compiler) -> Iterator[Option]:
    """Options that swap Xcode's toolchain, which never reads CC, for Bazel's plain one."""
    if compiler.path.startswith(_XCODE_FOLDERS):
        return
    yield repo_env("BAZEL_USE_CPP_ONLY_TOOLCHAIN", "1", "compiler")
    if facts.bazel.ignores_crosstool:  # It takes the plain one by itself, once that variable has emptied Xcode's.
        return
    effective = EffectiveOptions.of(facts.tree, "macos")
    for name in ("crosstool_top", "host_crosstool_top", "apple_crosstool_top"):
        if any("local_config_apple_cc" in label for label in effective.values(name)):
            yield Option(f"--{name}=@local_config_cc//:toolchain", "compiler")


def target_architecture(facts: Facts) -> str:
    """The architecture that `--cpu` names, or else this machine's."""
    cpu = facts.requested().last("cpu")
    return _BAZELS_CPUS.get(cpu, facts.host.architecture)
