"""How optional code follows a build, to show progress or keep history, without being able to fail it."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from tfbackend.bazel.find import Bazel
from tfbackend.files import PRIVATE_FILE, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.secrets import without_secrets
from tfbackend.state.records import Done, RecordFields

_Answer = TypeVar("_Answer")


class Build(NamedTuple):
    """A run of Bazel that is about to start."""

    plan: Plan
    bazel: Bazel
    targets: Sequence[str]
    commit: str | None
    analyse: Callable[[], bool]  # Has Bazel download and analyse now, and says whether that succeeded.


class Listener:
    """Optional code that follows a build. A subclass overrides the methods for the events that it needs."""

    def on_session_start(self, plan: Plan, record: RecordFields) -> None:
        """It is this build's turn, and its record has begun."""

    def on_phase(self, phase: str) -> None:
        """A step begins, such as "repairing the wheel"."""

    def on_line(self, line: str) -> None:
        """Bazel or a script has printed a line."""

    def on_build_start(self, build: Build) -> None:
        pass

    def first_part(self) -> list[str]:
        """Flags with which Bazel is to build a part of the targets first. Only an action that fails stops the build."""
        return []

    def on_build_end(self, *, succeeded: bool) -> None:
        pass

    def on_bazel_command(self, plan: Plan) -> None:
        """`tfbackend bazel` is about to run a command that builds."""

    def status(self) -> list[str]:
        """Phrases for the status line, which replace those of earlier listeners. Another thread asks for them."""
        return []

    def done(self) -> Done | None:
        """How much a stop would keep, which replaces what earlier listeners say. Another thread asks for it too."""
        return None


class Listeners:
    """Calls each listener. One that raises is dropped, and its traceback goes to a file in `log_folder`."""

    def __init__(self, listeners: Sequence[Listener], log_folder: Path) -> None:
        self._listeners = tuple(listeners)
        self._log_folder = log_folder

    def notify(self, call: Callable[[Listener], object]) -> None:
        for listener in self._listeners:
            try:
                call(listener)
            except Exception:
                self._listeners = tuple(other for other in self._listeners if other is not listener)
                with contextlib.suppress(OSError):  # Not in the build's log, where `explain` would take it for a cause.
                    log = self._log_folder / f"{type(listener).__name__}.traceback"
                    write_if_changed(log, without_secrets(traceback.format_exc()), mode=PRIVATE_FILE)

    def status(self) -> str:
        return ", ".join(self._last_answer(lambda listener: listener.status()) or ["building"])

    def first_part(self) -> list[str]:
        return self._last_answer(lambda listener: listener.first_part()) or []

    def progress(self) -> RecordFields:
        """The fields of the build's record that change as it runs."""
        fields: RecordFields = {"progress": self.status()}
        if done := self._last_answer(lambda listener: listener.done()):
            fields["done"] = done
        return fields

    def _last_answer(self, ask: Callable[[Listener], _Answer]) -> _Answer | None:
        answers = []
        self.notify(lambda listener: answers.append(ask(listener)))
        return next(filter(None, reversed(answers)), None)
