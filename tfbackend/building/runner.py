"""Runs Bazel and the tree's scripts: logged, followed, resumed where that helps, and explained where it does not."""

from __future__ import annotations

import contextlib
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfbackend import console, process
from tfbackend.bazel.events import Built, read_events
from tfbackend.bazel.find import Bazel
from tfbackend.bazel.progress import Progress
from tfbackend.bazel.server import kill_orphaned_actions
from tfbackend.building.cost import objects_to_make
from tfbackend.building.dist_wheels import local_wheels_hidden
from tfbackend.building.forecast import Forecast
from tfbackend.building.history import History
from tfbackend.building.recovery import Recovery
from tfbackend.building.staleness import Staleness
from tfbackend.diagnose.failures.explain import Explanation, explain_file
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.errors import BackendError
from tfbackend.plan.model import Plan
from tfbackend.secrets import without_secrets
from tfbackend.state.cache import Cache
from tfbackend.state.records import ATTEMPT, Record

_FINISHED_IN_ORDER = (0, 1, 2)  # Exit codes with which Bazel has ended every action that it started.
REPORTING = ("--color=no", "--curses=no", "--show_progress_rate_limit=1", "--nobuild_event_json_file_path_conversion")
_NOTICES = {
    "Another command": "Waiting for a Bazel command that is running in this checkout.",
    "WARNING: Remote Cache": "warning: The remote cache is failing, and the build goes on without it. See the log.",
    "WARNING: Reading from Remote Cache": "warning: The remote cache cannot be read. See the log.",
    "WARNING: Writing to Remote Cache": "warning: The remote cache cannot be written. See the log.",
}


def build_command(plan: Plan, bazel: Sequence[str], targets: Sequence[str], flags: Sequence[str] = ()) -> list[str]:
    return [*bazel, *plan.rc.startup, "build", *flags, "--", *targets]


class Runner:
    def __init__(
        self, plan: Plan, bazel: Bazel, record: Record, progress: Progress, cache: Cache, commit: str | None
    ) -> None:
        self.plan = plan
        self.bazel = bazel
        self.record = record
        self.progress = progress
        self._cache = cache
        self._commit = commit
        self._notices = dict(_NOTICES)

    def build(self, targets: Sequence[str], *flags: str) -> Built:
        """Build these targets, as one of the checkout's history of builds."""
        staleness = Staleness(self.plan, self._cache)
        history = History(self.plan)
        with (
            history.following(targets, self._commit),
            staleness.watching(self.progress.did_work),
            self._forecasting(history, targets, flags),
        ):
            return self.run(targets, *flags)

    @contextlib.contextmanager
    def _forecasting(self, history: History, targets: Sequence[str], flags: Sequence[str]) -> Iterator[None]:
        """Count the compiles first, where the build may take hours. It then reuses the analysis."""
        facts = self.plan.facts
        can_count = facts.tree.features.full_size and facts.bazel.describes_actions_in_json
        if not can_count or not history.expects_long_build(targets, self._commit):
            yield
            return
        self.run(targets, *flags, "--nobuild")  # So that downloads are followed and retried as in any build.
        self.progress.begin("counting the compiles")
        outputs = []
        with contextlib.suppress(BackendError):  # The build can do without.
            outputs = objects_to_make(self.plan, self.bazel, history, targets)
        forecast, finished = Forecast(facts.state, targets, outputs), False
        if outputs:
            self.progress.forecast = forecast.describe
        try:
            yield
            finished = True
        finally:
            self.progress.forecast = list
            forecast.remember(finished=finished)

    def run(self, targets: Sequence[str], *flags: str, startup: Sequence[str] = ()) -> Built:
        """Run `bazel build`, and try again where that may help."""
        recovery = Recovery(self.plan)
        recovery.check_remote()
        # The events hold the whole environment, so they are not kept with the log.
        with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch, local_wheels_hidden(self.plan.facts.tree):
            events = Path(scratch, "events.json")
            reporting = [*REPORTING, f"--build_event_json_file={events}"]
            while code := self._bazel(startup, targets, [*reporting, *flags, *recovery.flags], Path(scratch)):
                explanation = self._explain()
                if not recovery.should_retry(code, explanation):
                    raise self._failure(f"Bazel failed with exit code {code}.", explanation)
            return read_events(events)

    def script(self, phase: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.progress.begin(phase)
        if code := self._stream(command, cwd, env):
            raise self._failure(f"{phase.capitalize()} failed with exit code {code}.", self._explain())

    def finish(self, result: object, *more: object) -> None:
        """Record what the build made, and tell the user."""
        self.record.update(result=str(result))
        made = ", ".join(map(str, (result, *more)))
        counts = f"{self.progress.executed:,} actions run, {self.progress.cache_hits:,} cache hits"
        console.announce(f"Built {made} in {console.duration(self.progress.elapsed)}: {counts}.")
        if self.plan.native:
            console.warn("It is built for this CPU, and may stop with an illegal instruction on another.")

    def _bazel(self, startup: Sequence[str], targets: Sequence[str], flags: Sequence[str], scratch: Path) -> int:
        plan = self.plan
        command = build_command(plan, [*self.bazel.command, *startup], targets, flags)
        code = None
        self.progress.begin("starting Bazel")
        try:
            code = self._stream(command, plan.facts.tree.root, plan.environment | self.bazel.environment, scratch)
        finally:
            if code not in _FINISHED_IN_ORDER and plan.output_base:
                kill_orphaned_actions(plan.output_base)
        return code

    def _stream(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], scratch: Path | None = None) -> int:
        with self.record.log.open("a", buffering=1, encoding="utf-8", errors="replace") as log:

            def on_line(line: str) -> None:
                line = without_secrets(line)
                log.write(line)
                self.progress.feed(line)
                if self.plan.facts.settings.verbose:
                    console.relay(line)
                self._announce_once(line)

            on_line(f"{ATTEMPT}{shlex.join(command)}\n")
            return process.stream(command, on_line, cwd=cwd, env=env, scratch=scratch)

    def _announce_once(self, line: str) -> None:
        for start in list(self._notices):
            if line.startswith(start):
                console.announce(self._notices.pop(start))

    def _explain(self) -> Explanation:
        return explain_file(self.record.log, InEffect.of_record(self.record.fields, self.plan.options.flags))

    def _failure(self, headline: str, explanation: Explanation) -> BackendError:
        if not explanation.causes and not explanation.first_error:
            return BackendError(f"{headline} Its last lines were:\n{explanation.tail}\nLog: {self.record.log}")
        return BackendError(f"{headline}\n{explanation}\nLog: {self.record.log}")
