"""Loads the known failures from `signatures/`, whose README gives their form, and finds them in a log."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfbackend.about import PACKAGE
from tfbackend.diagnose.failures.log import is_harmless, line_around
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.settings.pyproject import parse_toml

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
    set: Mapping[str, Any] = {}
    needs: Sequence[str] = ()
    unless: Sequence[str] = ()


class Signature(NamedTuple):
    kind: str
    summary: str
    fix: str
    phrases: list[_Phrase]
    beside: list[_Phrase]
    cures: list[Cure]
    where: Mapping[str, str] = {}
    capture: str = ""
    strength: int = 2
    guess: bool = False
    defect: bool = False
    transient: bool = False
    advisory: bool = False

    def fits(self, failure: Failure) -> bool:
        return all(re.fullmatch(pattern, getattr(failure, field)) for field, pattern in self.where.items())


@functools.cache
def signatures() -> list[Signature]:
    def compiled(entry: dict[str, Any]) -> Signature:
        entry.update({key: list(map(_phrase, entry.get(key, []))) for key in ("phrases", "beside")})
        return Signature(cures=[Cure(**cure) for cure in entry.pop("cure", [])], **entry)

    texts = ((PACKAGE / f"diagnose/failures/signatures/{name}.toml").read_text("utf-8") for name in _FILES)
    return [compiled(entry) for text in texts for entry in parse_toml(text)["signature"]]


def _phrase(text: str) -> _Phrase:
    """Compile a phrase in lower case, where `*` is any text within the line and a space is any run of spaces."""
    words = re.findall(r"(?<![a-z*])[a-z]+(?![a-z*])", text)
    body = ".{0,600}?".join(re.escape(part).replace(r"\ ", r"[ \t]+") for part in text.split("*"))
    return _Phrase(frozenset(word.encode() for word in words), re.compile(body))


class Sightings:
    """The lines of a log in which each signature's phrases appear."""

    def __init__(self) -> None:
        self._evidence: dict[int, list[str]] = {}  # By the signature's place in the list.
        self._support: dict[int, list[str]] = {}

    def add(self, block: str) -> None:
        # Dotted capital I is the one letter whose lower case is longer, and positions must agree.
        plain = _QUOTES.sub("'", block.replace("\u0130", "I").lower())
        vocabulary = set(plain.encode("ascii", "replace").translate(_ONLY_LETTERS).split())

        def lines(phrases: list[_Phrase]) -> Iterator[str]:
            for phrase in phrases:
                if phrase.words <= vocabulary:
                    yield from (line_around(block, found.start()) for found in phrase.pattern.finditer(plain))

        for place, signature in enumerate(signatures()):
            blamed = (line for line in lines(signature.phrases) if signature.advisory or not is_harmless(line))
            _keep(self._evidence, place, blamed)
            _keep(self._support, place, lines(signature.beside))

    def found(self, failure: Failure) -> list[tuple[Signature, str]]:
        """The signatures that hold, likeliest first, each with its evidence."""
        holding = []
        for place, signature in enumerate(signatures()):
            seen = place in self._evidence and (place in self._support or not signature.beside)
            if seen and signature.fits(failure):
                lines = self._support.get(place, [])[:2] + self._evidence[place]
                holding.append((signature, "\n".join(dict.fromkeys(lines))))
        return sorted(holding, key=lambda found: -found[0].strength)


def _keep(store: dict[int, list[str]], place: int, lines: Iterator[str]) -> None:
    """Add lines to those stored for a signature, reading no more of them than there is room for."""
    kept = store.get(place, [])
    while len(kept) < _MOST_LINES and (line := next(lines, None)) is not None:
        if line not in kept:
            kept.append(line)
            store[place] = kept
