"""From the words on the command line to test files and Bazel labels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError, closest_name
from tfbackend.tree.rules import Rule, rule_that_tests

# TensorFlow's own runs on an ordinary machine leave out the tests with these tags.
_LEFT_OUT = ("no_oss", "oss_excluded", "manual", "benchmark-test", "v1only", "no_pip", "tpu", "requires-tpu")


class TestFile(NamedTuple):
    name: str  # Its path from the checkout.
    cases: tuple[str, ...]  # As `Class` or `Class.test`. None means all.
    rule: Rule | None
    was_named: bool  # And not only found in a folder.

    @property
    def exclusion_reason(self) -> str | None:
        """Why TensorFlow's own runs do not have this test."""
        if self.rule and "tpu" in self.rule.kind:
            return "it is for TPUs"
        if self.rule and not _runs_on_a_cpu(self.rule):
            return "it is not for CPUs"
        tags = [tag for tag in self.rule.texts("tags") if tag in _LEFT_OUT] if self.rule else []
        return f"it is tagged {tags[0]}" if tags else None


def _runs_on_a_cpu(rule: Rule) -> bool:
    enabled = rule.texts("enabled_backends") or ["cpu"]
    return "cpu" in enabled and "cpu" not in rule.texts("disabled_backends")


class Selection(NamedTuple):
    files: list[TestFile]
    folders: list[str]  # Those that were named, as paths from the checkout.
    labels: list[str]


def select(words: Sequence[str], root: Path) -> Selection:
    cases: dict[Path, list[str]] = {}
    whole: dict[Path, bool] = {}  # Whether each was named itself.
    folders, labels = [], []
    for word in words:
        if word.removeprefix("-").startswith(("//", "@", ":")):
            labels.append(word)
            continue
        name, *case = word.split("::")
        path = _existing(name, root)
        if path.is_dir():
            whole = dict.fromkeys(_tests_in(path), False) | whole
            folders.append(path.relative_to(root).as_posix())
        elif case:
            cases.setdefault(path, []).append(".".join(case))
        else:
            whole[path] = True
    files = [
        TestFile(
            name=path.relative_to(root).as_posix(),
            cases=() if path in whole else tuple(cases[path]),
            rule=rule_that_tests(root, path),
            was_named=whole.get(path, False) or path in cases,
        )
        for path in sorted({*whole, *cases})
    ]
    return Selection(files, folders, labels)


def _tests_in(folder: Path) -> list[Path]:
    tests = list(folder.rglob("*_test.py"))
    if not tests:
        raise BackendError(f"{folder} has no file named *_test.py.", "For other tests give a label, as //package:name.")
    return tests


def _existing(name: str, root: Path) -> Path:
    """The file or folder that a path means from here, from the checkout or from its Python package."""
    starts = (Path.cwd(), root, root / "tensorflow/python")
    path = next((start / name for start in starts if os.path.exists(start / name)), None)
    if path is None:
        beside = (each.name for each in (Path.cwd() / name).parent.glob("*"))
        similar = closest_name(Path(name).name, beside)
        raise BackendError(f"There is no {name}.", f"The nearest is {similar}." if similar else "Check the path.")
    path = path.resolve()
    if path != root and root not in path.parents:
        raise BackendError(f"{name} is outside the checkout {root}.", "Give one of its own tests.")
    if path.is_file() and path.suffix != ".py":
        rule = rule_that_tests(root, path)
        raise BackendError(
            f"{name} is not Python.", f"Give its label, such as {rule.label if rule else '//package:name'}."
        )
    return path
