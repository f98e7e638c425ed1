"""The commands and their flags."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from tfbackend.about import VERSION
from tfbackend.cli import anywhere, in_a_checkout

_TO_BEGIN = """\
to begin, in a TensorFlow checkout:
  tfbackend init              write pyproject.toml
  tfbackend doctor            check this machine, in seconds
  pip install . -C opt=true   build for this CPU, and install

A setting goes under [tool.tfbuild] in pyproject.toml, in a variable such as
TFBUILD_OPT, or after -C. The last of these wins."""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    arguments, extra = parser.parse_known_args(argv)
    # Before Python 3.12, argparse cannot match a positional that comes after an option.
    if "words" in arguments and not any(
        word.startswith("-") and not word.startswith("-//") for word in extra if word != "--"
    ):
        arguments.words += [word for word in extra if word != "--"]
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.config = {}
    for key, value in arguments.settings_before + arguments.settings:
        arguments.config.setdefault(key, []).append(value)
    if "words" in arguments:
        _split_goal(parser, arguments)
    return arguments


def _split_goal(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    arguments.goal, *arguments.targets = arguments.words or [None]
    if arguments.goal not in (None, "wheel", "xla", "libtensorflow"):
        parser.error(f"{arguments.goal!r} is not wheel, xla or libtensorflow")
    if arguments.targets and arguments.goal != "xla":
        parser.error("only xla takes targets; for a wheel, use -C target=LABEL")
    if arguments.command == "build" and (arguments.goal == "libtensorflow") != (arguments.prefix is not None):
        parser.error("libtensorflow needs --prefix DIR, and nothing else takes it")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("should be KEY=VALUE, as in -C opt=true")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfbackend",
        description="Builds TensorFlow from source, through pip, uv or this command.",
        epilog=_TO_BEGIN,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tfbackend {VERSION}")

    def takes_settings(to: argparse.ArgumentParser, dest: str) -> None:
        flags = ("-C", "--config-setting", "--config-settings")
        to.add_argument(
            *flags, dest=dest, type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a setting"
        )

    takes_settings(parser, "settings_before")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], int | None], *, json: bool = False, goal: bool = False
    ) -> argparse.ArgumentParser:
        summary = (run.__doc__ or "").partition("\n")[0]
        added = commands.add_parser(run.__name__, help=summary, description=run.__doc__)
        added.set_defaults(run=run)
        takes_settings(added, "settings")
        if json:
            added.add_argument("--json", action="store_true", help="print JSON")
        if run is in_a_checkout.prefetch:
            added.add_argument("folder", type=Path, metavar="DIR", help="a new folder, or one to add to")
        if goal:
            added.add_argument(
                "words", nargs="*", metavar="GOAL", help="wheel (the default), libtensorflow, or xla and its targets"
            )
        return added

    command(in_a_checkout.init).add_argument("--vendor", action="store_true", help="copy tfbackend into the checkout")
    plan = command(in_a_checkout.plan, json=True, goal=True)
    plan.add_argument("--cost", action="store_true", help="have Bazel analyse, and count the compiles that would run")
    command(in_a_checkout.doctor, json=True, goal=True)
    command(in_a_checkout.configure, goal=True)
    build = command(in_a_checkout.build, goal=True)
    build.add_argument(
        "-o", "--out", type=Path, default=Path("dist"), metavar="DIR", help="where the wheel goes (dist)"
    )
    build.add_argument("--prefix", type=Path, metavar="DIR", help="where libtensorflow goes")
    command(in_a_checkout.prefetch, goal=True)
    command(anywhere.status, json=True)
    explain = command(anywhere.explain, json=True)
    explain.add_argument(
        "log", nargs="?", metavar="LOG", help="any Bazel log, or - for standard input (the last build's)"
    )
    cache = command(anywhere.cache, json=True)
    cache.add_argument("action", nargs="?", choices=["prune"], help="free what no checkout uses")
    cache.add_argument("--all", action="store_true", help="with prune: free everything but rescued wheels")
    command(anywhere.verify).add_argument("wheel", type=Path, metavar="WHEEL")
    sdk = command(anywhere.sdk)
    sdk.add_argument("wheel", type=Path, metavar="WHEEL")
    sdk.add_argument("--prefix", type=Path, required=True, metavar="DIR", help="where include/ and lib/ go")
    return parser
