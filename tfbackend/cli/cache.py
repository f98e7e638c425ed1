"""`tfbackend cache`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from tfbackend import console
from tfbackend.building import storage
from tfbackend.cli.arguments import add_json, settings_and_state
from tfbackend.errors import BackendError


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument("action", nargs="?", choices=["prune"], help="free what no checkout uses")
    parser.add_argument("--all", action="store_true", help="with prune: free everything but rescued wheels")


def run(arguments: Namespace) -> None:
    """Show what is stored and its size, or prune it."""
    settings, state = settings_and_state(arguments)
    if arguments.all and not arguments.action:
        raise BackendError("--all goes with prune.", "Run `tfbackend cache prune --all`.")
    stored = storage.list_stored(settings, state)
    before = sum(item.bytes for item in stored)
    if arguments.action:
        storage.prune(settings, state, everything=arguments.all)
        stored = storage.list_stored(settings, state)
    total = sum(item.bytes for item in stored)
    if arguments.json:
        console.show_json({"stored": [item._asdict() for item in stored], "bytes": total})
        return
    for item in stored:
        console.show(f"{console.size(item.bytes):>9}  {item.what}: {item.path}")
    freed = f", after freeing {console.size(max(0, before - total))}" if arguments.action else ""
    console.show(f"{console.size(total):>9}  in all{freed}")
