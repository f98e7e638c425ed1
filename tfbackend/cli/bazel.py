"""`tfbackend bazel`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend.building.by_hand import run_bazel
from tfbackend.building.container import run_in_container
from tfbackend.building.job import Job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("for_bazel", nargs="*", metavar="ARG", help="Bazel's own, after any -C of ours")


def run(arguments: Namespace) -> int:
    """Run Bazel with the build's own options, environment and credentials, and return its exit status."""
    job = Job(Path.cwd(), arguments.config)
    if job.settings.container:
        return run_in_container(job, ["bazel", *arguments.for_bazel])
    return run_bazel(job, arguments.for_bazel)
