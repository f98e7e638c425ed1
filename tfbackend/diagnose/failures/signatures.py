"""Loads the signatures of known failures, and matches them against a log. `signatures/README.md` gives their form."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Union

from tfbackend.about import PACKAGE
from tfbackend.diagnose.failures.log import is_harmless, line_around
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.settings.pyproject import parse_toml

SettingValue = Union[bool, int, str, list[str]]
WEAK = 1  # The strength of a signature that counts only when no stronger one matches.

# Among signatures of equal strength, the earlier is the likelier.
_FILES = ("machine", "bazel", "gpu", "python", "systems", "compiler", "linker", "download", "guesses")
_MOST_LINES = 4
_QUOTES = re.compile('[\u2018\u2019\u201c\u201d`"]')
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_lowercase else 32 for code in range(256))


class _Phrase(NamedTuple):
    words: frozenset[bytes]  # A block of the log that lacks one of these need not be searched.
    pattern: re.Pattern[str]


class Cure(NamedTuple):
    say: str
    set: Mapping[str, SettingValue] = {}
    needs: Mapping[str, SettingValue] = {}
    unless: Mapping[str, SettingValue] = {}


class Signature(NamedTuple):
    kind: str
    summary: str
    fix: str
    example: str
    phrases: list[_Phrase]
    beside: list[_Phrase]
    cures: list[Cure]
    where: Mapping[str, str] = {}
    capture: str = ""
    strength: Literal[1, 2, 3] = 2
    guess: bool = False
    defect: bool = False
    transient: bool = False
    advisory: bool = False

    def fits(self, failure: Failure) -> bool:
        return all(re.fullmatch(pattern, getattr(failure, field)) for field, pattern in self.where.items())


@functools.cache
def signatures() -> list[Signature]:
    texts = ((PACKAGE / f"diagnose/failures/signatures/{name}.toml").read_text("utf-8") for name in _FILES)
    return [_signature(**table) for text in texts for table in parse_toml(text)["signature"]]


def _signature(phrases: Sequence[str] = (), beside: Sequence[str] = (), **table: Any) -> Signature:
    cures = [Cure(**cure) for cure in table.pop("cures", [])]
    return Signature(phrases=list(map(_phrase, phrases)), beside=list(map(_phrase, beside)), cures=cures, **table)


def _phrase(text: str) -> _Phrase:
    """Compile a phrase in lower case, where `*` is any text within the line and a space is any run of spaces."""
    words = re.findall(r"(?<![a-z*])[a-z]+(?![a-z*])", text)
    body = ".{0,600}?".join(re.escape(part).replace(r"\ ", r"[ \t]+") for part in text.split("*"))
    return _Phrase(words=frozenset(word.encode() for word in words), pattern=re.compile(body))


class Match:
    """The first few lines of a log that hold one signature's `phrases`, and those that hold its `beside`."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.lines: list[str] = []
        self.lines_beside: list[str] = []

    @property
    def evidence(self) -> str:
        return "\n".join(dict.fromkeys(self.lines_beside[:2] + self.lines))


class Matcher:
    """Searches a log for every signature, one block at a time."""

    def __init__(self) -> None:
        self._matches = [Match(signature) for signature in signatures()]

    def add(self, block: str) -> None:
        # Dotted capital I is the one letter whose lower case is longer, and positions must agree.
        plain = _QUOTES.sub("'", block.replace("\u0130", "I").lower())
        vocabulary = set(plain.encode("ascii", "replace").translate(_ONLY_LETTERS).split())

        def lines_with(phrases: list[_Phrase]) -> Iterator[str]:
            for phrase in phrases:
                if phrase.words <= vocabulary:
                    yield from (line_around(block, found.start()) for found in phrase.pattern.finditer(plain))

        for match in self._matches:
            signature = match.signature
            errors = (line for line in lines_with(signature.phrases) if signature.advisory or not is_harmless(line))
            _fill(match.lines, errors)
            _fill(match.lines_beside, lines_with(signature.beside))

    def matches(self, failure: Failure) -> list[Match]:
        """The signatures that match the log and its first failure, likeliest first."""
        seen = [each for each in self._matches if each.lines and (each.lines_beside or not each.signature.beside)]
        fitting = [each for each in seen if each.signature.fits(failure)]
        return sorted(fitting, key=lambda each: -each.signature.strength)


def _fill(kept: list[str], lines: Iterator[str]) -> None:
    """Add distinct lines until the list is full. `lines` is lazy, so the search stops there too."""
    while len(kept) < _MOST_LINES and (line := next(lines, None)) is not None:
        if line not in kept:
            kept.append(line)
