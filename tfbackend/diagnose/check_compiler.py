"""Checks the C++ compiler and the linker, with the flags that the build will give them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tfbackend import process
from tfbackend.diagnose.findings import Finding, Subject, fatal, fine, risky
from tfbackend.diagnose.trial_compile import Program, attempt
from tfbackend.host.model import Compiler
from tfbackend.plan.environment import action_variables
from tfbackend.plan.model import Plan
from tfbackend.settings.origins import Source
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import dotted, numbers

_CPP_PROGRAM = Program(
    "trial.cc",
    """\
#include <atomic>
#include <sstream>
#if __cplusplus >= 201703L
#include <string_view>
#endif
int main() { std::atomic<int> zero{0}; std::ostringstream text; text << zero; return text.str() != "0"; }
""",
)
_C_PROGRAM = Program("trial.c", "int class;\n")  # Not valid as C++.
_X86_SETS = ("SSE4_2", "AVX", "AVX2", "FMA", "AVX512F", "AVX512VNNI", "AVX512FP16", "AMX_TILE")
_INSTRUCTION_SETS = (*_X86_SETS, "ARM_FEATURE_SVE")
# Preprocessed, it lists the sets that are turned on.
_SETS_PROGRAM = Program(
    "sets.c", "".join(f"#if defined(__{name}__) || defined(__{name})\n{name}\n#endif\n" for name in _INSTRUCTION_SETS)
)
# Other flags may refer to files that only Bazel's execution root has.
_SELF_CONTAINED = re.compile(r"-(m(?!llvm)|O|std=|stdlib=|fuse-ld=|-ld-path=/|-sysroot=/|-gcc-toolchain=/)[^$]*")


def check_compiler(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    facts, compiler = plan.facts, plan.toolchain.compiler
    if plan.toolchain.hermetic:
        yield fine("The tree's hermetic Clang will be downloaded.")
    elif compiler is None:
        report = fatal if facts.tree.project.has_configure else risky
        yield report(
            "No C++ compiler was found.", "Install Clang or GCC (Visual C++ on Windows), or name it in `compiler`."
        )
    elif facts.host.system == "windows":
        yield fine(f"{compiler}.")
    else:
        yield from _try_compiling(subject, compiler)
    if compiler:
        yield from _against_tested(plan, compiler)
    # Scripts for ./configure export CC_OPT_FLAGS whether or not they go on to use it.
    asked_for_flags = facts.settings.opt_flags and not facts.settings.came_from("opt_flags", Source.CONFIGURE_VARIABLE)
    if asked_for_flags and not plan.options.has_config("opt"):
        yield risky("`opt_flags` is set, but it has no effect while `opt` is off.", "Set opt = true.")


def check_linker(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    if plan.facts.host.system == "windows":  # Builds there are always monolithic, and work.
        return
    if plan.options.has_config("monolithic") and plan.facts.tree.recipe:
        yield risky(
            "A monolithic wheel may fail on import, with kernels that are registered twice (tensorflow issue 60052).",
            "Turn `monolithic` off, unless you want only the C and C++ libraries. `tfbackend verify` tries a wheel.",
        )
    compiler = plan.toolchain.compiler
    if compiler and _compile(subject, compiler, _compile_flags(plan)).ok:
        yield from _try_linking(subject, compiler)


def _try_linking(subject: Subject, compiler: Compiler) -> Iterator[Finding]:
    plan = subject.plan
    flags = _compile_flags(plan)
    for_any_cpu = [flag for flag in flags if not flag.startswith("-m")]
    linking = [flag for flag in plan.options.values("linkopt") if _SELF_CONTAINED.fullmatch(flag)]
    runtime = "-lc++" if plan.facts.host.system == "macos" or "-stdlib=libc++" in flags else "-lstdc++"
    command = [compiler.path, *for_any_cpu, _CPP_PROGRAM.name, *linking, runtime, "-lm", "-o", "trial"]
    if attempt(subject, _CPP_PROGRAM, command, then_run_in={}).ok:
        yield fine("A C++ program links and runs.")
        return
    linked = attempt(subject, _CPP_PROGRAM, command)
    if not linked.ok:
        yield fatal(
            f"{compiler} cannot link a C++ program.\n{linked.tail}",
            "Install the linker and libraries that it names (on Debian: lld, binutils and g++).",
        )
        return
    ran = attempt(subject, _CPP_PROGRAM, command, then_run_in=action_variables(plan.facts, plan.toolchain))
    where = "without LD_LIBRARY_PATH, as some of the build's own tools do" if ran.ok else f"here.\n{ran.tail}"
    yield risky(
        f"A program built by {compiler} does not run {where}",
        "Use the system's compiler, or add the folder of this one's libstdc++ with --host_linkopt=-Wl,-rpath,DIR.",
    )


def _compile_flags(plan: Plan) -> list[str]:
    """The build's compiler flags that also work outside Bazel."""
    tree, opt_flags = plan.facts.tree, plan.facts.settings.opt_flags
    # An older release, or another project, is held only to a dialect that it names itself.
    predates_cpp_17 = (1,) <= tree.release < (2, 10)
    flags = ["-std=c++17"] if tree.project.has_configure and not predates_cpp_17 else []
    given = plan.options.values("copt") + plan.options.values("cxxopt")
    flags += [flag for flag in given if _SELF_CONTAINED.fullmatch(flag) and flag not in opt_flags]
    if plan.options.has_config("opt"):
        flags += _without_paths(opt_flags)
    return flags


