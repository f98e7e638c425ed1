"""`tfbackend explain`."""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tfbackend import console
from tfbackend.cli.arguments import add_json, settings_and_state
from tfbackend.diagnose.failures.explain import Cause, Explanation, explain, explain_file
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.errors import BackendError
from tfbackend.state.layout import State
from tfbackend.state.records import RecordFields, read_records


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
        record = _last_with_a_log(state)
        explanation = explain_file(Path(record["log"]), InEffect.of_record(record))
    if arguments.json:
        console.show_json(_as_json(explanation))
    else:
        console.show(explanation)


def _as_json(explanation: Explanation) -> dict[str, Any]:
    def cause(each: Cause) -> dict[str, Any]:
        return {name: value for name, value in each._asdict().items() if name != "transient"}

    return {
        "causes": list(map(cause, explanation.causes)),
        "first_error": explanation.first_error or None,
        "failure": {name: value or None for name, value in explanation.failure._asdict().items()},
        "next_step": cause(explanation.next_step) if explanation.next_step else None,
    }


def _named_log(name: str) -> Path:
    if not os.path.exists(name) or os.path.isdir(name):
        raise BackendError(f"There is no log at {name}.", "Give a file, or - for standard input.")
    return Path(name)


def _last_with_a_log(state: State) -> RecordFields:
    for record in read_records(state):
        if os.path.exists(record["log"]):
            return record
    raise BackendError("No build has left a log yet.", "Give the path of one.")
