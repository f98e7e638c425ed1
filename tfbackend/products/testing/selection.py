"""Turns the arguments of `tfbackend test` into test files, and those into `bazel test` commands."""

from __future__ import annotations

import os
import posixpath
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError, closest_name
from tfbackend.tree.rules import Rule, rule_that_tests
from tfbackend.tree.sources import SOURCE_SUFFIXES

# TensorFlow's own runs on an ordinary machine leave out the tests with these tags.
_EXCLUDED_TAGS = ("no_oss", "oss_excluded", "manual", "benchmark-test", "v1only", "no_pip", "tpu", "requires-tpu")
# The rc narrows a folder to the tests that TensorFlow runs by default. Bazel would do that to a named test too.
_UNFILTERED = ("--test_size_filters=", "--test_tag_filters=", "--build_tag_filters=")
_DOCTEST_RUNNER = "tensorflow/tools/docs/tf_doctest.py"
_WITH_DOCTESTS = ("tensorflow/python/", "tensorflow/lite/python/")


class Narrowing(NamedTuple):
    """What is asked of every test."""

    patterns: Sequence[str] = ()  # From -k.
    arguments: Sequence[str] = ()  # The test's own.

    @property
    def bazel_flags(self) -> list[str]:
        """GoogleTest and absl both take a filter with wildcards, but join several in different ways."""
        if len(self.patterns) > 1:
            raise BackendError("Bazel's tests take only one -k.", "Run them once for each.")
        filters = [f"--test_filter={each if '*' in each else f'*{each}*'}" for each in self.patterns]
        return [*filters, *(f"--test_arg={argument}" for argument in self.arguments)]


class TestFile(NamedTuple):
    name: str  # Its path from the checkout.
    cases: tuple[str, ...]  # As `Class` or `Class.test`. Empty means all.
    rule: Rule | None
    was_named: bool  # And not only found in a folder.
    doctests_of: str | None = None  # For a module that is no test, its name: the examples in its docstrings are run.

    @property
    def program(self) -> str:
        return _DOCTEST_RUNNER if self.doctests_of else self.name

    @property
    def exclusion_reason(self) -> str | None:
        """Why TensorFlow's own CI skips this test, if it does."""
        if self.rule and "tpu" in self.rule.kind:
            return "it is for TPUs"
        if self.rule and not _runs_on_a_cpu(self.rule):
            return "it is not for CPUs"
        tags = [tag for tag in self.rule.texts("tags") if tag in _EXCLUDED_TAGS] if self.rule else []
        return f"it is tagged {tags[0]}" if tags else None


def _runs_on_a_cpu(rule: Rule) -> bool:
    enabled = rule.texts("enabled_backends") or ["cpu"]
    return "cpu" in enabled and "cpu" not in rule.texts("disabled_backends")


class Selection(NamedTuple):
    files: list[TestFile]
    folders: list[str]  # Those that were named, as paths from the checkout.
    labels: list[str]
    cpp_files: dict[Path, list[str]]  # Each with the cases that were named.


def select(words: Sequence[str], root: Path) -> Selection:
    cases: dict[Path, list[str]] = {}
    whole: dict[Path, bool] = {}  # The files to run in full, and whether each was named.
    cpp_files: dict[Path, list[str]] = {}
    folders, labels = [], []
    for word in words:
        if word.removeprefix("-").startswith(("//", "@", ":")):
            labels.append(_from_root(word, root))
            continue
        name, *case = word.split("::")
        path = _resolve_path(name, root)
        if path.is_dir():
            whole = dict.fromkeys(_tests_in(path), False) | whole
            folders.append(path.relative_to(root).as_posix())
        elif path.suffix != ".py":
            cpp_files.setdefault(path, []).extend([".".join(case)] if case else [])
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
            doctests_of=".".join(path.relative_to(root).with_suffix("").parts) if has_doctests(root, path) else None,
        )
        for path in sorted({*whole, *cases})
    ]
    return Selection(files=files, folders=folders, labels=labels, cpp_files=cpp_files)


def _from_root(label: str, root: Path) -> str:
    """Bazel runs at the top of the checkout, where `:name` would no longer mean this folder's."""
    sign, name = ("-", label[1:]) if label.startswith("-") else ("", label)
    here = Path.cwd().resolve()
    if not name.startswith(":") or not here.is_relative_to(root):
        return label
    return f"{sign}//{'/'.join(here.relative_to(root).parts)}{name}"


