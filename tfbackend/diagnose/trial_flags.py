"""The flags of a build that also work outside Bazel. Others may refer to files that only its execution root has."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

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
