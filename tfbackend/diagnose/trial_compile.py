"""Tiny real compiles with the build's own flags, in the environment that actions will have."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfbackend import process
from tfbackend.diagnose.findings import CheckContext
from tfbackend.host.model import Compiler
from tfbackend.host.toolchain import run_trial
from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Plan

_TAKES_A_WORD = re.compile(r"-(X\w+|mllvm|-param|[IBLDUxzu]|isystem|iquote|idirafter|include|imacros|-sysroot|target)")
_SELF_CONTAINED = re.compile(
    r"-(m(?!llvm)|O|std=|stdlib=)[^$]*"
    r"|-(f[\w+-]+(=[\w,+-]+)?|pipe|pthread|-param \S+|Wa,[\w,=+-]+|Wl,-[\w,=-]+)"
    r"|-(fuse-ld=|-ld-path=|-sysroot=|-gcc-toolchain=|-gcc-install-dir=|[IBL] ?|isystem ?)/[^$]*"
)
# These need a file or a symbol that follows in another flag, or that the trial program lacks.
_NOT_ALONE = re.compile(
    r"-Wl,(-[zTulL]|--?(rpath|rpath-link|version-script|soname|dynamic-list|whole-archive))|-fprofile-use"
)


class Program(NamedTuple):
    """One source file."""

    name: str
    text: str


EMPTY = Program("empty.cc", "")
_X86_SETS = ("SSE4_2", "AVX", "AVX2", "FMA", "AVX512F", "AVX512VNNI", "AVX512BF16", "AVXVNNI", "AVX512FP16", "AMX_TILE")
_INSTRUCTION_SETS = (*_X86_SETS, "ARM_FEATURE_SVE")
# Preprocessed, it lists the sets that are turned on.
_SETS_PROGRAM = Program(
    "sets.c", "".join(f"#if defined(__{name}__) || defined(__{name})\n{name}\n#endif\n" for name in _INSTRUCTION_SETS)
)


def try_compile(
    context: CheckContext, program: Program, command: Sequence[str], *, then_run_in: Mapping[str, str] | None = None
) -> process.Result:
    """Run `command` beside a source file. With `then_run_in`, run the `./trial` that it made in that environment."""
    facts, toolchain = context.plan.facts, context.plan.toolchain
    environment = seen_by_actions(facts, toolchain)
    failures = []

    def ask() -> list[str] | None:
        result = run_trial({program.name: program.text}, command, environment, then_run_in)
        if not result.ok:
            failures.append(result)
        return [result.stdout, result.stderr] if result.ok else None

    contents = facts.host.toolchain_hashes
    tools = (toolchain, contents.compiling, contents.linking, contents.others, facts.host.cuda)
    answer = context.cache.get(("trial and its output", *tools, program, command, environment, then_run_in), ask)
    return failures[0] if failures else process.Result(0, *answer)


def instruction_sets(context: CheckContext, compiler: Compiler, flags: list[str]) -> set[str]:
    """Those that the compiler may use under these flags."""
    command = [compiler.path, *flags, "-E", "-P", _SETS_PROGRAM.name]
    return set(try_compile(context, _SETS_PROGRAM, command).stdout.split())


def missing_variables(context: CheckContext, program: Program, command: Sequence[str]) -> list[str]:
    """The few exported variables with which a command that fails for actions would work, if there are such."""
    facts = context.plan.facts
    for_actions = seen_by_actions(facts, context.plan.toolchain)

    def works_with(names: Sequence[str]) -> bool:
        environment = for_actions | {name: facts.host.environ[name] for name in names}
        return run_trial({program.name: program.text}, command, environment).ok

    needed = sorted(name for name, value in facts.host.environ.items() if for_actions.get(name) != value)
    if not works_with(needed):
        return []
    step = len(needed)
    while step > 1:  # Drop ever smaller runs of them.
        step = (step + 1) // 2
        for run in [needed[start : start + step] for start in range(0, len(needed), step)]:
            others = [name for name in needed if name not in run]
            if works_with(others):
                needed = others
    return needed


def cpp_flags(plan: Plan, *, for_tools: bool = False) -> list[str]:
    tree = plan.facts.tree
    # An older release, or another project, is held only to a dialect that it names itself.
    predates_cpp_17 = (1,) <= tree.release < (2, 10)
    dialect = ["-std=c++17"] if tree.project.has_configure and not predates_cpp_17 else []
    return dialect + _given(plan, "copt", for_tools) + _given(plan, "cxxopt", for_tools)


def c_flags(plan: Plan) -> list[str]:
    flags = _given(plan, "copt", for_tools=False) + _given(plan, "conlyopt", for_tools=False)
    return [flag for flag in flags if "++" not in flag]  # A dialect of C++ in --copt only draws a warning from GCC.


def link_flags(plan: Plan) -> list[str]:
    return _given(plan, "linkopt", for_tools=False)


def _given(plan: Plan, option: str, for_tools: bool) -> list[str]:
    opt_flags = () if for_tools else plan.facts.settings.opt_flags
    kept = []
    for words in _whole_flags(plan.options.values(f"host_{option}" if for_tools else option)):
        flag = " ".join(words)
        typed_for_the_compiler = words[0] in opt_flags and "/" not in flag  # So even an odd one is worth a try.
        if typed_for_the_compiler or (_SELF_CONTAINED.fullmatch(flag) and not _NOT_ALONE.fullmatch(flag)):
            kept += words
    return kept


def _whole_flags(words: Sequence[str]) -> Iterator[list[str]]:
    """Each flag with the word that belongs to it, as in `-isystem a/b`."""
    remaining = iter(words)
    for word in remaining:
        yield [word, next(remaining, "")] if _TAKES_A_WORD.fullmatch(word) else [word]
