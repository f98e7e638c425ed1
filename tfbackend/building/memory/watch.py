"""Watches what a build's actions hold, and pauses, resumes or restarts them as the policy decides."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

import psutil

from tfbackend import process
from tfbackend.bazel.actions import ActionFinder, RunningAction
from tfbackend.bazel.server import running_server
from tfbackend.building.configure import output_bases
from tfbackend.building.memory import policy
from tfbackend.host import hardware
from tfbackend.plan.model import MemoryWatch, Plan

SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_FIND_SERVER = 120
_SECONDS_UNTIL_STALLED = 30
_LEFT_FREE = 200  # MB, for Bazel's server to grow into and for the files that are being read.


class WatchFailed(Exception):
    """Memory is no longer watched, so Bazel must not go on with a job on each core."""


def watch_flags(plan: Plan) -> list[str]:
    flags = []
    if plan.facts.bazel.retries_crashed_actions:  # So that it runs a compile again after we have ended it.
        flags.append(f"--experimental_local_retries_on_crash={policy.MOST_RESTARTS}")
    if plan.most_jobs > plan.jobs:  # A failure of the watch is acted on at Bazel's next line.
        flags.append("--show_progress")
    return flags


@contextlib.contextmanager
def watching_memory(plan: Plan, wanted: MemoryWatch | None) -> Iterator[Callable[[], None]]:
    """Keep the actions within their budget during the block. It yields a check that raises if watching has failed."""
    if wanted is None:
        yield lambda: None
        return
    finished = threading.Event()
    failures: list[Exception] = []

    def watch() -> None:
        try:
            with process.pausing() as pause_only:
                throttle = _Throttle(plan, wanted.budget, pause_only)
                while not finished.wait(SECONDS_BETWEEN_LOOKS):
                    throttle.look()
        except Exception as error:
            failures.append(error)

    def check() -> None:
        if failures:
            raise WatchFailed(repr(failures[0]))

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield check
    finally:
        finished.set()
        thread.join()


class _Throttle:
    def __init__(self, plan: Plan, budget: int, pause_only: Callable[[list[psutil.Process]], None]) -> None:
        self._plan = plan
        self._budget = budget
        self._pause_only = pause_only
        self._finder = ActionFinder()
        self._limits = hardware.memory_limits()
        self._server_last_seen = time.monotonic()
        # Oldest first. A compile goes by its output, so that it keeps its place when it is restarted.
        self._known: dict[object, policy.Action] = {}
        self._last_work: dict[object, tuple[float, float]] = {}  # Each one's CPU time, and when that last grew.

    def look(self) -> None:
        found: dict[object, RunningAction] = {each.restart_key or each: each for each in self._running_actions()}
        self._known = {key: action for key, action in self._known.items() if key in found or action.restarts}
        for key, each in found.items():
            is_restartable = self._plan.facts.bazel.retries_crashed_actions and each.restart_key is not None
            self._known.setdefault(key, policy.Action(is_restartable)).held = each.megabytes()
        keys = [key for key in self._known if key in found]
        actions = [self._known[key] for key in keys]

        unused_budget = self._budget - sum(action.held for action in actions)
        decision = policy.decide(actions, min(unused_budget, hardware.free_memory(self._limits) - _LEFT_FREE))

        waiting = keys[decision.running :]
        self._pause_only([member for key in waiting for member in found[key].processes])
        self._note_stalls({key: found[key] for key in keys[: decision.running]})
        for key in waiting:
            if self._known[key] is decision.to_restart:
                found[key].restart()
                self._known[key].note_restart()

    def _note_stalls(self, running: dict[object, RunningAction]) -> None:
        now, before = time.monotonic(), self._last_work
        self._last_work = {}
        for key, action in running.items():
            used = action.cpu_seconds()
            self._last_work[key] = before[key] if key in before and before[key][0] == used else (used, now)
            self._known[key].is_stalled = now - self._last_work[key][1] > _SECONDS_UNTIL_STALLED

    def _running_actions(self) -> list[RunningAction]:
        """The server is looked up each time, since Bazel replaces one whose startup options have changed."""
        if server := next(filter(None, map(running_server, output_bases(self._plan))), None):
            self._server_last_seen = time.monotonic()
            return self._finder.running(server)
        if time.monotonic() - self._server_last_seen > _SECONDS_TO_FIND_SERVER:
            raise LookupError("Bazel's server was not found")
        return []
