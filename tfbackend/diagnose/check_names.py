"""Checks `system_libs` and `target` against the tree, since Bazel would refuse them only after its downloads."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfbackend.diagnose.findings import CheckContext, Finding, error
from tfbackend.errors import did_you_mean
from tfbackend.files import read_text
from tfbackend.plan.model import Plan
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import PIP_PACKAGE, build_file, declared_targets

_SYSTEM_LIBRARY_RULES = "third_party/systemlibs/syslibs_configure.bzl"


def check_names(context: CheckContext) -> Iterator[Finding]:
    yield from _check_system_libs(context.plan)
    facts, target = context.plan.facts, context.plan.facts.settings.target
    if target and not target.startswith("@") and facts.recipe and facts.recipe.target == target:
        yield from _check_target(facts.tree, target)


def _check_system_libs(plan: Plan) -> Iterator[Finding]:
    wanted = plan.options.variables.get("TF_SYSTEM_LIBS", "").replace(",", " ").split()
    rules = read_text(plan.facts.tree.root / _SYSTEM_LIBRARY_RULES) if wanted else ""
    listed = re.search(r"^VALID_LIBS = \[([^]]*)", rules, re.MULTILINE)
    known = re.findall(r"""^[^#\n]*?["']([^"']+)""", listed[1].replace(",", "\n"), re.MULTILINE) if listed else []
    for name in wanted:
        if known and name not in known:
            fix = did_you_mean(name, known)
            yield error(f"`system_libs` has `{name}`, which this tree cannot take from the system.", fix)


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
