"""Bazel's rc syntax, which only looks like the shell's: writing words, reading files and expanding configs."""

from __future__ import annotations

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from tfbackend.errors import BackendError
from tfbackend.files import read_text

# The rc commands whose lines reach `bazel build`, in the order that Bazel applies them.
BUILD_SCOPES = ("always", "common", "build")
MAX_NESTING = 32
MAX_ENTRIES = 50_000

_Entry = TypeVar("_Entry")

_PLAIN = re.compile(r"[\w@%+=:,./*-]+", re.ASCII)
_SPACES = " \t\r"
_TOKEN = re.compile(r"""\\.?|[ \t\r"'#]|[^ \t\r"'\\#]+""")  # An escape, a character with a meaning, or a run of others.
_VALUE_MAY_BE_A_FLAG = re.compile(r"--\w*(opt|_filters|_args|_arg)")
_LONG_FORMS = {"-c": "--compilation_mode", "-j": "--jobs"}


class Line(NamedTuple):
    scope: str  # "build", "build:cuda", "startup" and so on.
    words: tuple[str, ...]


# Stands where a file imports the one that we generate.
GENERATED = Line("<generated>", ())


def quote(word: str) -> str:
    if re.search(r"[\n\r\0]", word):
        raise BackendError(f"{word!r} holds a line break or a NUL, which Bazel cannot read.", "Remove it.")
    if _PLAIN.fullmatch(word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def render(line: Line) -> str:
    return " ".join(map(quote, (line.scope, *line.words)))


def split(line: str) -> list[str]:
    """A line's words. A backslash escapes inside both kinds of quotes, and an open quote runs to the line's end."""
    if not re.search(r"""["'\\]""", line):
        return re.findall(f"[^{_SPACES}]+", line.partition("#")[0])
    words = []
    word = io.StringIO()
    open_quote = ""
    for found in _TOKEN.finditer(line):
        token = found[0]
        if token.startswith("\\"):
            word.write(token[1:])
        elif token == open_quote:
            open_quote = ""
        elif open_quote:
            word.write(token)
        elif token in ('"', "'"):
            open_quote = token
        elif token == "#":
            break
        elif token in _SPACES:
            words.append(word.getvalue())
            word = io.StringIO()
        else:
            word.write(token)
    return [word for word in (*words, word.getvalue()) if word]


def parse(text: str) -> list[Line]:
    rows = (split(row[0]) for row in re.finditer(r"[^\n]+", text.replace("\\\n", "")))
    return _bounded(Line(words[0], tuple(words[1:])) for words in rows if words)


def imported(line: Line, workspace: Path) -> Path | None:
    if line.scope not in ("import", "try-import") or not line.words:
        return None
    return workspace / line.words[0].removeprefix("%workspace%/")


def read(path: Path, workspace: Path, generated: Path) -> list[Line]:
    """A file's lines with its imports in place, except that of `generated`."""

    def walk(file: Path, parents: tuple[str, ...]) -> Iterator[Line]:
        if "\0" in str(file):
            raise BackendError(f"{parents[-1]} imports a file whose name holds a NUL.", "Mend that line.")
        real = os.path.realpath(file)
        if real in parents or len(parents) > MAX_NESTING:
            raise BackendError(
                f"{file} imports itself, or imports nest more than {MAX_NESTING} deep.",
                f"Remove the import from {parents[-1]}.",
            )
        for line in parse(read_text(file)):
            other = imported(line, workspace)
            if other == generated:
                yield GENERATED
                continue
            yield line
            if other is not None:
                yield from walk(other, (*parents, real))

    return _bounded(walk(path, ()))


def flags(words: Sequence[str]) -> Iterator[str]:
    """Words in the single-word spelling: `--copt -O2` becomes `--copt=-O2`."""
    remaining = list(reversed(words))
    while remaining:
        word = remaining.pop()
        word = _LONG_FORMS.get(word, word)
        if remaining and _takes_as_value(word, remaining[-1]):
            word += f"={remaining.pop()}"
        yield word


def _takes_as_value(word: str, following: str) -> bool:
    if not word.startswith("--") or "=" in word:
        return False
    return not following.startswith("-") or bool(_VALUE_MAY_BE_A_FLAG.fullmatch(word))


def configs(lines: Iterable[Line]) -> frozenset[str]:
    scopes = (line.scope.partition(":") for line in lines)
    return frozenset(name for command, _, name in scopes if name and command in BUILD_SCOPES)


def expand(lines: Sequence[Line], system: str = "", config: str = "") -> list[str]:
    """The flags that `bazel build` ends up with, in order; or those of one config."""
    by_scope: dict[str, list[str]] = {}
    for line in lines:
        by_scope.setdefault(line.scope, []).extend(flags(line.words))

    def walk(name: str, parents: tuple[str, ...]) -> Iterator[str]:
        if name in parents or len(parents) > MAX_NESTING:
            raise BackendError(
                f"The config `{name}` includes itself, or configs nest more than {MAX_NESTING} deep.",
                "Mend its definition in the rc files.",
            )
        suffix = f":{name}" if name else ""
        for scope in BUILD_SCOPES:
            for flag in by_scope.get(scope + suffix, []):
                yield flag
                if inner := _config_named_by(flag, system):
                    yield from walk(inner, (*parents, name))

    return _bounded(walk(config, ()))


def values(expanded: Iterable[str], name: str) -> list[str]:
    return [flag.partition("=")[2] for flag in expanded if flag.startswith(f"--{name}=")]


def is_on(expanded: Iterable[str], name: str, *, default: bool) -> bool:
    """The final value of a boolean option, in any of its spellings."""
    on = default
    for flag in expanded:
        given, _, value = flag.partition("=")
        if given == f"--no{name}":
            on = False
        elif given == f"--{name}":
            on = value.lower() not in ("0", "false", "no")
    return on


def variables(expanded: Sequence[str]) -> dict[str, str]:
    """The variables that repository rules see. `--repo_env` beats `--action_env` wherever each stands."""
    pairs = (value.partition("=") for value in values(expanded, "action_env") + values(expanded, "repo_env"))
    return {name: value for name, equals, value in pairs if equals}


def assigned(settings: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that the values of an option such as `--action_env` leave set. A bare name inherits."""
    result = {}
    for name, equals, value in (setting.partition("=") for setting in settings):
        if equals:
            result[name] = value
        elif name in environ:
            result[name] = environ[name]
        else:
            result.pop(name, None)
    return result


def _config_named_by(flag: str, system: str) -> str:
    if flag == "--enable_platform_specific_config":
        return system
    return flag.removeprefix("--config=") if flag.startswith("--config=") else ""


def _bounded(entries: Iterator[_Entry]) -> list[_Entry]:
    result = list(itertools.islice(entries, MAX_ENTRIES + 1))
    if len(result) > MAX_ENTRIES:
        raise BackendError(
            f"The rc files expand to more than {MAX_ENTRIES:,} entries.", "Look for repeated imports or configs."
        )
    return result
