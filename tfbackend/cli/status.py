"""`tfbackend status`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace

from tfbackend import console
from tfbackend.cli.arguments import add_json, settings_and_state
from tfbackend.state.records import RecordFields, describe_counts, read_records


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)


def run(arguments: Namespace) -> None:
    """Show the build that is running, or the last one."""
    _, state = settings_and_state(arguments)
    record = next(read_records(state), None)
    if arguments.json:
        console.show_json(record)
    elif record is None:
        console.show("No build has run yet.")
    else:
        _print_record(record)


def _print_record(record: RecordFields) -> None:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(record["started"]))
    console.show(f"{record['state']}: {record['goal']}")
    console.show(f"Checkout: {record['checkout']}")
    console.show(f"Started:  {started}")
    if record["state"] == "running":
        console.show(f"Progress: {record.get('progress', 'preparing')}")
    else:
        console.show(f"Took:     {console.duration(record['updated'] - record['started'])}, {describe_counts(record)}")
    console.show(record.get("error") or f"Log:      {record['log']}")
