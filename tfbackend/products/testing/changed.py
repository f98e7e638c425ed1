"""Finds the tests that belong to the files that a branch has changed."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Iterator
from pathlib import Path

from tfbackend.errors import BackendError
from tfbackend.products.editable.freshness import exports_in
from tfbackend.products.testing.selection import has_doctests, select
from tfbackend.tree.git import branch_start, changes_since, git
from tfbackend.tree.model import Tree

GOLDEN_TEST = "tensorflow/tools/api/tests/api_compatibility_test.py"
_GOLDENS = "tensorflow/tools/api/golden/"
_MOST_IMPORTERS = 5


def tests_for_branch(tree: Tree) -> tuple[dict[str, str], list[str]]:
    """Each test's path with the reason for it, and the changed sources for which none was found."""
    start = branch_start(tree)
    if start is None:
        raise BackendError("git cannot tell what has changed in this checkout.", "Name the tests to run.")
    root = tree.root
    changed = changes_since(root, start)
    tracked = (git(root, "ls-files", "-z", "--", "*_test.py", "*_test.cc") or "").split("\0")[:-1]
    all_tests = [name for name in {*tracked, *changed} if _is_test(name) and (root / name).is_file()]
    reasons: dict[str, str] = {}
    untested = []
    for name in sorted(changed, key=lambda name: (not _is_test(name), name)):
        found = list(_tests_for(root, start, name, all_tests))
        for test, why in found:
            reasons.setdefault(test, why)
        if not found and name.endswith((".py", ".cc", ".h")) and (root / name).exists():
            untested.append(name)
    return reasons, untested


def _is_test(name: str) -> bool:
    return name.endswith(("_test.py", "_test.cc"))


def _tests_for(root: Path, start: str, name: str, all_tests: list[str]) -> Iterator[tuple[str, str]]:
    if name in all_tests:
        yield name, "it has changed"
        return
    stem, suffix = posixpath.splitext(name)
    if suffix in (".cc", ".h") and f"{stem}_test.cc" in all_tests:
        yield f"{stem}_test.cc", f"it is named after {name}"
    if name.startswith(_GOLDENS) and GOLDEN_TEST in all_tests:
        yield GOLDEN_TEST, "the API's goldens have changed"
    if suffix != ".py" or _is_test(name):
        return
    importers = _importers(root, stem, all_tests)
    base = posixpath.basename(stem)
    # Many modules have a namesake elsewhere, so a test in another folder counts only if it imports this one.
    namesakes = [test for test in importers if posixpath.basename(test) == f"{base}_test.py"]
    if f"{stem}_test.py" in all_tests:
        namesakes.append(f"{stem}_test.py")
    yield from ((test, f"it is named after {name}") for test in _runnable(root, namesakes))
    if not namesakes:
        yield from (
            (test, f"it imports {name}") for test in itertools.islice(_runnable(root, importers), _MOST_IMPORTERS)
        )
    if has_doctests(root, root / name):
        yield name, "its docstrings have examples"
    had_exports = "tf_export(" in (git(root, "show", f"{start}:./{name}") or "")
    if GOLDEN_TEST in all_tests and (had_exports or exports_in(str(root / name))):
        yield GOLDEN_TEST, f"{name} is part of the public API"


def _runnable(root: Path, tests: list[str]) -> Iterator[str]:
    """Those that TensorFlow's own runs do not leave out."""
    return (test for test in tests if not select([str(root / test)], root).files[0].exclusion_reason)


def _importers(root: Path, stem: str, all_tests: list[str]) -> list[str]:
    """The tests that import a module, with those nearest to it in name and place first."""
    package, _, module = stem.replace("/", ".").rpartition(".")
    statements = ("-e", f"from {package} import (.*, *)?{module}", "-e", f"import {package}.{module}")
    listed = git(root, "grep", "--untracked", "-z", "-l", "-w", "-E", *statements, "--", "*_test.py") or ""

    def distance(test: str) -> tuple[bool, int, str]:
        return module not in posixpath.basename(test), -len(posixpath.commonpath([test, stem])), test

    return sorted(set(listed.split("\0")).intersection(all_tests), key=distance)
