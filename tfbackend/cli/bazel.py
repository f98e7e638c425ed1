"""`tfbackend bazel`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from tfbackend.building.bazel_command import run_bazel
from tfbackend.building.container import run_in_container
from tfbackend.building.job import Job
from tfbackend.progress.history import HistoryKeeper


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("passed_on", nargs="*", metavar="ARG", help="Bazel's own, after any -C of ours")


def run(arguments: Namespace) -> int:
    """Run Bazel with the build's own options, environment and credentials, and return its exit status."""
    return run_bazel_for(Job(Path.cwd(), arguments.config), arguments.passed_on)


def run_bazel_for(job: Job, words: list[str], writes_to: Sequence[Path] = ()) -> int:
    """`writes_to` names the folders outside the checkout that a container must be given."""
    if job.settings.container:
        return run_in_container(job, ["bazel", *words], writes_to)
    return run_bazel(job, words, [HistoryKeeper()])
