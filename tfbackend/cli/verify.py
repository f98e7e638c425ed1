"""`tfbackend verify`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.cli.arguments import settings_and_state
from tfbackend.products.wheel.verify import verify


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL")


def run(arguments: Namespace) -> None:
    """Check a wheel's RECORD, install it in a clean environment, import it and compute something."""
    settings, state = settings_and_state(arguments)
    for finding in verify(arguments.wheel, settings, state):
        console.show(finding)
