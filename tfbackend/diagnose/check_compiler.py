"""Checks the C++ compiler and the linker, with the flags that the build will give them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tfbackend import process
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.diagnose.trial_compile import (
    EMPTY,
    Program,
    c_flags,
    cpp_flags,
    instruction_sets,
    link_flags,
    missing_variables,
    try_compile,
)
from tfbackend.host.model import Compiler
from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import compiler_wrapper, hermetic_clang, target_architecture
from tfbackend.settings.model import Source
from tfbackend.state.records import read_records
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
_MEND_FLAGS = "Correct the flag, in `opt_flags`, `bazel_flags`, `env` or an rc file. Or name a newer `compiler`."


def check_compiler(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    facts, toolchain, compiler = plan.facts, plan.toolchain, plan.toolchain.compiler
    yield from _check_target(plan)
    if toolchain.crosstool:
        yield ok(f"The crosstool {toolchain.crosstool} brings its own compiler, which is not checked.")
    elif toolchain.hermetic:
        yield ok("The tree's hermetic Clang will be downloaded.")
        yield from _try_in_place_of_hermetic(context)
    elif compiler is None:
        report = error if facts.tree.project.has_configure else warning
        yield report(
            "No C++ compiler was found.", "Install Clang or GCC (Visual C++ on Windows), or name it in `compiler`."
        )
    elif facts.host.system == "windows":
        yield ok(f"{compiler}.")
    else:
        yield from _try_compiling(context, compiler)
    if compiler:
        yield from _against_tested(plan, compiler)
    yield from _check_not_swapped(plan)
    yield from _check_same_as_before(plan)
    # Scripts for ./configure export CC_OPT_FLAGS whether or not they go on to use it.
    asked_for_flags = facts.settings.opt_flags and not facts.settings.came_from("opt_flags", Source.CONFIGURE_VARIABLE)
    if asked_for_flags and not plan.options.has_config("opt"):
        yield warning("`opt_flags` is set, but it has no effect while `opt` is off.", "Set opt = true.")


def check_linker(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if plan.facts.host.system == "windows":  # Builds there are always monolithic, and work.
        return
    if plan.options.has_config("monolithic") and plan.facts.tree.recipe:
        yield warning(
            "A monolithic wheel may fail on import, with kernels that are registered twice (tensorflow issue 60052).",
            "Turn `monolithic` off, unless you want only the C and C++ libraries. `tfbackend verify` tries a wheel.",
        )
    compiler = plan.toolchain.compiler
    if compiler and _compile(context, compiler, cpp_flags(plan)).ok:
        yield from _try_linking(context, compiler)


def _try_linking(context: CheckContext, compiler: Compiler) -> Iterator[Finding]:
    plan = context.plan
    flags = cpp_flags(plan)
    for_any_cpu = [flag for flag in flags if not flag.startswith("-m")]
    runtime = "-lc++" if plan.facts.host.system == "macos" or "-stdlib=libc++" in flags else "-lstdc++"
    command = [compiler.path, *for_any_cpu, _CPP_PROGRAM.name, *link_flags(plan), runtime, "-lm", "-o", "trial"]
    if try_compile(context, _CPP_PROGRAM, command, then_run_in={}).ok:
        yield ok("A C++ program links and runs.")
        return
    linked = try_compile(context, _CPP_PROGRAM, command)
    if not linked.ok:
        names = missing_variables(context, _CPP_PROGRAM, command)
        cure = (
            "Install the linker and libraries that it names (on Debian: lld, binutils and g++), or correct the flags."
        )
        yield error(f"{compiler} cannot link a C++ program.\n{linked.tail}", _name_in_env(names) if names else cure)
        return
    ran = try_compile(context, _CPP_PROGRAM, command, then_run_in=seen_by_actions(plan.facts, plan.toolchain))
    where = "without LD_LIBRARY_PATH, as some of the build's own tools do" if ran.ok else f"here.\n{ran.tail}"
    yield warning(
        f"A program built by {compiler} does not run {where}",
        "Use the system's compiler, or add the folder of this one's libstdc++ with --host_linkopt=-Wl,-rpath,DIR.",
    )


def _check_target(plan: Plan) -> Iterator[Finding]:
    host, target = plan.facts.host, target_architecture(plan.facts)
    can_cross = plan.toolchain.crosstool or plan.options.values("platforms") or host.system != "linux"
    if target != host.architecture and not can_cross:
        flags = "--platforms and --extra_toolchains" if plan.facts.bazel.ignores_crosstool else "--crosstool_top"
        yield error(
            f"--cpu asks for {target}, but the toolchain compiles only for this machine's {host.architecture}.",
            f"Give one that cross-compiles with {flags}, or remove --cpu.",
        )


def _check_not_swapped(plan: Plan) -> Iterator[Finding]:
    """Say so wherever the compiler that was named is not the one that will run."""
    facts, toolchain, compiler = plan.facts, plan.toolchain, plan.toolchain.compiler
    if not facts.settings.compiler:
        return
    named = f"`compiler` is {facts.settings.compiler}"
    if toolchain.crosstool and not facts.settings.came_from("compiler", Source.CONFIGURE_VARIABLE):
        yield warning(f"{named}, but the crosstool {toolchain.crosstool} chooses its own.", "Remove one of them.")
    if compiler is None:
        return
    if compiler != facts.host.compilers[0] and facts.host.system == "linux":
        yield warning(
            f"{named}, but {facts.host.compilers[0]} does not suit this CUDA, so {compiler} is used.",
            "To choose for yourself, give `compiler` a path.",
        )
    wrapper = compiler_wrapper(facts, compiler)
    ours = wrapper.path.as_posix() if wrapper else compiler.path
    if (last_word := plan.options.variables.get("CC", ours)) != ours:
        yield warning(f"{named}, but a later option sets CC to {last_word}, and wins.", "Remove one of them.")


def _check_same_as_before(plan: Plan) -> Iterator[Finding]:
    """Warn if the default compiler is no longer the one that this checkout's work was done with."""
    facts, compiler = plan.facts, plan.toolchain.compiler
    if facts.settings.compiler or compiler is None:
        return
    others = {str(other): other for other in facts.host.compilers if other.path != compiler.path}
    for record in read_records(facts.state, skip_newer=True):
        if record["checkout"] != str(facts.tree.root):
            continue
        earlier = others.get(record.get("compiler", ""))
        if earlier and "compiler" not in record.get("settings", {}):
            yield warning(
                f"This checkout was built with {earlier}, but the default is now {compiler}, so all is recompiled.",
                f'To keep the finished work, set compiler = "{earlier.path}".',
            )
            return
        if record["state"] == "succeeded":
            return


