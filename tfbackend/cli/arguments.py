"""The arguments that several commands take."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from tfbackend.products.goals import GOALS
from tfbackend.products.request import Request

_SETTING_FLAGS = ("-C", "--config-setting", "--config-settings")


def add_settings(parser: ArgumentParser, dest: str) -> None:
    parser.add_argument(
        *_SETTING_FLAGS, dest=dest, type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a setting"
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_goal(parser: ArgumentParser) -> None:
    meaning = f"any of {', '.join(GOALS)}, and labels such as //package:name (the wheel by default)"
    parser.add_argument("words", nargs="*", metavar="GOAL", help=meaning)


def parse(parser: ArgumentParser, argv: Sequence[str] | None) -> Namespace:
    """The arguments, with every -C gathered in `config`, and with `request` for a command that takes goals."""
    ours, for_bazel = _split_off_bazels(sys.argv[1:] if argv is None else list(argv))
    arguments, extra = parser.parse_known_args(ours)
    arguments.for_bazel = for_bazel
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
        arguments.request = _request(parser, arguments.words)
    if "prefix" in arguments and takes_goal:
        needs_prefix = bool(arguments.request and arguments.request.takes_prefix)
        if needs_prefix != (arguments.prefix is not None):
            parser.error("libtensorflow needs --prefix DIR, and nothing else takes it")
    return arguments


def _split_off_bazels(words: list[str]) -> tuple[list[str], list[str]]:
    """Our words, and those that `tfbackend bazel` passes on unread: all that follow its own -C settings."""
    command = _after_settings(words, 0)
    if words[command : command + 1] != ["bazel"] or words[command + 1 :] in (["-h"], ["--help"]):
        return words, []
    start = _after_settings(words, command + 1)
    rest = words[start:]
    return words[:start], rest[1:] if rest[:1] == ["--"] else rest


def _after_settings(words: list[str], place: int) -> int:
    while place < len(words) and words[place].startswith(_SETTING_FLAGS):
        place += 2 if words[place] in _SETTING_FLAGS else 1
    return place


def _request(parser: ArgumentParser, words: Sequence[str]) -> Request | None:
    try:
        return Request.parse(words) if words else None
    except ValueError as error:
        parser.error(str(error))


def _is_option(word: str) -> bool:
    return word.startswith("-") and not word.startswith("-//")  # That is how Bazel leaves a target out.


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("should be KEY=VALUE, as in -C opt=true")
    return key, value
