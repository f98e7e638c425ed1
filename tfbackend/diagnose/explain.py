"""Names the cause of a failure from a log of any size, using the phrases in `signatures.toml`."""

from __future__ import annotations

import functools
import io
import re
import shlex
import string
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from tfbackend.about import PACKAGE
from tfbackend.errors import BackendError
from tfbackend.settings.pyproject import parse_toml
from tfbackend.state.records import ATTEMPT

_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 14
_WIDEST = 400
_KEPT_START = 80
_MOST_LINES = 4
_ERROR_CONTEXT = 8
_PACKED = {".gz": "gunzip -c", ".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat", ".zip": "unzip -p"}
_ESCAPES = re.compile(r"(?:\x1b|\u241b|\^\[|\\x1b|\\033|\\u001b)\[[0-9;?]*[A-Za-z]|\[[0-9;]{1,12}m|\x00")
_QUOTES = re.compile('[\u2018\u2019\u201c\u201d`"]')
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_lowercase else 32 for code in range(256))
_SEVERITY = re.compile(r"\b(?:(warning|note|debug|info)(?: [a-z#]*\d+[-a-z]*)? ?:|(?:error|fatal)\b)", re.IGNORECASE)
_ERROR = re.compile(
    r"^.{0,80}?\b(?:ERROR|FATAL)(?::|\])(?! Build did NOT complete).*|^.*\b(?:fatal )?error: .*", re.MULTILINE
)
_NOT_CONTEXT = re.compile(
    r"\[[\d,]+ / [\d,]+\]|\b(INFO|WARNING|DEBUG|FAILED):|^Target .* failed|^Use --|^(Load|Analyz)ing:"
)


class Cause(NamedTuple):
    kind: str
    summary: str
    evidence: str
    fix: str
    passing: bool  # Trying again may be enough.


class Explanation(NamedTuple):
    causes: list[Cause]  # Likeliest first.
    first_error: str
    tail: str  # The last lines, indented.

    def __str__(self) -> str:
        if not self.causes:
            unknown = f"The cause is not one that tfbackend knows. The first error was:\n{_indented(self.first_error)}"
            return unknown if self.first_error else "The log shows no error."
        likeliest, *others = self.causes
        lines = [
            f"Cause ({likeliest.kind}): {likeliest.summary}",
            _indented(likeliest.evidence),
            f"Fix: {likeliest.fix}",
        ]
        return "\n".join(lines + [f"Also seen ({cause.kind}): {cause.summary} {cause.fix}" for cause in others[:2]])


class _Phrase(NamedTuple):
    words: frozenset[bytes]  # A block of the log that lacks one of these need not be searched.
    pattern: re.Pattern[str]


class Signature(NamedTuple):
    kind: str
    summary: str
    fix: str
    phrases: list[_Phrase]
    beside: list[_Phrase]
    strength: int = 2
    passing: bool = False
    advisory: bool = False


@functools.cache
def signatures() -> list[Signature]:
    def compiled(entry: dict[str, Any]) -> Signature:
        entry.update({key: list(map(_phrase, entry.get(key, []))) for key in ("phrases", "beside")})
        return Signature(**entry)

    return list(map(compiled, parse_toml((PACKAGE / "diagnose/signatures.toml").read_text("utf-8"))["signature"]))


def explain_file(path: Path) -> Explanation:
    if path.suffix.lower() in _PACKED:
        unpack = f"{_PACKED[path.suffix.lower()]} {shlex.quote(str(path))}"
        raise BackendError(f"{path} is compressed.", f"Run `{unpack} | tfbackend explain -`.")
    with path.open(encoding="utf-8", errors="replace") as log:
        return explain(log)


def explain_text(text: str) -> Explanation:
    return explain(io.StringIO(text))


def explain(log: IO[str]) -> Explanation:
    reading = _Reading()
    for block in _blocks(log):
        _, marker, latest = block.rpartition(f"\n{ATTEMPT}")
        if marker:
            reading, latest = _Reading(), latest.partition("\n")[2]
        reading.add(latest)
    return reading.conclusion()