def _without_paths(flags: Sequence[str]) -> list[str]:
    """Flags less those that name a file, whether in the same word or in the next, as in `-isystem a/b`."""
    kept = []
    for flag, following in zip(flags, [*flags[1:], ""]):
        takes_path = "/" in following and not following.startswith("-")
        if not takes_path and ("/" not in flag or _SELF_CONTAINED.fullmatch(flag)):
            kept.append(flag)
    return kept


def _compile(subject: Subject, compiler: Compiler, flags: list[str]) -> process.Result:
    return attempt(subject, _CPP_PROGRAM, [compiler.path, *flags, "-c", _CPP_PROGRAM.name, "-o", "trial.o"])


def _try_compiling(subject: Subject, compiler: Compiler) -> Iterator[Finding]:
    flags = _compile_flags(subject.plan)
    compiled = _compile(subject, compiler, flags)
    if not compiled.ok:
        if _compile(subject, compiler, [flag for flag in flags if flag.startswith("-std=")]).ok:
            cure = "Correct `opt_flags` or `bazel_flags`, or name a newer `compiler`."
        else:
            cure = "Install its C++ library (on Debian: g++ and libstdc++-N-dev), or name a newer `compiler`."
        yield fatal(f"{compiler} cannot compile C++ with {' '.join(flags) or 'no flags'}.\n{compiled.tail}", cure)
        return
    if not attempt(subject, _C_PROGRAM, [compiler.path, "-fsyntax-only", _C_PROGRAM.name]).ok:
        yield fatal(
            f"{compiler} compiles C files as C++, and Bazel gives it both kinds.",
            "Name its C driver in `compiler`, such as gcc for g++ or mpicc for mpicxx.",
        )
        return
    yield fine(f"{compiler} compiles C++.")
    if machine_flags := [flag for flag in flags if flag.startswith("-m")]:
        yield from _check_instruction_sets(subject, compiler, machine_flags)


def _check_instruction_sets(subject: Subject, compiler: Compiler, machine_flags: list[str]) -> Iterator[Finding]:
    wanted = _instruction_sets(subject, compiler, machine_flags)
    here = _instruction_sets(subject, compiler, ["-march=native"]) if wanted else set()
    if here and wanted - here:
        yield risky(
            f"The flags ask for {', '.join(sorted(wanted - here))}, which this CPU lacks, and the build runs its code.",
            "Build on a machine that has it, or lower `opt_flags`.",
        )
    if "AVX512FP16" in wanted and (2, 12) <= subject.plan.facts.tree.release < (2, 18):
        yield risky("This release's Eigen does not compile with AVX512-FP16.", "Add -mno-avx512fp16 to `opt_flags`.")


def _instruction_sets(subject: Subject, compiler: Compiler, flags: list[str]) -> set[str]:
    return set(attempt(subject, _SETS_PROGRAM, [compiler.path, *flags, "-E", "-P", _SETS_PROGRAM.name]).stdout.split())


def _against_tested(plan: Plan, compiler: Compiler) -> Iterator[Finding]:
    release = plan.facts.tree.release
    tested = tested_configuration(release, plan.facts.host.system)
    if tested is None or tested.compiler not in ("gcc", "clang"):
        return
    name = f"{compiler.vendor} {compiler.major}"
    if compiler.vendor == "gcc" and compiler.major >= 13 and release <= (2, 14):
        yield risky(
            f"TensorFlow {dotted(release)} lacks includes that GCC 13 needs.", "Name GCC 12 or older in `compiler`."
        )
    elif (compiler.vendor, compiler.major) != (tested.compiler, numbers(tested.compiler_version)[0]):
        yield risky(
            f"TensorFlow {dotted(release)} was tested with {tested.compiler} {tested.compiler_version}, not {name}.",
            "If the build fails to compile, install that one and name it in `compiler`.",
        )