def has_doctests(root: Path, path: Path) -> bool:
    """Whether a file is an ordinary module with examples that TensorFlow's doctest runner would try."""
    name = path.relative_to(root).as_posix()
    is_module = name.startswith(_WITH_DOCTESTS) and not name.endswith("_test.py") and path.is_file()
    is_runnable = is_module and (root / _DOCTEST_RUNNER).is_file() and b">>> " in path.read_bytes()
    return is_runnable and rule_that_tests(root, path) is None


def _tests_in(folder: Path) -> list[Path]:
    tests = list(folder.rglob("*_test.py"))
    if not tests:
        raise BackendError(f"{folder} has no file named *_test.py.", "For others give a label, such as //package:all.")
    return tests


def _resolve_path(name: str, root: Path) -> Path:
    """Find a path relative to the current folder, the checkout or its Python package."""
    starts = (Path.cwd(), root, root / "tensorflow/python")
    path = next((start / name for start in starts if os.path.exists(start / name)), None)
    if path is None:
        siblings = (each.name for each in (Path.cwd() / name).parent.glob("*"))
        similar = closest_name(Path(name).name, siblings)
        raise BackendError(f"There is no {name}.", f"The nearest is {similar}." if similar else "Check the path.")
    path = path.resolve()
    if path != root and root not in path.parents:
        raise BackendError(f"{name} is outside the checkout {root}.", "Give one of its own tests.")
    if path.is_file() and path.suffix not in (".py", *SOURCE_SUFFIXES):
        raise BackendError(f"{name} is no test.", "Name a .py or .cc file, or a label such as //package:name.")
    return path


def bazel_arguments(selection: Selection, narrowing: Narrowing) -> list[list[str]]:
    """Bazel's arguments for each run. A filter holds for a whole run, so patterns and cases get their own."""
    files = [test for test in selection.files if test.was_named]
    excluded = [label for label in selection.labels if label.startswith("-")]
    labels = [label for label in selection.labels if label not in excluded]
    patterns = ["//" + posixpath.normpath(f"{folder}/...") for folder in selection.folders]
    patterns += [label for label in labels if label.endswith(("...", ":all", ":*", ":all-targets"))]
    named = [*(_label(test) for test in files if not test.cases), *(each for each in labels if each not in patterns)]
    runs = []
    if patterns:
        runs.append(_arguments([*patterns, *excluded], ()))
    if named:
        runs.append(_arguments([*named, *excluded], _UNFILTERED))
    runs += [_arguments([_label(test)], [*_UNFILTERED, *_cases(test)]) for test in files if test.cases]
    return [[command, *narrowing.bazel_flags, *rest] for command, *rest in runs]


def cpp_arguments(labels: Sequence[str], cases: Sequence[str], narrowing: Narrowing) -> list[str]:
    """Bazel's arguments for the tests of one C++ file. A name stands for a suite or a case, with any parameters."""
    named = [f"{start}{case}{end}" for case in cases for start in ("", "*/", "*.") for end in ("", ".*", "/*")]
    if named and narrowing.patterns:
        raise BackendError("A C++ test takes either -k or the name of a case.", "Leave one out.")
    flags = [*_UNFILTERED, *narrowing.bazel_flags]
    if named:
        flags.append(f"--test_filter={':'.join(named)}")
    return _arguments(labels, flags)


def command_for(test: TestFile) -> str:
    label = test.rule.label if test.rule else f"//{posixpath.dirname(test.name)}:all"
    return shlex.join(["tfbackend", "bazel", "test", label, *_UNFILTERED, *_cases(test)])


def _cases(test: TestFile) -> list[str]:
    return [f"--test_arg={case}" for case in test.cases]


def _arguments(labels: Sequence[str], flags: Sequence[str]) -> list[str]:
    return ["test", "--test_output=errors", *flags, "--", *labels]


def _label(test: TestFile) -> str:
    if test.rule is None:
        raise BackendError(
            f"This checkout has no editable install here, and no BUILD file names a test for {test.name}.",
            "Run `pip install -e . -C prebuilt=auto` in the environment that you test in. Or give a label.",
        )
    return test.rule.label
