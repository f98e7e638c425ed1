"""Follows Bazel's console output. Its build events carry no progress."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from tfbackend.console import duration

_ACTIONS = re.compile(r"\[([\d,]{1,12}) / ([\d,]{1,12})\]")
_SUMMARY = re.compile(r"INFO: \d+ process(?:es)?: (.*)")
_PHASES = {"Starting local Bazel": "starting Bazel", "Loading:": "loading", "Analyzing:": "downloading and analysing"}


class Progress:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase = "preparing"
        self.done = self.total = self.executed = self.cache_hits = 0
        self._clock = clock
        self._started = clock()
        self.forecast: Callable[[], list[str]] = list  # More to say while actions run.

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def did_work(self) -> bool:
        return bool(self.executed or self.cache_hits)

    def begin(self, phase: str) -> None:
        self.phase, self.done, self.total = phase, 0, 0

    def feed(self, line: str) -> None:
        if actions := _ACTIONS.match(line):
            self.phase = "building"
            self.done, self.total = (int(number.replace(",", "") or 0) for number in actions.groups())
        elif summary := _SUMMARY.match(line):
            for count, runner in re.findall(r"(\d+) ([a-z -]+)", summary[1]):
                if runner in ("disk cache hit", "remote cache hit"):
                    self.cache_hits += int(count)
                elif runner not in ("internal", "action cache hit"):
                    self.executed += int(count)
        elif not self.total:
            self.phase = next((phase for start, phase in _PHASES.items() if line.startswith(start)), self.phase)

    def describe(self, cache_hits: int | None = None) -> str:
        parts = [self.phase]
        if self.total:
            parts.append(f"{self.done:,} of {self.total:,} actions")
            if cache_hits is not None:
                parts.append(f"{cache_hits:,} cache hits")
        parts.append(duration(self.elapsed))
        if self.total:
            parts += self.forecast()
        return ", ".join(parts)
