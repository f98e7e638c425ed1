"""`tfbackend sdk`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.products.sdk import sdk_from_wheel


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL")
    parser.add_argument("--prefix", type=Path, required=True, metavar="DIR", help="where include/ and lib/ go")


def run(arguments: Namespace) -> None:
    """Lay out a wheel's headers and libraries for C and C++, with CMake and pkg-config files."""
    sdk_from_wheel(arguments.wheel, arguments.prefix)
    console.show(
        f"Wrote {arguments.prefix}. Give it to CMake as CMAKE_PREFIX_PATH, or put its lib/pkgconfig on PKG_CONFIG_PATH."
    )
