"""How much of a build is done and how long it has left, from the profile and the pace so far.

Bazel's own count is no guide: its total grows, and one compile takes a thousand times as long as another. So each
compile is weighed by its folder and its size, and counts as done when its object appears.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable

from tfbackend.building.listeners import Build, Listener
from tfbackend.console import duration
from tfbackend.progress.counting import Count, Counter
from tfbackend.progress.profile import Profile, shipped_profile
from tfbackend.progress.speed import Speed, measure_speed
from tfbackend.state.cache import Cache
from tfbackend.state.records import Done

_SECONDS_BETWEEN_POLLS = 5
_SECONDS_ASLEEP = 120  # A longer gap between two polls means that the machine was suspended.
_TRUST_IN_TRIAL = 0.03  # The pace that the trial predicts counts as much as this share of the work, seen done.
_TOO_QUICK_TO_COMPILE = 20  # Objects that appear this many times faster than the pace came from a cache.
_BAR_WIDTH = 10


class Forecast:
    def __init__(
        self, count: Count, profile: Profile, speed: Speed, *, packs_wheel: bool, clock: Callable[[], float] = time.time
    ) -> None:
        """For a build that starts now."""
        self._clock = clock
        self._started = self._last_poll = clock()
        self._polling = threading.Lock()
        self._waiting = {str(count.execution_root / each.output): profile.seconds_for(each) for each in count.to_run}
        self._compiles = len(count.needed)
        self._all_work = sum(map(profile.seconds_for, count.needed))
        self._seconds_after = profile.seconds_after * speed.slowness * packs_wheel
        # The pace is the one over the other. They start as if some work had been seen to go at the predicted pace.
        self._work_seen = _TRUST_IN_TRIAL * sum(self._waiting.values())
        self._seconds_seen = self._work_seen * speed.pace
        self._seconds_since_work = 0.0  # A long compile spans many polls.
        self._is_restoring = False  # The time left is then unknown: a cache cannot be asked what else it holds.

    def done(self) -> Done:
        compiles_left, work_left = self._left()
        after = self._seconds_after / self._pace
        share = (self._all_work - work_left) / (self._all_work + after)
        return Done(count=self._compiles - compiles_left, total=self._compiles, unit="compiles", share=round(share, 4))

    def seconds_left(self) -> float:
        return self._left()[1] * self._pace + self._seconds_after

    def describe(self) -> list[str]:
        """Phrases for the status line. Once the compiles are over there are none, and Bazel's own count is shown."""
        done = self.done()
        if done["count"] == done["total"]:
            return []
        share = done["share"] or 0
        bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        return [
            f"[{bar}] {int(share * 100)}%",
            f"{done['count']:,} of {done['total']:,} compiles",
            "coming from a cache" if self._is_restoring else f"about {_rounded(self.seconds_left())} left",
        ]

    @property
    def _pace(self) -> float:
        return self._seconds_seen / self._work_seen

    def _left(self) -> tuple[int, float]:
        """The compiles that have yet to finish, and their work."""
        with self._polling:
            if self._clock() - self._last_poll >= _SECONDS_BETWEEN_POLLS:
                self._poll()
            return len(self._waiting), sum(self._waiting.values())

    def look_again(self) -> None:
        with self._polling:
            self._poll()

    def _poll(self) -> None:
        now = self._clock()
        seconds, self._last_poll = now - self._last_poll, now
        work = sum(self._waiting.pop(output) for output in list(self._waiting) if self._is_made(output))
        if seconds >= _SECONDS_ASLEEP:
            return
        self._seconds_since_work += seconds
        self._is_restoring = work * self._pace > self._seconds_since_work * _TOO_QUICK_TO_COMPILE
        if work:
            if not self._is_restoring:
                self._seconds_seen += self._seconds_since_work
                self._work_seen += work
            self._seconds_since_work = 0

    def _is_made(self, output: str) -> bool:
        with contextlib.suppress(OSError):
            status = os.stat(output)
            return status.st_size > 0 and status.st_mtime >= self._started
        return False


def _rounded(seconds: float) -> str:
    """To ten minutes where it is over an hour, so that it neither flickers nor seems exact."""
    step = 600 if seconds > 3600 else 60
    return duration(max(1, round(seconds / step)) * step).removesuffix(" 00 s").removesuffix(" 00 min")


class Forecaster(Listener):
    """Puts the forecast on the status line and in the record, where the compiles have been counted."""

    def __init__(self, counter: Counter, cache: Cache, *, packs_wheel: bool) -> None:
        self._counter, self._cache, self._packs_wheel = counter, cache, packs_wheel
        self._forecast: Forecast | None = None

    def on_build_start(self, build: Build) -> None:
        if count := self._counter.count:
            speed = measure_speed(build.plan, self._cache)
            self._forecast = Forecast(count, shipped_profile(), speed, packs_wheel=self._packs_wheel)

    def on_build_end(self, *, succeeded: bool) -> None:
        if succeeded:
            self._forecast = None
        elif self._forecast:
            self._forecast.look_again()  # The record keeps how far it came.

    def status(self) -> list[str]:
        forecast = self._forecast
        return forecast.describe() if forecast else []

    def done(self) -> Done | None:
        forecast = self._forecast
        return forecast.done() if forecast else None
