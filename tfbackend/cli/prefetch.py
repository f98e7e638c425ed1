"""`tfbackend prefetch`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend.building.container import build_in_container
from tfbackend.cli.goal_arguments import add_goal, job_and_request
from tfbackend.products.prefetch import prefetch


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder, or one to add to")
    add_goal(parser)


def run(arguments: Namespace) -> None:
    """Gather every download into DIR, for `offline = "DIR"` on a machine without network."""
    job, request = job_and_request(arguments)
    folder = arguments.folder.resolve()
    if job.settings.container:
        build_in_container(job, ["prefetch", str(folder), *request.words], [folder])
    else:
        prefetch(job, folder, request.targets(job))
