"""What an output base has finished, from the lines that `bazel dump --action_cache` prints."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, field

_HEADING = re.compile(r"\d+, (.+):")


@dataclass
class Finished:
    key: str | None = None  # Newer Bazels do not print it.
    headers: list[str] = field(default_factory=list)  # Those that the compiler really read.


class ActionCache:
    def __init__(self) -> None:
        self.by_output: dict[str, Finished] = {}
        self._current = Finished()

    def feed(self, line: str) -> None:
        text = line.strip()
        if not line.startswith(" "):
            self._current = Finished()
            if heading := _HEADING.fullmatch(text):
                self.by_output[heading[1]] = self._current
        elif text.startswith("actionKey = "):
            self._current.key = text.removeprefix("actionKey = ")
        elif " =" not in text:
            self._current.headers.append(sys.intern(text))  # Thousands of compiles read the same ones.
