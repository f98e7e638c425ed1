"""For the commands that work on a checkout: their GOAL arguments, and the job that these name."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.building.container import ask_in_container
from tfbackend.building.job import Job
from tfbackend.products.goals import GOALS, Request
from tfbackend.secrets import declare_public
from tfbackend.tree.model import read_tree


def add_goal(parser: ArgumentParser) -> None:
    meaning = f"any of {', '.join(GOALS)}, labels such as //package:name, or C++ files (the wheel by default)"
    parser.add_argument("words", nargs="*", metavar="GOAL", help=meaning)
    parser.set_defaults(parse_goals=_parse_goals)


def _parse_goals(parser: ArgumentParser, arguments: Namespace) -> Request | None:
    try:
        request = Request.parse(arguments.words) if arguments.words else None
    except ValueError as error:
        parser.error(str(error))
    needs_prefix = request is not None and request.takes_prefix
    if "prefix" in arguments and needs_prefix != (arguments.prefix is not None):
        parser.error("libtensorflow needs --prefix DIR, and nothing else takes it")
    declare_public(arguments.words)
    return request


def job_and_request(arguments: Namespace) -> tuple[Job, Request]:
    checkout = Path.cwd()
    request: Request | None = arguments.request
    if request is None:
        job = Job(checkout, arguments.config)
        return job, Request.default(job)
    return Job(checkout, arguments.config, tree=read_tree(request.workspace(checkout))), request


def repeat_in_container(job: Job, request: Request, arguments: Namespace) -> int:
    """Run the same command inside the image, and pass on its answer."""
    switches = [
        f"--{name.replace('_', '-')}" for name in ("json", "cost", "compile_commands") if vars(arguments).get(name)
    ]
    result = ask_in_container(job, [arguments.command, *request.words, *switches])
    sys.stdout.write(result.stdout)
    console.relay(result.stderr)
    return 0 if result.ok else 1
