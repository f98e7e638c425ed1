"""The `bazel test` that stands for a selection of tests."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence

from tfbackend.errors import BackendError
from tfbackend.products.testing.selection import Selection, TestFile


def bazel_arguments(selection: Selection) -> list[list[str]]:
    """Bazel's arguments for each run. A filter holds for a whole run, so a file with cases gets its own."""
    named = [test for test in selection.files if test.was_named]
    patterns = [posixpath.normpath(f"{folder}/...") for folder in selection.folders]
    whole = [*(f"//{pattern}" for pattern in patterns), *(_label(test) for test in named if not test.cases)]
    whole += selection.labels
    runs = [_arguments(whole, ())] if whole else []
    return runs + [_arguments([_label(test)], test.cases) for test in named if test.cases]


def command_for(test: TestFile) -> str:
    label = test.rule.label if test.rule else f"//{posixpath.dirname(test.name)}:all"
    return shlex.join(["tfbackend", "bazel", "test", label, *(f"--test_arg={case}" for case in test.cases)])


def _arguments(labels: Sequence[str], cases: Sequence[str]) -> list[str]:
    return ["test", "--test_output=errors", *(f"--test_arg={case}" for case in cases), "--", *labels]


def _label(test: TestFile) -> str:
    if test.rule is None:
        raise BackendError(
            f"This checkout has no editable install here, and no BUILD file names a test for {test.name}.",
            "Run `pip install -e . -C prebuilt=auto` in the environment that you test in. Or give a label.",
        )
    return test.rule.label
