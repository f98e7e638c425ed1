"""Checks the C++ compiler and the linker, with the flags that the build will give them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tfbackend import rcfile
from tfbackend.diagnose.findings import Finding, Subject, fatal, fine, risky
from tfbackend.diagnose.trial_compile import attempt
from tfbackend.host.model import Compiler
from tfbackend.plan.environment import action_variables
from tfbackend.plan.model import Plan
from tfbackend.releases import tested_configuration
from tfbackend.versions import dotted, numbers

_PROGRAM = (
    "trial.cc",
    "#include <atomic>\n#include <sstream>\n#if __cplusplus >= 201703L\n#include <string_view>\n#endif\n"
    'int main() { std::atomic<int> zero{0}; std::ostringstream text; text << zero; return text.str() != "0"; }\n',
)
_C_PROGRAM = ("trial.c", "int class;\n")
_INSTRUCTION_SETS = (
    "SSE4_2",
    "AVX",
    "AVX2",
    "FMA",
    "AVX512F",
    "AVX512VNNI",
    "AVX512FP16",
    "AMX_TILE",
    "ARM_FEATURE_SVE",
)
_SETS_PROGRAM = (
    "sets.c",
    "".join(f"#if defined(__{name}__) || defined(__{name})\n{name}\n#endif\n" for name in _INSTRUCTION_SETS),
)
# Other flags may refer to files that only Bazel's execution root has.
_SELF_CONTAINED = re.compile(r"-(m(?!llvm)|O|std=|stdlib=|fuse-ld=|-ld-path=/|-sysroot=/|-gcc-toolchain=/)[^$]*")


def check_compiler(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    facts, compiler = plan.facts, plan.toolchain.compiler
    if plan.toolchain.hermetic:
        yield fine("The tree's hermetic Clang will be downloaded.")
    elif compiler is None:
        report = risky if facts.tree.kind == "other" else fatal
        yield report(
            "No C++ compiler was found.", "Install Clang or GCC (Visual C++ on Windows), or name it in `compiler`."
        )
    elif facts.host.system == "windows":
        yield fine(f"{compiler}.")
    else:
        yield from _try_compiling(subject, compiler)
    if compiler:
        yield from _against_tested(plan, compiler)
    if (
        facts.settings.opt_flags
        and "--config=opt" not in plan.flags
        and "CC_OPT" not in facts.settings.origins["opt_flags"]
    ):
        yield risky("`opt_flags` is set, but it has no effect while `opt` is off.", "Set opt = true.")


def check_linker(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    compiler, flags = plan.toolchain.compiler, _compile_flags(plan)
    if _is_monolithic_by_choice(plan):
        yield risky(
            "A monolithic wheel may fail on import, with kernels that are registered twice (tensorflow issue 60052).",
            "Turn `monolithic` off, unless you want only the C and C++ libraries. `tfbackend verify` tries a wheel.",
        )
    if compiler is None or plan.facts.host.system == "windows" or not _compiles(subject, compiler, flags)[0]:
        return
    linking = [flag for flag in rcfile.values(plan.flags, "linkopt") if _SELF_CONTAINED.fullmatch(flag)]
    runtime = "-lc++" if plan.facts.host.system == "macos" or "-stdlib=libc++" in flags else "-lstdc++"
    portable = [flag for flag in flags if not flag.startswith("-m")]
    command = [compiler.path, *portable, _PROGRAM[0], *linking, runtime, "-lm", "-o", "trial"]
    if attempt(subject, _PROGRAM, command, then_run_in={}).ok:
        yield fine("A C++ program links and runs.")
    elif not (linked := attempt(subject, _PROGRAM, command)).ok:
        yield fatal(
            f"{compiler} cannot link a C++ program.\n{linked.tail}",
            "Install the linker and libraries that it names (on Debian: lld, binutils and g++).",
        )
    else:
        ran = attempt(subject, _PROGRAM, command, then_run_in=action_variables(plan.facts, plan.toolchain))
        where = "without LD_LIBRARY_PATH, as some of the build's own tools do" if ran.ok else f"here.\n{ran.tail}"
        yield risky(
            f"A program built by {compiler} does not run {where}",
            "Use the system's compiler, or add the folder of this one's libstdc++ with --host_linkopt=-Wl,-rpath,DIR.",
        )


def _is_monolithic_by_choice(plan: Plan) -> bool:
    """Windows builds are always monolithic, and work."""
    facts = plan.facts
    return "--config=monolithic" in plan.flags and facts.tree.kind == "tensorflow" and facts.host.system != "windows"


def _compile_flags(plan: Plan) -> list[str]:
    given = rcfile.values(plan.flags, "copt") + rcfile.values(plan.flags, "cxxopt")
    chosen = plan.facts.settings.opt_flags
    # Nothing but a dialect that the tree names itself is asked of a compiler for an old release or another project.
    dialect = (
        ["-std=c++17"] if plan.facts.tree.kind != "other" and not (1,) <= plan.facts.tree.release < (2, 10) else []
    )
    standalone = [flag for flag in given if _SELF_CONTAINED.fullmatch(flag) and flag not in chosen]
    if "--config=opt" in plan.flags:
        standalone += _without_paths(chosen)
    return [*dialect, *standalone]


def _without_paths(flags: Sequence[str]) -> list[str]:
    """Flags less those that name a file, whether in the same word or in the next, as in `-isystem a/b`."""
    kept = []
    for flag, following in zip(flags, [*flags[1:], ""]):
        takes_path = "/" in following and not following.startswith("-")
        if not takes_path and ("/" not in flag or _SELF_CONTAINED.fullmatch(flag)):
            kept.append(flag)
    return kept


def _compiles(subject: Subject, compiler: Compiler, flags: list[str]) -> tuple[bool, str]:
    result = attempt(subject, _PROGRAM, [compiler.path, *flags, "-c", _PROGRAM[0], "-o", "trial.o"])
    return result.ok, result.tail


def _try_compiling(subject: Subject, compiler: Compiler) -> Iterator[Finding]:
    flags = _compile_flags(subject.plan)
    works, output = _compiles(subject, compiler, flags)
    if not works:
        flags_at_fault = _compiles(subject, compiler, [flag for flag in flags if flag.startswith("-std=")])[0]
        yield fatal(
            f"{compiler} cannot compile C++ with {' '.join(flags) or 'no flags'}.\n{output}",
            "Correct `opt_flags` or `bazel_flags`, or name a newer `compiler`."
            if flags_at_fault
            else "Install its C++ library (on Debian: g++ and libstdc++-N-dev), or name a newer `compiler`.",
        )
        return
    if not attempt(subject, _C_PROGRAM, [compiler.path, "-fsyntax-only", _C_PROGRAM[0]]).ok:
        yield fatal(
            f"{compiler} compiles C files as C++, and Bazel gives it both kinds.",
            "Name its C driver in `compiler`, such as gcc for g++ or mpicc for mpicxx.",
        )
        return
    yield fine(f"{compiler} compiles C++.")
    machine = [flag for flag in flags if flag.startswith("-m")]
    wanted = _instruction_sets(subject, compiler, machine) if machine else set()
    here = _instruction_sets(subject, compiler, ["-march=native"]) if wanted else set()
    if here and wanted - here:
        yield risky(
            f"The flags ask for {', '.join(sorted(wanted - here))}, which this CPU lacks, and the build runs its code.",
            "Build on a machine that has it, or lower `opt_flags`.",
        )
    if "AVX512FP16" in wanted and (2, 12) <= subject.plan.facts.tree.release < (2, 18):
        yield risky("This release's Eigen does not compile with AVX512-FP16.", "Add -mno-avx512fp16 to `opt_flags`.")


def _instruction_sets(subject: Subject, compiler: Compiler, flags: list[str]) -> set[str]:
    return set(attempt(subject, _SETS_PROGRAM, [compiler.path, *flags, "-E", "-P", _SETS_PROGRAM[0]]).stdout.split())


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