def _try_in_place_of_hermetic(context: CheckContext) -> Iterator[Finding]:
    """Try the flags for the CPU on the newest Clang that is installed, since the tree's own is not here yet."""
    facts = context.plan.facts
    flags = [flag for flag in cpp_flags(context.plan) if flag.startswith("-m") and flag != "-march=native"]
    if not flags or not facts.host.compilers or target_architecture(facts) != facts.host.architecture:
        return
    stand_in = max(facts.host.compilers, key=lambda compiler: (compiler.vendor == "clang", compiler.version))
    tried = try_compile(context, _C_PROGRAM, [stand_in.path, *flags, "-fsyntax-only", _C_PROGRAM.name])
    if not tried.ok:
        knows_as_much = stand_in.vendor == "clang" and stand_in.major >= hermetic_clang(facts)
        report = error if knows_as_much else warning
        yield report(
            f"{stand_in}, tried in place of the hermetic Clang, refuses {' '.join(flags)}.\n{tried.tail}", _MEND_FLAGS
        )


def _compile(context: CheckContext, compiler: Compiler, flags: list[str]) -> process.Result:
    return try_compile(context, _CPP_PROGRAM, _compile_command(compiler, flags))


def _compile_command(compiler: Compiler, flags: list[str]) -> list[str]:
    return [compiler.path, *flags, "-c", _CPP_PROGRAM.name, "-o", "trial.o"]


