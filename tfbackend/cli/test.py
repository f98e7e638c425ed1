"""The `tfbackend test` command."""

from __future__ import annotations

import contextlib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.cli.bazel import run_bazel_for
from tfbackend.errors import BackendError
from tfbackend.products.testing.selection import Selection, bazel_arguments, select
from tfbackend.products.testing.session import find_install, run_tests
from tfbackend.tree.model import workspace_file_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, FILE::Class::test or a label")
    parser.add_argument("--timeout", type=_seconds, default=3600, metavar="SECONDS", help="for each Python file (3600)")


def run(arguments: Namespace) -> int:
    """Run Python tests against the editable install, with no compile.

    Labels, and all tests where there is no editable install, go to `bazel test` with the build's own options.
    """
    codes = []
    try:
        job = Job(_checkout(arguments.paths[0]), arguments.config)
        selection = select(arguments.paths, job.tree.root)
        if selection.files and (install := find_install(job.tree.root, job.settings)):
            codes.append(0 if run_tests(job, install, selection.files, arguments.timeout) else 1)
            selection = Selection(files=[], folders=[], labels=selection.labels)
    except KeyboardInterrupt:  # The usual message is about resuming a build.
        raise BackendError("Interrupted.") from None
    runs = bazel_arguments(selection)
    if selection.files:
        console.say("This checkout has no editable install here, so Bazel builds and runs the tests.")
    codes += [run_bazel_for(job, words) for words in runs]
    return next(filter(None, codes), 0)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ArgumentTypeError(f"should be a number of seconds above 0, such as 600, and not {text!r}")


def _checkout(first_path: str) -> Path:
    """The workspace that we are in or, from a project that only uses the checkout, the one that the test is in."""
    here, test = Path.cwd(), Path(first_path.partition("::")[0]).resolve()
    return next((folder for folder in (here, *here.parents, test, *test.parents) if workspace_file_in(folder)), here)
