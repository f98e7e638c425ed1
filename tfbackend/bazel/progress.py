"""Follows Bazel's console output. Its build events carry no progress."""

from __future__ import annotations

import collections
import re
import time
from collections.abc import Callable

from tfbackend.console import duration

_ACTIONS = re.compile(r"\[([\d,]{1,12}) / ([\d,]{1,12})\]")
_SUMMARY = re.compile(r"INFO: \d+ process(?:es)?: (.*)")
_PHASES = {"Starting local Bazel": "starting Bazel", "Loading:": "loading", "Analyzing:": "downloading and analysing"}
# Cached and trivial actions come first and fly by, so only the recent pace says anything about the rest.
_WINDOW_SECONDS = 600
_SECONDS_BEFORE_ESTIMATING = 60


class Progress:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase = "preparing"
        self.done = self.total = self.executed = self.cache_hits = 0
        self._clock = clock
        self._started = clock()
        self._samples: collections.deque[tuple[float, int]] = collections.deque()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def did_work(self) -> bool:
        return bool(self.executed or self.cache_hits)

    def begin(self, phase: str) -> None:
        self.phase, self.done, self.total = phase, 0, 0
        self._samples = collections.deque()

    def feed(self, line: str) -> None:
        if actions := _ACTIONS.match(line):
            self.phase = "building"
            self.done, self.total = (int(number.replace(",", "") or 0) for number in actions.groups())
            self._samples.append((self._clock(), self.done))
            while len(self._samples) > 2 and self._clock() - self._samples[1][0] > _WINDOW_SECONDS:
                self._samples.popleft()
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
        if (left := self._seconds_left()) is not None:
            minutes = max(1, round(left / 60))
            parts.append(f"about {duration(minutes * 60).removesuffix(' 00 s')} left at this pace")
        return ", ".join(parts)

    def _seconds_left(self) -> float | None:
        samples = self._samples
        if not samples or self.done >= self.total:
            return None
        then, done_then = samples[0]
        seconds = self._clock() - then
        gained = self.done - done_then
        if seconds < _SECONDS_BEFORE_ESTIMATING or gained <= 0:
            return None
        return (self.total - self.done) * seconds / gained
