"""`tfbackend build`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tfbackend import console
from tfbackend.building.detach import build_detached
from tfbackend.building.job import Job
from tfbackend.cli.arguments import add_json
from tfbackend.cli.goal_arguments import add_goal, job_and_request
from tfbackend.errors import BackendError
from tfbackend.products.editable.refresh import refresh
from tfbackend.products.goals import Delivered, Destinations
from tfbackend.settings.model import DECLARATIONS
from tfbackend.tree.git import has_edits, head_commit


def add_arguments(parser: ArgumentParser) -> None:
    reporting = parser.add_mutually_exclusive_group()
    add_json(reporting)
    reporting.add_argument("--detach", action="store_true", help="go on in the background, even after a logout")
    reporting.add_argument(
        "-e", "--editable", action="store_true", help="bring this checkout's editable install up to date, in place"
    )
    add_goal(parser)
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("dist"), metavar="DIR", help="where the wheel goes (dist)"
    )
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="where libtensorflow goes")


def run(arguments: Namespace) -> int:
    """Build the wheel, the C and C++ libraries, XLA or any labels, with live progress."""
    job, request = job_and_request(arguments)
    prefix = arguments.prefix.resolve() if arguments.prefix else None
    if arguments.editable:
        if arguments.words:
            raise BackendError("--editable refreshes the install, and takes no goal.", "Run the two apart.")
        refresh(job)
        return 0
    if arguments.detach:
        return build_detached(job, _command_to_detach(arguments))
    was_dirty = arguments.json and has_edits(job.checkout)
    delivered = request.build(job, Destinations(arguments.out.resolve(), prefix))
    if arguments.json:
        console.show_json(_report(job, delivered, dirty=was_dirty or has_edits(job.checkout)))
    elif delivered.wheel:
        console.show(delivered.wheel)
    return 0


def _command_to_detach(arguments: Namespace) -> list[str]:
    settings = [f"-C{key}={value}" for key, values in arguments.config.items() for value in values]
    prefix = [f"--prefix={arguments.prefix}"] if arguments.prefix else []
    return [
        "build",
        *settings,
        f"--out={arguments.out}",
        *prefix,
        *(["--", *arguments.words] if arguments.words else []),
    ]


def _report(job: Job, delivered: Delivered, *, dirty: bool) -> dict[str, Any]:
    record = delivered.record
    commit = record["commit"] or head_commit(job.checkout)  # An image may have no git.
    return {
        "wheel": str(delivered.wheel) if delivered.wheel else None,
        "wheel_bytes": delivered.wheel.stat().st_size if delivered.wheel else None,
        "sha256": record["sha256"] if delivered.wheel else None,
        "commit": commit,
        "dirty": dirty if commit else None,
        "container": job.settings.container,
        "duration_seconds": round(time.monotonic() - job.started, 1),
        "settings": record["settings"] | ({"container": job.settings.container} if job.settings.container else {}),
        "units": {
            name: DECLARATIONS[name].kind.unit
            for name, value in record["settings"].items()
            if isinstance(value, int) and DECLARATIONS[name].kind.unit
        },
        **record["versions"],
        **{name: record[name] for name in ("tfbackend", "actions_run", "cache_hits", "log")},
    }
