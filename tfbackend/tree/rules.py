"""What a BUILD file says about a source file, read with no Bazel. Starlark parses as Python."""

from __future__ import annotations

import ast
import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

from tfbackend.tree.recipe import build_file


class Rule(NamedTuple):
    kind: str
    label: str
    attributes: dict[str, object]  # Those that are literal. Of a list that is added to something, the literal part.

    def texts(self, name: str) -> list[str]:
        value = self.attributes.get(name)
        return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def package_of(root: Path, path: Path) -> Path | None:
    """The folder of the nearest BUILD file above a path."""
    folders = (folder for folder in path.parents if folder == root or root in folder.parents)
    return next(
        (folder for folder in folders if any((folder / name).is_file() for name in ("BUILD", "BUILD.bazel"))), None
    )


def rule_that_tests(root: Path, source: Path) -> Rule | None:
    """The test that runs this file. Of several, the one that is named after it."""
    package = package_of(root, source)
    if package is None:
        return None
    name = source.relative_to(package).as_posix()
    tests = [rule for rule in rules_in(root, package) if "test" in rule.kind and "library" not in rule.kind]
    running = [rule for rule in tests if name in rule.texts("srcs") or f":{name}" in rule.texts("srcs")]
    named = [rule for rule in running or tests if rule.label.endswith(f":{name.removesuffix('.py')}")]
    return next(iter(named or running), None)


@functools.cache
def rules_in(root: Path, package: Path) -> list[Rule]:
    try:
        calls = [node for node in ast.walk(ast.parse(build_file(package))) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError):
        return []
    rules = []
    for call in calls:
        attributes = {keyword.arg: _literal(keyword.value) for keyword in call.keywords if keyword.arg}
        if isinstance(attributes.get("name"), str):
            label = f"//{'/'.join(package.relative_to(root).parts)}:{attributes['name']}"
            rules.append(Rule(ast.unparse(call.func), label, attributes))
    return rules


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        sides = (_literal(node.left), _literal(node.right))
        return [item for side in sides if isinstance(side, list) for item in side]
    with contextlib.suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return None
