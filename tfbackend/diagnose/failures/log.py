"""Reads a log of any size in blocks of plain text, and picks lines out of them."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tfbackend.errors import BackendError

MAX_WIDTH = 400  # Of a line that is shown.
_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 14
_KEPT_START = 80
_ESCAPES = re.compile(r"(?:\x1b|\u241b|\^\[|\\x1b|\\033|\\u001b)\[[0-9;?]*[A-Za-z]|\[[0-9;]{1,12}m|\x00")
# Not `INFO:root:`, which a wrapper's logger puts before every line.
_SEVERITY = re.compile(
    r"\b(?:(warning|note|debug|info)(?: [a-z#]*\d+[-a-z]*)? ?:(?![\w.]+:)|(?:error|fatal)\b)", re.IGNORECASE
)
# Bazel's list of options, a line of source that a compiler quotes, and TensorFlow's own warnings.
_NOT_AN_ERROR = re.compile(r"' options: |(?:^| )\d+ \| |[\d.]: [IW] \S+:\d+\]|^[IW]\d{4} ")
# The magic number of each compressed format, by the command that unpacks it.
_COMPRESSED = {
    "gunzip -c": rb"\x1f[\x8b\x9d]",
    "bzcat": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xzcat": rb"\xfd7zXZ\x00",
    "zstdcat": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame.
    "unzip -p": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
}


def as_text(stream: io.BufferedIOBase, path: Path | None = None) -> IO[str]:
    """Decode the log at `path`, or on standard input. Refuse a compressed one, which would seem to hold no error."""
    buffered = io.BufferedReader(stream)  # This second buffer waits until it is full, however slowly a pipe delivers.
    for command, magic in _COMPRESSED.items():
        if re.match(magic, buffered.peek()):
            fix = f"Run `{command} {shlex.quote(str(path or 'FILE'))} | tfbackend explain -`."
            raise BackendError(f"{path or 'Standard input'} is compressed.", fix)
    return io.TextIOWrapper(buffered, encoding="utf-8", errors="replace")


def blocks(log: IO[str]) -> Iterator[str]:
    """Read about a megabyte of whole lines at a time, without colour codes. Each block starts with a line end."""
    while block := log.read(_BLOCK):
        block += log.readline(_BLOCK)
        plain = _ESCAPES.sub("", block).replace("\N{NO-BREAK SPACE}", " ")  # As a web page gives a log.
        yield "\n" + "\n".join(map(_split_long_line, plain.split("\n")))


def _split_long_line(line: str) -> str:
    """Split a very long line, to bound the time of a search. The pieces overlap, so no phrase is cut in two."""
    if len(line) <= _LONGEST_LINE:
        return line
    starts = range(_LONGEST_LINE - 2 * MAX_WIDTH, len(line), _LONGEST_LINE - 2 * MAX_WIDTH)
    rest = (f"{line[:_KEPT_START]} ... {line[start : start + _LONGEST_LINE]}" for start in starts)
    return "\n".join([line[:_LONGEST_LINE], *rest])


def line_around(block: str, position: int) -> str:
    """The line that holds a position. Of a long one, its start and the part around the position."""
    start = block.rfind("\n", 0, position) + 1
    near = position - MAX_WIDTH // 2
    if near - start > _KEPT_START:
        line = f"{block[start : start + _KEPT_START]} ... {block[near : near + 2 * MAX_WIDTH]}"
    else:
        line = block[start : start + 2 * MAX_WIDTH]
    return line.partition("\n")[0][: 2 * MAX_WIDTH].strip()


def is_harmless(line: str) -> bool:
    """Whether a line is a warning, a note or quoted text, and so cannot be why the build failed."""
    severity = _SEVERITY.search(line)
    return bool(severity and severity[1]) or bool(_NOT_AN_ERROR.search(line))


def indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
