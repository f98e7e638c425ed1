"""`tfbackend build`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.cli.arguments import add_goal
from tfbackend.cli.context import job_and_goal
from tfbackend.products.goals import Destinations


def add_arguments(parser: ArgumentParser) -> None:
    add_goal(parser)
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("dist"), metavar="DIR", help="where the wheel goes (dist)"
    )
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="where libtensorflow goes")


def run(arguments: Namespace) -> None:
    """Build the wheel, the C and C++ libraries or XLA, with live progress."""
    job, goal = job_and_goal(arguments)
    prefix = arguments.prefix.resolve() if arguments.prefix else None
    if result := goal.build(job, Destinations(arguments.out.resolve(), prefix)):
        console.show(result)
