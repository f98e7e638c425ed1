"""`tfbackend build`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tfbackend import console
from tfbackend.cli.arguments import add_json
from tfbackend.cli.goal_arguments import add_goal, job_and_request
from tfbackend.products.goals import Delivered, Destinations
from tfbackend.tree.git import has_edits


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    add_goal(parser)
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("dist"), metavar="DIR", help="where the wheel goes (dist)"
    )
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="where libtensorflow goes")


def run(arguments: Namespace) -> None:
    """Build the wheel, the C and C++ libraries, XLA or any labels, with live progress."""
    job, request = job_and_request(arguments)
    prefix = arguments.prefix.resolve() if arguments.prefix else None
    was_dirty = arguments.json and has_edits(job.checkout)
    delivered = request.build(job, Destinations(arguments.out.resolve(), prefix))
    if arguments.json:
        console.show_json(_report(delivered, dirty=was_dirty or has_edits(job.checkout)))
    elif delivered.wheel:
        console.show(delivered.wheel)


def _report(delivered: Delivered, *, dirty: bool) -> dict[str, Any]:
    record = delivered.record
    return {
        "wheel": str(delivered.wheel) if delivered.wheel else None,
        "sha256": record["sha256"] if delivered.wheel else None,
        "commit": record["commit"],
        "dirty": dirty if record["commit"] else None,
        "settings": record["settings"],
        **record["versions"],
        **{name: record[name] for name in ("tfbackend", "actions_run", "cache_hits", "log")},
    }
