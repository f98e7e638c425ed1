"""`tfbackend init`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.products.pyproject.edit import initialise


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--vendor", action="store_true", help="copy tfbackend into the checkout")


def run(arguments: Namespace) -> None:
    """Write pyproject.toml, so that pip and uv can build this checkout.

    An existing file keeps its content, and the answers of an earlier ./configure are imported.
    """
    if arguments.config:
        raise BackendError("`init` does not store settings from -C.", "Run it without, then edit [tool.tfbuild].")
    console.show("\n".join(initialise(Path.cwd(), vendored=arguments.vendor)))
    console.show("Next: `tfbackend doctor`, then `pip install .`")
