"""`tfbackend status`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace

from tfbackend import console
from tfbackend.cli.arguments import add_json, settings_and_state
from tfbackend.state.layout import State
from tfbackend.state.records import RecordFields, describe_counts, describe_done, exit_status, how_to_stop, read_records
from tfbackend.systems import this_machine

_SECONDS_BETWEEN_READS = 0.5
_EXIT_STATUS_AFTER_CTRL_C = 130


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument("--follow", action="store_true", help="show progress until the end, and exit as the build did")


def run(arguments: Namespace) -> int:
    """Show the build that is running, or the last one."""
    _, state = settings_and_state(arguments)
    record = next(read_records(state), None)
    if arguments.follow and record and record["state"] == "running":
        stop = f" To stop the build: {_stop_command(record)}" if "pid" in record else ""
        console.say(f"Following {record['goal']}. Ctrl-C leaves it running.{stop}")
        try:
            record = _follow(state, record)
        except KeyboardInterrupt:
            console.say(f"The build goes on.{stop}")
            return _EXIT_STATUS_AFTER_CTRL_C
    if arguments.json:
        console.show_json(record)
    elif record is None:
        console.show("No build has run yet.")
    else:
        _print_record(record)
    if not arguments.follow:
        return 0
    return exit_status(record) if record else 1


def _follow(state: State, record: RecordFields) -> RecordFields:
    """The record once its build has ended."""
    with console.live_status(lambda: record.get("progress", "preparing")):
        while record["state"] == "running":
            time.sleep(_SECONDS_BETWEEN_READS)
            same = (each for each in read_records(state, skip_newer=True) if each["log"] == record["log"])
            record = next(same, None) or RecordFields({**record, "state": "interrupted"})
    return record


def _stop_command(record: RecordFields) -> str:
    machine = record.get("pid_machine", this_machine())
    return how_to_stop(record["pid"]) + ("" if machine == this_machine() else f", on {machine}")


def _print_record(record: RecordFields) -> None:
    rows = {"Checkout": record["checkout"]}
    rows["Started"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(record["started"]))
    took = console.duration(record["updated"] - record["started"])
    if record["state"] == "running":
        rows["Progress"] = record.get("progress", "preparing")
        rows["Stop it"] = _stop_command(record) if "pid" in record else ""
    elif record["state"] == "interrupted":  # Bazel had no time to count what it ran.
        rows["Took"] = took
    else:
        rows["Took"] = f"{took}, {describe_counts(record)}"
    if record["state"] == "succeeded":
        rows["Result"] = record.get("delivered") or record.get("result", "")
    elif record["state"] != "running":
        rows["Kept"] = describe_done(record["done"]) if "done" in record else "every action that had finished"
    if record["state"] == "interrupted" and "fix" not in record:
        rows["Next"] = "Build again to go on from there."
    if record["state"] != "running":
        rows["Exit"] = str(exit_status(record))
    if record["log"] not in record.get("error", ""):
        rows["Log"] = record["log"]
    console.show(f"{record['state']}: {record['goal']}")
    for name, value in rows.items():
        if value:
            console.show(f"{name + ':':10}{value}")
    if "error" in record:
        console.show(record["error"] + (f"\n  Fix: {record['fix']}" if record.get("fix") else ""))
