"""Runs Bazel and the tree's scripts: logs them, retries where that helps, and explains a failure."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfbackend import console, process
from tfbackend.bazel.events import Built, Outcome, events_file, flags_to_write, read_outcome, read_outputs
from tfbackend.bazel.find import Bazel
from tfbackend.bazel.server import kill_orphaned_actions
from tfbackend.building.configure import local_wheels_hidden
from tfbackend.building.listeners import Build, Listeners
from tfbackend.building.memory.watch import WatchFailed, watch_flags, watching_memory
from tfbackend.building.module_lock import keep_lock
from tfbackend.building.recovery import Recovery
from tfbackend.building.staleness import guarding_against_staleness
from tfbackend.building.suspending import suspending_bazel_too
from tfbackend.diagnose.failures.explain import explain_file
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.errors import BackendError
from tfbackend.plan.model import MemoryWatch, Plan
from tfbackend.secrets import without_secrets
from tfbackend.state.cache import Cache
from tfbackend.state.records import ATTEMPT, Record, describe_counts
from tfbackend.tree.git import uncommitted_files
from tfbackend.tree.sources import can_affect_compiles

_FINISHED_IN_ORDER = (0, 1, 2)  # Exit codes with which Bazel has ended every action that it started.
_MOST_EDITED = 1000
REPORTING = ("--color=no", "--curses=no", "--show_progress_rate_limit=1")


def build_command(plan: Plan, bazel: Sequence[str], targets: Sequence[str], flags: Sequence[str] = ()) -> list[str]:
    return [*bazel, *plan.rc.startup, "build", *flags, "--", *targets]


class Runner:
    def __init__(self, plan: Plan, bazel: Bazel, cache: Cache, record: Record, listeners: Listeners) -> None:
        self.plan = plan
        self.bazel = bazel
        self.record = record
        self._cache = cache
        self._listeners = listeners
        self._outcomes: list[Outcome] = []  # One for each time that Bazel has run.

    def did_work(self) -> bool:
        return any(outcome.did_work for outcome in self._outcomes)

    def begin(self, phase: str) -> None:
        self._listeners.notify(lambda listener: listener.on_phase(phase))

    def build(self, targets: Sequence[str], *flags: str) -> Built:
        """Build these targets, with the guards against stale results."""
        recovery = Recovery.after_checking_remote(self.plan)
        failed_analysis: list[BackendError] = []

        def analyse() -> bool:
            try:
                self.run(targets, [*flags, "--nobuild"], recovery)
            except BackendError as failure:
                failed_analysis.append(failure)
            return not failed_analysis

        with guarding_against_staleness(self.plan, self._cache, self.did_work) as guarding_flags:
            build = Build(self.plan, self.bazel, targets, self.record.fields["commit"], analyse)
            built = None
            try:
                self._listeners.notify(lambda listener: listener.on_build_start(build))
                if failed_analysis and not self.plan.keeps_going:  # The build would only fail in the same way.
                    raise failed_analysis[0]
                if first_part := self._listeners.first_part():
                    self._run_part(targets, [*flags, *guarding_flags, *first_part], recovery)
                built = self.run(targets, [*flags, *guarding_flags], recovery)
            finally:
                self._listeners.notify(lambda listener: listener.on_build_end(succeeded=built is not None))
        return built

    def run(
        self, targets: Sequence[str], flags: Sequence[str], recovery: Recovery, startup: Sequence[str] = ()
    ) -> Built:
        """Run `bazel build`, and retry after a transient failure."""
        while True:
            with events_file() as events:
                watch = None if "--nobuild" in flags else recovery.memory_watch
                try:
                    code = self._run_bazel(targets, [*flags, *recovery.flags], startup, events, watch)
                except WatchFailed as failure:
                    recovery.stop_watching_memory(failure)
                    continue
                if code == 0:
                    with contextlib.suppress(OSError):  # Only a later offline build from an sdist needs it.
                        keep_lock(self.plan.facts, self.plan.facts.state.generated)
                    return read_outputs(events)
            if not recovery.should_retry(code, self._outcomes[-1]):
                raise self._failure(f"Bazel failed with exit code {code}.")

    def _run_part(self, targets: Sequence[str], flags: Sequence[str], recovery: Recovery) -> None:
        """An action that fails here would fail the whole build later. Any other failure may come from the flags."""
        try:
            self.run(targets, flags, recovery)
        except BackendError:
            if self._outcomes[-1].action_exit_codes:
                raise

    def script(self, phase: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.begin(phase)
        if code := self._stream(command, cwd, env):
            raise self._failure(f"{phase.capitalize()} failed with exit code {code}.")

    def finish(self, result: object, *more: object) -> None:
        """Record what the build made, and tell the user."""
        self.record.update({"result": str(result)})
        made = ", ".join(map(str, (result, *more)))
        took = console.duration(time.time() - self.record.fields["started"])
        console.announce(f"Built {made} in {took}: {describe_counts(self.record.fields)}.")
        if self.plan.native:
            console.warn("It is built for this CPU, and may stop with an illegal instruction on another.")

    def _run_bazel(
        self,
        targets: Sequence[str],
        flags: Sequence[str],
        startup: Sequence[str],
        events: Path,
        memory_watch: MemoryWatch | None = None,
    ) -> int:
        plan = self.plan
        ours = [*REPORTING, *flags_to_write(events), *(watch_flags(plan) if memory_watch else [])]
        command = build_command(plan, [*self.bazel.command, *startup], targets, [*ours, *flags])
        environment = plan.environment | self.bazel.environment
        code = None
        self.begin("starting Bazel")
        try:
            with (
                local_wheels_hidden(plan.facts.tree),
                suspending_bazel_too(plan),
                watching_memory(plan, memory_watch) as check_watch,
            ):
                code = self._stream(command, plan.facts.tree.root, environment, events.parent, check_watch)
        finally:
            if code not in _FINISHED_IN_ORDER and plan.output_base:
                kill_orphaned_actions(plan.output_base)
            self._outcomes.append(read_outcome(events))
            actions_run = sum(outcome.actions_run for outcome in self._outcomes)
            cache_hits = sum(outcome.cache_hits for outcome in self._outcomes)
            self.record.update({"actions_run": actions_run, "cache_hits": cache_hits})
        return code

    def _stream(
        self,
        command: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        scratch: Path | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> int:
        """Run a program into the log. `check` is called after each line, and stops the program by raising."""
        with self.record.log.open("a", buffering=1, encoding="utf-8", errors="replace") as log:

            def on_line(line: str) -> None:
                line = without_secrets(line)
                log.write(line)
                if self.plan.facts.settings.verbose:
                    console.relay(line)
                self._listeners.notify(lambda listener: listener.on_line(line))
                check()

            on_line(f"{ATTEMPT}{shlex.join(command)}\n")
            return process.stream(command, on_line, cwd=cwd, env=env, scratch=scratch)

    def _failure(self, headline: str) -> BackendError:
        edited = sorted(filter(can_affect_compiles, uncommitted_files(self.plan.facts.tree.root)))
        self.record.update({"edited": edited[:_MOST_EDITED]})
        explanation = explain_file(self.record.log, InEffect.of_record(self.record.fields, self.plan.options.flags))
        if not explanation.causes and not explanation.first_error:
            return BackendError(f"{headline} Its last lines were:\n{explanation.tail}\nLog: {self.record.log}")
        return BackendError(f"{headline}\n{explanation}\nLog: {self.record.log}")
