"""A log of any size as blocks of plain lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO

WIDEST = 400  # Of a line that is shown.
_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 14
_KEPT_START = 80
_ESCAPES = re.compile(r"(?:\x1b|\u241b|\^\[|\\x1b|\\033|\\u001b)\[[0-9;?]*[A-Za-z]|\[[0-9;]{1,12}m|\x00")
# Not `INFO:root:`, which a wrapper's logger puts before every line.
_SEVERITY = re.compile(
    r"\b(?:(warning|note|debug|info)(?: [a-z#]*\d+[-a-z]*)? ?:(?![\w.]+:)|(?:error|fatal)\b)", re.IGNORECASE
)
# Bazel's list of options, a line of source that a compiler quotes, and TensorFlow's own warnings.
_NO_COMPLAINT = re.compile(r"' options: |(?:^| )\d+ \| |[\d.]: [IW] \S+:\d+\]|^[IW]\d{4} ")


def blocks(log: IO[str]) -> Iterator[str]:
    """Whole lines without colour. Each block starts with a line end."""
    while block := log.read(_BLOCK):
        block += log.readline(_BLOCK)
        plain = _ESCAPES.sub("", block).replace("\N{NO-BREAK SPACE}", " ")  # As a web page gives a log.
        yield "\n" + "\n".join(map(_folded, plain.split("\n")))


def _folded(line: str) -> str:
    """A very long line as several, so that no search grows with its length. They overlap, to cut no phrase in two."""
    if len(line) <= _LONGEST_LINE:
        return line
    starts = range(_LONGEST_LINE - 2 * WIDEST, len(line), _LONGEST_LINE - 2 * WIDEST)
    rest = (f"{line[:_KEPT_START]} ... {line[start : start + _LONGEST_LINE]}" for start in starts)
    return "\n".join([line[:_LONGEST_LINE], *rest])


def line_around(block: str, position: int) -> str:
    """The line that holds a position. Of a long one, its start and the part around the position."""
    start = block.rfind("\n", 0, position) + 1
    near = position - WIDEST // 2
    if near - start > _KEPT_START:
        line = f"{block[start : start + _KEPT_START]} ... {block[near : near + 2 * WIDEST]}"
    else:
        line = block[start : start + 2 * WIDEST]
    return line.partition("\n")[0][: 2 * WIDEST].strip()


def is_harmless(line: str) -> bool:
    """Whether a line is no complaint, or the first severity that it names is less than an error."""
    severity = _SEVERITY.search(line)
    return bool(severity and severity[1]) or bool(_NO_COMPLAINT.search(line))


def indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
