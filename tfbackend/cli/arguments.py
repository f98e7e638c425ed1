"""The arguments that several commands take."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from pathlib import Path

from tfbackend.secrets import declare_public
from tfbackend.settings.model import Settings
from tfbackend.settings.sources import load_some
from tfbackend.state.layout import State
from tfbackend.tree.model import workspace_file_in

_NEEDED_ANYWHERE = ("state_dir", "disk_cache", "disk_cache_size", "python", "offline")
_SETTING_FLAGS = ("-C", "--config-setting", "--config-settings")


def add_settings(parser: ArgumentParser, dest: str) -> None:
    parser.add_argument(
        *_SETTING_FLAGS, dest=dest, type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a setting"
    )


def add_json(parser: _ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def command_in(words: list[str]) -> str:
    place = _after_settings(words, 0)
    return words[place] if place < len(words) else ""


def parse(parser: ArgumentParser, words: list[str]) -> Namespace:
    """The arguments, with every -C gathered in `config`, and with `request` for a command that takes goals."""
    ours, passed_on = _split_off_others(words)
    arguments, extra = parser.parse_known_args(ours)
    arguments.passed_on = passed_on
    takes_goal = "words" in arguments
    # Before Python 3.12, argparse cannot match a positional that comes after an option.
    late_words = [word for word in extra if word != "--"]
    if takes_goal and not any(map(_is_option, late_words)):
        arguments.words += late_words
    elif "paths" in arguments and not any(map(_is_option, extra)):
        arguments.paths += extra
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if "paths" in arguments and passed_on and _are_more_paths(passed_on[0], arguments.paths):
        arguments.paths, arguments.passed_on = arguments.paths + passed_on, []
    arguments.config = {}
    for key, value in arguments.settings_before + arguments.settings:
        arguments.config.setdefault(key, []).append(value)
    if takes_goal:
        arguments.request = arguments.parse_goals(parser, arguments)
    return arguments


def _split_off_others(words: list[str]) -> tuple[list[str], list[str]]:
    """Our words, and those that are passed on unread: after `--` for `test`, and after our own -C for `bazel`."""
    if command_in(words) == "test" and "--" in words:
        return words[: words.index("--")], words[words.index("--") + 1 :]
    command = _after_settings(words, 0)
    if command_in(words) != "bazel" or words[command + 1 :] in (["-h"], ["--help"]):
        return words, []
    start = _after_settings(words, command + 1)
    rest = words[start:]
    return words[:start], rest[1:] if rest[:1] == ["--"] else rest


def _are_more_paths(first_after_dashes: str, paths: list[str]) -> bool:
    """Whether `--` is used as Bazel's users know it, before labels, and not before a test's own arguments."""
    is_label = first_after_dashes.removeprefix("-").startswith(("//", "@"))
    return is_label or not (paths or first_after_dashes.startswith("-"))


def _after_settings(words: list[str], place: int) -> int:
    while place < len(words) and words[place].startswith(_SETTING_FLAGS):
        place += 2 if words[place] in _SETTING_FLAGS else 1
    return place


def _is_option(word: str) -> bool:
    return word.startswith("-") and not word.startswith("-//")  # That is how Bazel leaves a target out.


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("should be KEY=VALUE, as in -C opt=true")
    return key, value


def settings_and_state(arguments: Namespace) -> tuple[Settings, State]:
    """The few settings that matter in any folder. Outside a workspace, a pyproject.toml is another project's."""
    here = Path.cwd()
    settings = load_some(_NEEDED_ANYWHERE, here, arguments.config, from_file=bool(workspace_file_in(here)))
    state = State.locate(settings.state_dir)
    declare_public([here, state.root])
    return settings, state
