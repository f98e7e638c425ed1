"""The `bazel test` that stands for a selection of tests."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence

from tfbackend.errors import BackendError
from tfbackend.products.testing.selection import Selection, TestFile

# The rc narrows a folder to the tests that TensorFlow runs by default. Bazel would do that to a named test too.
_UNFILTERED = ("--test_size_filters=", "--test_tag_filters=", "--build_tag_filters=")


def bazel_arguments(selection: Selection) -> list[list[str]]:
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
    return runs + [_arguments([_label(test)], [*_UNFILTERED, *_cases(test)]) for test in files if test.cases]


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
