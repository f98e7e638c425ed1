"""The arguments that several commands take."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from tfbackend.products.goals import GOALS, Goal


def add_settings(parser: ArgumentParser, dest: str) -> None:
    flags = ("-C", "--config-setting", "--config-settings")
    parser.add_argument(
        *flags, dest=dest, type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a setting"
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_goal(parser: ArgumentParser) -> None:
    names = [f"{name} and its targets" if goal.takes_targets else name for name, goal in GOALS.items()]
    parser.add_argument("words", nargs="*", metavar="GOAL", help=f"one of: {', '.join(names)} (the wheel by default)")


def parse(parser: ArgumentParser, argv: Sequence[str] | None) -> Namespace:
    """The arguments, with every -C gathered in `config`, and with `goal` for a command that takes one."""
    arguments, extra = parser.parse_known_args(argv)
    takes_goal = "words" in arguments
    # Before Python 3.12, argparse cannot match a positional that comes after an option.
    late_words = [word for word in extra if word != "--"]
    if takes_goal and not any(map(_is_option, late_words)):
        arguments.words += late_words
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.config = {}
    for key, value in arguments.settings_before + arguments.settings:
        arguments.config.setdefault(key, []).append(value)
    if takes_goal:
        arguments.goal = _goal(parser, arguments.words)
    if "prefix" in arguments and takes_goal:
        needs_prefix = bool(arguments.goal and arguments.goal.takes_prefix)
        if needs_prefix != (arguments.prefix is not None):
            parser.error("libtensorflow needs --prefix DIR, and nothing else takes it")
    return arguments


def _goal(parser: ArgumentParser, words: Sequence[str]) -> Goal | None:
    if not words:
        return None
    name, *targets = words
    if name not in GOALS:
        *others, last = GOALS
        parser.error(f"{name!r} is not {', '.join(others)} or {last}")
    if targets and not GOALS[name].takes_targets:
        parser.error("only xla takes targets; for a wheel, use -C target=LABEL")
    return GOALS[name](targets)


def _is_option(word: str) -> bool:
    return word.startswith("-") and not word.startswith("-//")  # That is how Bazel leaves a target out.


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("should be KEY=VALUE, as in -C opt=true")
    return key, value