def _try_compiling(context: CheckContext, compiler: Compiler) -> Iterator[Finding]:
    flags = cpp_flags(context.plan)
    compiled = _compile(context, compiler, flags)
    if not compiled.ok:
        message = f"{compiler} cannot compile C++ with {' '.join(flags) or 'no flags'}.\n{compiled.tail}"
        yield error(message, _cure_for_compile(context, compiler, flags))
        return
    if not try_compile(context, _C_PROGRAM, [compiler.path, "-fsyntax-only", _C_PROGRAM.name]).ok:
        yield error(
            f"{compiler} compiles C files as C++, and Bazel gives it both kinds.",
            "Name its C driver in `compiler`, such as gcc for g++ or mpicc for mpicxx.",
        )
        return
    others = (
        ("C", _C_PROGRAM, c_flags(context.plan)),
        ("the build's own tools", EMPTY, cpp_flags(context.plan, for_tools=True)),
    )
    for what, program, its_flags in others:
        tried = try_compile(context, program, [compiler.path, *its_flags, "-fsyntax-only", program.name])
        if not tried.ok:
            yield error(f"{compiler} cannot compile {what} with {' '.join(its_flags)}.\n{tried.tail}", _MEND_FLAGS)
            return
    yield ok(f"{compiler} compiles C++.")
    if machine_flags := [flag for flag in flags if flag.startswith("-m")]:
        yield from _check_instruction_sets(context, compiler, machine_flags)


def _cure_for_compile(context: CheckContext, compiler: Compiler, flags: list[str]) -> str:
    if _compile(context, compiler, [flag for flag in flags if flag.startswith("-std=")]).ok:
        return _MEND_FLAGS
    if names := missing_variables(context, _CPP_PROGRAM, _compile_command(compiler, flags)):
        return _name_in_env(names)
    return "Install its C++ library (on Debian: g++ and libstdc++-N-dev), or name a newer `compiler`."


def _name_in_env(names: list[str]) -> str:
    return f"It needs variables that only your shell has. Add them to `env`, as in env = {json.dumps(names)}."


def _check_instruction_sets(context: CheckContext, compiler: Compiler, machine_flags: list[str]) -> Iterator[Finding]:
    wanted = instruction_sets(context, compiler, machine_flags)
    here = instruction_sets(context, compiler, ["-march=native"]) if wanted else set()
    if here and wanted - here:
        yield warning(
            f"The flags ask for {', '.join(sorted(wanted - here))}, which this CPU lacks, and the build runs its code.",
            "Build on a machine that has it, or lower `opt_flags`.",
        )
    if unknown := [name for name in context.plan.facts.host.toolchain_gaps.instruction_sets if name.upper() in wanted]:
        yield error(
            f"The flags have the compiler use {', '.join(unknown)}, which its assembler does not know.",
            f"Add {' '.join(f'-mno-{name}' for name in unknown)} to `opt_flags`, or install newer binutils.",
        )


def _against_tested(plan: Plan, compiler: Compiler) -> Iterator[Finding]:
    release = plan.facts.tree.release
    tested = tested_configuration(release, plan.facts.host.system)
    if tested is None or tested.compiler not in ("gcc", "clang"):
        return
    name = f"{compiler.vendor} {compiler.major}"
    if (compiler.vendor, compiler.major) != (tested.compiler, numbers(tested.compiler_version)[0]):
        yield warning(
            f"TensorFlow {dotted(release)} was tested with {tested.compiler} {tested.compiler_version}, not {name}.",
            "If the build fails to compile, install that one and name it in `compiler`.",
        )