class _Reading:
    def __init__(self) -> None:
        self.evidence: dict[int, list[str]] = {}  # By the signature's place in the file.
        self.support: dict[int, list[str]] = {}
        self.first_error = self.tail = ""

    def add(self, block: str) -> None:
        continues = block.startswith("\n")
        tail = self.tail + block[1:] if continues else block
        self.tail = tail[-10 * _WIDEST :]
        # Dotted capital I is the one letter whose lower case is longer, and positions must agree.
        plain = _QUOTES.sub("'", block.replace("\u0130", "I").lower())
        vocabulary = set(plain.encode("ascii", "replace").translate(_ONLY_LETTERS).split())

        def lines(phrases: list[_Phrase]) -> Iterator[str]:
            for phrase in phrases:
                if phrase.words <= vocabulary:
                    yield from (_line_around(block, found) for found in phrase.pattern.finditer(plain))

        for place, signature in enumerate(signatures()):
            blamed = (line for line in lines(signature.phrases) if signature.advisory or not _is_harmless(line))
            _keep(self.evidence, place, blamed)
            _keep(self.support, place, lines(signature.beside))
        if not self.first_error and not vocabulary.isdisjoint((b"error", b"fatal")):
            self.first_error = _first_error(block)

    def conclusion(self) -> Explanation:
        known = signatures()
        places = [place for place in self.evidence if self._counts(place, known[place])]
        strongest = max((known[place].strength for place in places), default=0)
        causes: dict[str, Cause] = {}
        for place in sorted(places, key=lambda place: (-known[place].strength, place)):
            signature = known[place]
            if signature.strength > 1 or strongest == 1:
                evidence = "\n".join(dict.fromkeys(self.support.get(place, [])[:2] + self.evidence[place]))
                cause = Cause(signature.kind, signature.summary, evidence, signature.fix, signature.passing)
                causes.setdefault(signature.kind, cause)
        return Explanation(list(causes.values()), self.first_error, _indented("\n".join(self.tail.splitlines()[-8:])))

    def _counts(self, place: int, signature: Signature) -> bool:
        if signature.beside and place not in self.support:
            return False
        return not (signature.advisory and self.first_error)


def _phrase(text: str) -> _Phrase:
    """Compile a phrase in lower case, where `*` is any text within the line and a space is any run of spaces."""
    words = re.findall(r"(?<![a-z*])[a-z]+(?![a-z*])", text)
    body = ".{0,600}?".join(re.escape(part).replace(r"\ ", r"[ \t]+") for part in text.split("*"))
    return _Phrase(frozenset(word.encode() for word in words), re.compile(body))


def _blocks(log: IO[str]) -> Iterator[str]:
    while block := log.read(_BLOCK):
        block += log.readline(_BLOCK)
        yield "\n" + "\n".join(map(_folded, _ESCAPES.sub("", block).split("\n")))


def _folded(line: str) -> str:
    """A very long line as several, so that no search grows with its length. They overlap, to cut no phrase in two."""
    if len(line) <= _LONGEST_LINE:
        return line
    starts = range(_LONGEST_LINE - 2 * _WIDEST, len(line), _LONGEST_LINE - 2 * _WIDEST)
    rest = (f"{line[:_KEPT_START]} ... {line[start : start + _LONGEST_LINE]}" for start in starts)
    return "\n".join([line[:_LONGEST_LINE], *rest])


def _line_around(block: str, found: re.Match[str]) -> str:
    """The line that holds a match. Of a long one, its start and the part around the match."""
    start = block.rfind("\n", 0, found.start()) + 1
    near = found.start() - _WIDEST // 2
    if near - start > _KEPT_START:
        line = f"{block[start : start + _KEPT_START]} ... {block[near : near + 2 * _WIDEST]}"
    else:
        line = block[start : start + 2 * _WIDEST]
    return line.partition("\n")[0][: 2 * _WIDEST].strip()


def _keep(store: dict[int, list[str]], place: int, lines: Iterator[str]) -> None:
    """Add lines to those stored for a signature, reading no more of them than there is room for."""
    kept = store.get(place, [])
    while len(kept) < _MOST_LINES and (line := next(lines, None)) is not None:
        if line not in kept:
            kept.append(line)
            store[place] = kept


def _is_harmless(line: str) -> bool:
    """Whether the first severity that a line names is less than an error."""
    severity = _SEVERITY.search(line)
    return bool(severity and severity[1])


def _first_error(block: str) -> str:
    for found in _ERROR.finditer(block):
        if not _is_harmless(found[0]):
            following = block[found.end() : found.end() + 50 * _WIDEST].splitlines()[1:]
            context = [line for line in following if line.strip() and not _NOT_CONTEXT.search(line)]
            # A compiler may print pages of warnings between Bazel's line and its own error.
            start = next((number for number, line in enumerate(context) if re.search(r"(?<!-W)[Ee]rror\b", line)), 0)
            if start < _ERROR_CONTEXT:
                start = 0
            kept = context[start : start + _ERROR_CONTEXT]
            return "\n".join(line[:_WIDEST].rstrip() for line in (found[0], *kept))
    return ""


def _indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
