"""Checks the settings and flags against what the tree has: its targets and its own headers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfbackend.diagnose.check_system_libs import check_library_names
from tfbackend.diagnose.findings import CheckContext, Finding, error, warning
from tfbackend.diagnose.trial_compile import EMPTY, cpp_flags, try_compile
from tfbackend.errors import did_you_mean
from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Plan
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import PIP_PACKAGE, build_file, declared_targets


def check_names(context: CheckContext) -> Iterator[Finding]:
    yield from check_library_names(context.plan)
    yield from _check_unexpanded(context.plan)
    facts, target = context.plan.facts, context.plan.facts.settings.target
    if target and not target.startswith("@") and facts.recipe and facts.recipe.target == target:
        yield from _check_target(facts.tree, target)


def _check_unexpanded(plan: Plan) -> Iterator[Finding]:
    """Warn of a shell's variable in a path. Other flags may hold `$` for Bazel or for the linker to expand."""
    for flag in (*plan.facts.settings.bazel_flags, *plan.facts.settings.startup_flags):
        found = re.search(r"(?:^|=|-[IL]|:)(\$(?!\{?(?:ORIGIN|LIB|PLATFORM)\b)\{?[A-Za-z_]\w*\}?)(?:/|$)", flag)
        if found:
            yield warning(
                f"The flag {flag} has {found[1]}, which no shell will expand.", "Write its value in its place."
            )


def _check_target(tree: Tree, target: str) -> Iterator[Finding]:
    package, _, name = target.removeprefix("//").partition(":")
    name = name or package.rpartition("/")[2]
    folder = tree.root / package
    fix = f"Remove `target`, so that {tree.recipe.target} is used." if tree.recipe else ""
    if not any((folder / file).is_file() for file in ("BUILD", "BUILD.bazel")):
        yield error(f"`target` is {target}, but {folder} has no BUILD file.", fix or "Correct it.")
        return
    declared = declared_targets(build_file(folder))
    # A macro can declare targets that the text does not name, so trust only a BUILD file that names the wheel's.
    is_explicit = package.startswith(PIP_PACKAGE) and not declared.isdisjoint(("wheel", "build_pip_package"))
    if is_explicit and name not in declared and not name.startswith(tuple(f"{each}_" for each in declared)):
        yield error(f"`target` is {target}, which this tree does not have.", fix or did_you_mean(name, declared))


class _Bundled(NamedTuple):
    headers: str  # A file or a folder.
    system_lib: str | None = None  # Its name in `system_libs`, if the system's may be used.
    is_quoted: bool = False  # Bazel gives it with -iquote, so only an `#include <...>` takes the other copy.


_BUNDLED = {
    "LLVM": _Bundled(headers="llvm"),
    "MLIR": _Bundled(headers="mlir"),
    "protobuf": _Bundled(headers="google/protobuf", system_lib="com_google_protobuf"),
    "abseil": _Bundled(headers="absl", system_lib="com_google_absl", is_quoted=True),
    "zlib": _Bundled(headers="zlib.h", system_lib="zlib"),
}


def check_includes(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if not plan.facts.tree.project.has_configure or plan.toolchain.crosstool or plan.facts.host.system == "windows":
        return
    for folder in _searched_first(context):
        for name, library in _BUNDLED.items():
            if library.system_lib not in plan.system_libs and os.path.exists(os.path.join(folder, library.headers)):
                use_it = f" Or use that copy: add {library.system_lib} to `system_libs`." if library.system_lib else ""
                report = warning if library.is_quoted else error
                yield report(
                    f"{folder} has headers of {name}, and the compiler looks there before the tree's own.",
                    "Take it out of CPATH and of the -I flags, or give it as CPLUS_INCLUDE_PATH and C_INCLUDE_PATH, "
                    f"which come after the tree's.{use_it}",
                )


def _searched_first(context: CheckContext) -> list[str]:
    """The include folders that the compiler searches before the tree's own, which Bazel passes with -isystem."""
    plan = context.plan
    compiler, flags = plan.toolchain.compiler, cpp_flags(plan)
    if plan.toolchain.hermetic:  # It is not downloaded yet, and searches only the folders that it is given.
        pairs = zip(["", *flags], flags)
        named = [flag.removeprefix("-I") for previous, flag in pairs if previous == "-I" or flag.startswith("-I")]
        named += seen_by_actions(plan.facts, plan.toolchain).get("CPATH", "").split(os.pathsep)
        return list(filter(os.path.isabs, named))
    if compiler is None:
        return []
    listing = try_compile(context, EMPTY, [compiler.path, "-isystem", ".", *flags, "-E", "-v", EMPTY.name]).stderr
    before, found, _ = listing.partition("<...>")[2].partition("\n .\n")
    return re.findall(r"^ (/.*)", before, re.MULTILINE) if found else []
