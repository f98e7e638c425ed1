"""Runs Bazel and the tree's scripts: logged, followed, resumed where that helps, and explained where it does not."""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfbackend import console, process
from tfbackend.bazel.events import Built, read_events
from tfbackend.bazel.installed import Bazel
from tfbackend.bazel.progress import Progress
from tfbackend.diagnose.explain import ATTEMPT, Explanation, explain_file
from tfbackend.errors import BackendError
from tfbackend.pipeline.history import History
from tfbackend.pipeline.records import Record, without_secrets
from tfbackend.pipeline.recovery import Recovery
from tfbackend.pipeline.wheel_feed import wheels_set_aside
from tfbackend.plan.model import Plan

REPORTING = ("--color=no", "--curses=no", "--show_progress_rate_limit=1", "--nobuild_event_json_file_path_conversion")
_NOTICES = {
    "Another command": "Waiting for a Bazel command that is running in this checkout.",
    "WARNING: Remote Cache": "warning: The remote cache is failing, and the build goes on without it. See the log.",
    "WARNING: Reading from Remote Cache": "warning: The remote cache cannot be read. See the log.",
    "WARNING: Writing to Remote Cache": "warning: The remote cache cannot be written. See the log.",
}


def build_command(plan: Plan, bazel: Sequence[str], targets: Sequence[str], flags: Sequence[str] = ()) -> list[str]:
    return [*bazel, *plan.startup, "build", *flags, "--", *targets]


class Runner:
    def __init__(self, plan: Plan, bazel: Bazel, record: Record, progress: Progress, commit: str | None) -> None:
        self.plan = plan
        self.bazel = bazel
        self.record = record
        self.progress = progress
        self._commit = commit
        self._notices = dict(_NOTICES)

    def build(self, targets: Sequence[str], *flags: str) -> Built:
        with History(self.plan).following(targets, self._commit):
            return self.run(targets, *flags)

    def run(self, targets: Sequence[str], *flags: str, startup: Sequence[str] = ()) -> Built:
        """`bazel build`, tried again where that may help."""
        recovery = Recovery(self.plan)
        recovery.check_remote()
        # The events hold the whole environment, so they are not kept with the log.
        with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch, wheels_set_aside(self.plan.facts):
            events = Path(scratch, "events.json")
            reporting = [*REPORTING, f"--build_event_json_file={events}"]
            while code := self._bazel(startup, targets, [*reporting, *flags, *recovery.flags]):
                explanation = explain_file(self.record.log)
                if not recovery.try_again(code, explanation):
                    raise self._failure(f"Bazel failed with exit code {code}.", explanation)
            return read_events(events)

    def script(self, phase: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.progress.begin(phase)
        if code := self._stream(command, cwd, env):
            raise self._failure(f"{phase.capitalize()} failed with exit code {code}.", explain_file(self.record.log))

    def _bazel(self, startup: Sequence[str], targets: Sequence[str], flags: Sequence[str]) -> int:
        plan, code = self.plan, None
        command = build_command(plan, [str(self.bazel.program), *self.bazel.startup, *startup], targets, flags)
        self.progress.begin("starting Bazel")
        try:
            code = self._stream(command, plan.facts.tree.root, plan.environment | self.bazel.environment)
        finally:
            if code not in (0, 1, 2) and plan.output_base:
                from tfbackend.bazel.server import kill_orphaned_actions

                kill_orphaned_actions(plan.output_base)
        return code

    def _stream(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> int:
        with self.record.log.open("a", buffering=1, encoding="utf-8", errors="replace") as log:

            def on_line(line: str) -> None:
                line = without_secrets(line)
                log.write(line)
                self.progress.feed(line)
                if self.plan.facts.settings.verbose:
                    console.relay(line)
                for start in [start for start in self._notices if line.startswith(start)]:
                    console.announce(self._notices.pop(start))

            on_line(f"{ATTEMPT}{shlex.join(command)}\n")
            return process.stream(command, on_line, cwd=cwd, env=env)

    def _failure(self, headline: str, explanation: Explanation) -> BackendError:
        if not explanation.causes and not explanation.first_error:
            return BackendError(f"{headline} Its last lines were:\n{explanation.tail}\nLog: {self.record.log}")
        return BackendError(f"{headline}\n{explanation}\nLog: {self.record.log}")
