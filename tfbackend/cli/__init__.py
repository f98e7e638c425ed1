"""The `tfbackend` command. Each command is in the module of its name."""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from tfbackend.about import VERSION
from tfbackend.boundary import reporting_failures
from tfbackend.cli.arguments import add_settings, command_in, parse
from tfbackend.secrets import declare_public

# In the order of --help. Each has `add_arguments(parser)` and `run(arguments)`, whose docstring is its help.
_COMMANDS = (
    *("init", "plan", "doctor", "configure", "build", "test", "bazel"),
    *("prefetch", "status", "explain", "cache", "verify", "sdk"),
)
_TO_BEGIN = """\
to begin, in a TensorFlow checkout:
  tfbackend init              write pyproject.toml
  tfbackend doctor            check this machine, in seconds
  pip install . -C opt=true   build for this CPU, and install

A setting goes under [tool.tfbuild] in pyproject.toml, in a variable such as
TFBUILD_OPT, or after -C. The last of these wins."""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Logs and paths may hold what a Windows pipe cannot.
    words = sys.argv[1:] if argv is None else list(argv)
    command = command_in(words)
    # Only the help, and the error for an unknown command, need them all imported.
    arguments = parse(_parser([command] if command in _COMMANDS else _COMMANDS), words)
    declare_public(value.absolute() for value in vars(arguments).values() if isinstance(value, Path))
    with reporting_failures():
        code: int | None = arguments.run(arguments)
    return code or 0


def _parser(command_names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfbackend",
        description="Builds TensorFlow from source, through pip, uv or this command.",
        epilog=_TO_BEGIN,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tfbackend {VERSION}")
    add_settings(parser, "settings_before")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in command_names:
        module = importlib.import_module(f"tfbackend.cli.{name}")
        description = module.run.__doc__ or ""
        command = commands.add_parser(name, help=description.partition("\n")[0], description=description)
        command.set_defaults(run=module.run)
        add_settings(command, "settings")
        module.add_arguments(command)
    return parser
