"""`tfbackend verify`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.cli.arguments import settings_and_state
from tfbackend.errors import BackendError
from tfbackend.products.wheel.verify import verify
from tfbackend.secrets import declare_public


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", type=Path, nargs="+", metavar="WHEEL")


def run(arguments: Namespace) -> int:
    """Check each wheel's RECORD, install it in a clean environment, import it and compute something."""
    settings, state = settings_and_state(arguments)
    wheels: list[Path] = arguments.wheels
    declare_public(wheel.absolute() for wheel in wheels)
    failed = []
    for wheel in wheels:
        if wheels[1:]:
            console.show(wheel.name)
        try:
            for finding in verify(wheel, settings, state):
                console.show_wrapped(finding, heading="  " if wheels[1:] else "", indent=4)
        except (BackendError, OSError) as error:
            console.error(str(error))
            failed.append(wheel.name)
    if failed:
        verdict = f"{len(failed)} of {len(wheels)} wheels failed: {', '.join(failed)}" if wheels[1:] else "It failed."
    else:
        verdict = f"All {len(wheels)} wheels work." if wheels[1:] else "The wheel works."
    console.show_wrapped(console.coloured(verdict, console.RED if failed else console.GREEN))
    return 1 if failed else 0
