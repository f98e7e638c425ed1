"""Checks names that only the tree can judge, and that Bazel would refuse after its downloads."""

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
    yield from _system_libraries(context.plan)
    facts = context.plan.facts
    if facts.settings.target and facts.recipe and facts.recipe.target == facts.settings.target:
        yield from _target(facts.tree, facts.settings.target)


def _system_libraries(plan: Plan) -> Iterator[Finding]:
    wanted = plan.options.variables.get("TF_SYSTEM_LIBS", "").replace(",", " ").split()
    rules = read_text(plan.facts.tree.root / _SYSTEM_LIBRARY_RULES) if wanted else ""
    listed = re.search(r"^VALID_LIBS = \[([^]]*)", rules, re.MULTILINE)
    known = re.findall(r"""^[^#\n]*?["']([^"']+)""", listed[1].replace(",", "\n"), re.MULTILINE) if listed else []
    for name in wanted:
        if known and name not in known:
            yield error(
                f"`system_libs` has `{name}`, which this tree cannot take from the system.", did_you_mean(name, known)
            )


def _target(tree: Tree, target: str) -> Iterator[Finding]:
    if target.startswith("@"):
        return
    package, _, name = target.removeprefix("//").partition(":")
    name = name or package.rpartition("/")[2]
    folder = tree.root / package
    own = f"Remove `target`, so that {tree.recipe.target} is used." if tree.recipe else ""
    if not any((folder / file).is_file() for file in ("BUILD", "BUILD.bazel")):
        yield error(f"`target` is {target}, but {folder} has no BUILD file.", own or "Correct it.")
        return
    declared = declared_targets(build_file(folder))
    # Elsewhere a macro may declare a name that the text does not show. Here the tree's own wheel shows.
    shows_its_targets = package.startswith(PIP_PACKAGE) and not declared.isdisjoint(("wheel", "build_pip_package"))
    if shows_its_targets and name not in declared and not name.startswith(tuple(f"{each}_" for each in declared)):
        yield error(f"`target` is {target}, which this tree does not have.", own or did_you_mean(name, declared))
