"""`tfbackend explain`."""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.cli.arguments import add_json
from tfbackend.cli.context import settings_and_state
from tfbackend.diagnose.explain import explain, explain_file
from tfbackend.errors import BackendError
from tfbackend.state.layout import State
from tfbackend.state.records import read_records


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument(
        "log", nargs="?", metavar="LOG", help="any Bazel log, or - for standard input (the last build's)"
    )


def run(arguments: Namespace) -> None:
    """Name why a build failed, and say what to do."""
    if arguments.log == "-":
        explanation = explain(io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8", errors="replace"))
    elif arguments.log:
        explanation = explain_file(_named_log(arguments.log))
    else:
        _, state = settings_and_state(arguments)
        explanation = explain_file(_last_log(state))
    if arguments.json:
        causes = [{"kind": cause.kind, "evidence": cause.evidence, "fix": cause.fix} for cause in explanation.causes]
        console.show_json({"causes": causes, "first_error": explanation.first_error or None})
    else:
        console.show(explanation)


def _named_log(name: str) -> Path:
    if not os.path.exists(name) or os.path.isdir(name):
        raise BackendError(f"There is no log at {name}.", "Give a file, or - for standard input.")
    return Path(name)


def _last_log(state: State) -> Path:
    for record in read_records(state):
        if os.path.exists(record["log"]):
            return Path(record["log"])
    raise BackendError("No build has left a log yet.", "Give the path of one.")
