"""Turns Bazel's console output into the status line and a few notices. Its build events carry no progress."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from tfbackend import console
from tfbackend.building.listeners import Listener
from tfbackend.plan.model import Plan
from tfbackend.progress.history import resumed_build
from tfbackend.state.records import Done, RecordFields, describe_done

_TIMESTAMP = re.compile(r"^\([\d:]+\) ")  # As --show_timestamps prints it.
_ACTIONS = re.compile(r"\[(\d[\d,]{0,11}) / (\d[\d,]{0,11})\]")
_PHASES = {"Starting local Bazel": "starting Bazel", "Loading:": "loading", "Analyzing:": "downloading and analysing"}
_NOTICES = {
    "Another command": "Waiting for a Bazel command that is running in this checkout.",
    "WARNING: Remote Cache": "warning: The remote cache is failing, and the build goes on without it. See the log.",
    "WARNING: Reading from Remote Cache": "warning: The remote cache cannot be read. See the log.",
    "WARNING: Writing to Remote Cache": "warning: The remote cache cannot be written. See the log.",
}


class StatusLine(Listener):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._phase = "preparing"
        self._actions = ""
        self._done: Done | None = None
        self._done_before_stop: Done | None = None
        self._notices = dict(_NOTICES)  # Each is given once.

    def on_session_start(self, plan: Plan, record: RecordFields) -> None:
        if (last := resumed_build(plan, record)) and "done" in last:
            self._done = last["done"]
            self._done_before_stop = self._done if self._done["unit"] == "actions" else None
            console.announce(f"Resuming. Done and kept: {describe_done(self._done)}.")

    def on_phase(self, phase: str) -> None:
        self._phase, self._actions = phase, ""

    def on_line(self, line: str) -> None:
        line = _TIMESTAMP.sub("", line)
        if actions := _ACTIONS.match(line):
            self._count(*(int(number.replace(",", "")) for number in actions.groups()))
        elif not self._actions:
            self._phase = next((phase for start, phase in _PHASES.items() if line.startswith(start)), self._phase)
        for start in [start for start in self._notices if line.startswith(start)]:
            console.announce(self._notices.pop(start))

    def _count(self, finished: int, total: int) -> None:
        self._done = Done(count=finished, total=total, unit="actions", share=None)
        if earlier := self._done_before_stop:
            left = earlier["total"] - earlier["count"]
            if abs(total - left) <= 2 + left // 10:  # A server that has stayed up counts only what was left.
                self._done = {**earlier, "count": max(earlier["count"], earlier["total"] - (total - finished))}
            elif finished < earlier["count"]:  # A new one first counts again what was finished.
                self._done = earlier
        self._phase, self._actions = "building", describe_done(self._done)

    def done(self) -> Done | None:
        return self._done

    def status(self) -> list[str]:
        elapsed = console.duration(self._clock() - self._started)
        return [phrase for phrase in (self._phase, self._actions, elapsed) if phrase]
