"""How long a build has left, from the compiles that it has to run and what each took on this machine before.

Bazel's own count is no guide: its total grows, and its cheap actions come first. Nor is the pace so far, since one
compile takes a thousand times as long as another. So a build with no earlier one to go by gets no estimate.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tfbackend.building.listeners import Build, Listener
from tfbackend.console import duration
from tfbackend.files import short_hash, write_if_changed
from tfbackend.progress.analysis import is_for_tool
from tfbackend.progress.cost import objects_to_make
from tfbackend.progress.history import History
from tfbackend.state.layout import State
from tfbackend.systems import this_machine

FORMAT = 1
_SECONDS_BETWEEN_POLLS = 5
_SHARE_THAT_MUST_BE_KNOWN = 0.8
_SHARE_BEFORE_ESTIMATING = 0.05
_MOST_KEPT = 60_000


class Forecast:
    def __init__(
        self, state: State, targets: Sequence[str], outputs: Sequence[Path], clock: Callable[[], float] = time.time
    ) -> None:
        """`outputs` are the object files that the build, which starts now, is to make."""
        self._path = state.generated / f"times-{FORMAT}-{short_hash(this_machine())}.json"
        self._afterwards = f"after {' '.join(targets)}"  # Names the links and the packing that follow the compiles.
        self._clock = clock
        self._started = clock()
        self._last_poll = self._started
        self._waiting = set(outputs)
        self._made: dict[Path, float] = {}  # When each appeared.
        self._earlier: dict[str, float] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # Damage costs only the estimate.
            self._earlier = {name: float(seconds) for name, seconds in json.loads(self._path.read_bytes()).items()}
        known = [self._earlier[_name(output)] for output in outputs if _name(output) in self._earlier]
        can_tell = self._afterwards in self._earlier and len(known) >= _SHARE_THAT_MUST_BE_KNOWN * len(outputs)
        average = sum(known) / len(known) if known else 0
        self._shares = {output: self._earlier.get(_name(output), average) for output in outputs} if can_tell else {}

    def describe(self) -> list[str]:
        if self._clock() - self._last_poll >= _SECONDS_BETWEEN_POLLS:
            self._poll_outputs()
        parts = [f"{len(self._made):,} of {len(self._made) + len(self._waiting):,} compiles"]
        if minutes := round((self._seconds_left() or 0) / 60):
            parts.append(f"about {duration(minutes * 60).removesuffix(' 00 s')} left")
        return parts

    def save_times(self, *, finished: bool) -> None:
        """Store each compile's share of the time: from the end of the one before it to its own."""
        self._poll_outputs()
        shares, before = {}, self._started
        for output, moment in sorted(self._made.items(), key=lambda made: made[1]):
            shares[_name(output)], before = round(moment - before, 3), moment
        if finished and shares:
            shares[self._afterwards] = round(self._clock() - before, 3)
        kept = [*(item for item in self._earlier.items() if item[0] not in shares), *shares.items()]
        write_if_changed(self._path, json.dumps(dict(kept[-_MOST_KEPT:])))

    def _poll_outputs(self) -> None:
        self._last_poll = self._clock()
        for output in list(self._waiting):
            with contextlib.suppress(OSError):
                status = os.stat(output)
                if status.st_size and status.st_mtime >= self._started:
                    self._made[output] = status.st_mtime
                    self._waiting.discard(output)

    def _seconds_left(self) -> float | None:
        done = sum(self._shares.get(output, 0) for output in list(self._made))
        to_do = sum(self._shares.get(output, 0) for output in list(self._waiting))
        if not to_do or not done or done < _SHARE_BEFORE_ESTIMATING * (done + to_do):
            return None
        pace = (self._clock() - self._started) / done  # Other flags, `jobs` or load make it differ from last time.
        return (to_do + self._earlier[self._afterwards]) * pace


class Forecaster(Listener):
    """Counts the compiles before a build that may take hours, and then adds its forecast to the status line."""

    def __init__(self) -> None:
        self._forecast: Forecast | None = None

    def on_build_start(self, build: Build) -> None:
        facts, history = build.plan.facts, History(build.plan)
        can_count = facts.tree.features.full_size and facts.bazel.describes_actions_in_json
        # The build's own analysis comes first, so that its downloads are in the log. The build then reuses it.
        if not can_count or not history.expects_long_build(build.targets, build.commit) or not build.analyse():
            return
        if outputs := objects_to_make(build, history):
            self._forecast = Forecast(facts.state, build.targets, outputs)

    def on_build_end(self, *, succeeded: bool) -> None:
        forecast, self._forecast = self._forecast, None
        if forecast:
            forecast.save_times(finished=succeeded)

    def status(self) -> list[str]:
        forecast = self._forecast
        return ["building", *forecast.describe()] if forecast else []


def _name(output: Path) -> str:
    """What a compile is known by in any checkout and with any settings."""
    below = output.as_posix().rpartition("/bazel-out/")[2].partition("/bin/")[2]
    return f"tool {below}" if is_for_tool(output.as_posix()) else below
