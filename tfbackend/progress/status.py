"""Turns Bazel's console output into the status line and a few notices. Its build events carry no progress."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from tfbackend import console
from tfbackend.building.listeners import Listener

_TIMESTAMP = re.compile(r"^\([\d:]+\) ")  # As --show_timestamps prints it.
_ACTIONS = re.compile(r"\[([\d,]{1,12}) / ([\d,]{1,12})\]")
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
        self._notices = dict(_NOTICES)  # Each is given once.

    def on_phase(self, phase: str) -> None:
        self._phase, self._actions = phase, ""

    def on_line(self, line: str) -> None:
        line = _TIMESTAMP.sub("", line)
        if actions := _ACTIONS.match(line):
            self._phase, self._actions = "building", f"{actions[1]} of {actions[2]} actions"
        elif not self._actions:
            self._phase = next((phase for start, phase in _PHASES.items() if line.startswith(start)), self._phase)
        for start in [start for start in self._notices if line.startswith(start)]:
            console.announce(self._notices.pop(start))

    def status(self) -> list[str]:
        elapsed = console.duration(self._clock() - self._started)
        return [phrase for phrase in (self._phase, self._actions, elapsed) if phrase]
