"""Gives a source file the names that Bazel knows it by."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend.building.bazel_command import query_labels
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.tree.model import VENDORED_XLA
from tfbackend.tree.rules import package_of, rule_that_tests

# TensorFlow's workspace has these folders as repositories of their own. The inner one comes first.
_VENDORED = {f"{VENDORED_XLA}/third_party/tsl": "tsl", VENDORED_XLA: "xla"}


class Source(NamedTuple):
    label: str
    name: str  # As `flags_to_compile_only` takes it.


def source_at(root: Path, path: Path) -> Source:
    top, repository = root, ""
    for folder, name in _VENDORED.items():
        if path.is_relative_to(root / folder):
            is_prefixed = f'"local_{name}"' in read_text(root / "tensorflow/workspace3.bzl")
            top, repository = root / folder, f"@local_{name}" if is_prefixed else f"@{name}"
            break
    package = package_of(top, path) if path.is_relative_to(top) else None
    if package is None:
        raise BackendError(f"{path} is in no Bazel package of {root}.", "Give one of the checkout's own sources.")
    label = f"{repository}//{'/'.join(package.relative_to(top).parts)}:{path.relative_to(package).as_posix()}"
    return Source(label, repository[:1] + path.relative_to(top).as_posix())


def labels_that_test(job: Job, path: Path) -> list[str]:
    """The tests that run a C++ file. Macros make several of one rule, for other devices, and only one is wanted."""
    label = source_at(job.tree.root, path).label
    if job.settings.container and (rule := rule_that_tests(job.tree.root, path)):  # Bazel runs only inside it.
        return [rule.label]
    tests = [] if job.settings.container else query_labels(job, f'kind(_test, same_pkg_direct_rdeps("{label}"))')
    if not tests:
        raise BackendError(
            f"No test has {path.name} among its sources.",
            f"Name a *_test.cc file. To compile this one, run `tfbackend build {path.relative_to(job.tree.root)}`.",
        )
    device = "_gpu" if job.settings.cuda or job.settings.rocm else "_cpu"
    return [min(tests, key=lambda test: (not test.endswith(device), len(test)))]
