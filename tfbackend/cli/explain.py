"""`tfbackend explain`: says why a build failed, from its log."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tfbackend import console
from tfbackend.cli.arguments import add_json, settings_and_state
from tfbackend.diagnose.failures.explain import Cause, Explanation, explain, explain_file
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.diagnose.failures.log import as_text
from tfbackend.errors import BackendError
from tfbackend.state.records import read_records


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument(
        "log", nargs="?", metavar="LOG", help="any Bazel log, or - for standard input (the last build's)"
    )


def run(arguments: Namespace) -> None:
    """Name why a build failed, and say what to do."""
    if arguments.log == "-":
        explanation = _explain_standard_input()
    elif not arguments.log:
        explanation = _explain_last_build(arguments)
    elif os.path.exists(arguments.log) and not os.path.isdir(arguments.log):  # It may be a pipe.
        explanation = explain_file(Path(arguments.log))
    else:
        raise BackendError(f"There is no log at {arguments.log}.", "Give a file, or - for standard input.")
    if arguments.json:
        console.show_json(_as_json(explanation))
    else:
        console.show(explanation)


def _explain_standard_input() -> Explanation:
    try:
        with open(0, "rb", closefd=False) as stream, as_text(stream) as log:  # sys.stdin is None if it was closed.
            return explain(log)
    except OSError as error:
        problem = f"Standard input is closed or cannot be read ({error.strerror})."
        raise BackendError(problem, "Pipe a log in, or give its path.") from None


def _explain_last_build(arguments: Namespace) -> Explanation:
    _, state = settings_and_state(arguments)
    for record in read_records(state):
        if os.path.exists(record["log"]):
            if record["state"] == "interrupted":
                console.say("The last build was stopped before its end. Build again to go on from there.")
            return explain_file(Path(record["log"]), InEffect.of_record(record))
    raise BackendError("No build has left a log yet.", "Give the path of one.")


def _as_json(explanation: Explanation) -> dict[str, Any]:
    def cause(each: Cause) -> dict[str, Any]:
        return {name: value for name, value in each._asdict().items() if name != "transient"}

    return {
        "causes": list(map(cause, explanation.causes)),
        "first_error": explanation.first_error or None,
        "failure": {name: value or None for name, value in explanation.failure._asdict().items()},
        "next_step": cause(explanation.next_step) if explanation.next_step else None,
    }
