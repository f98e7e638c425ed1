"""Decides from Bazel's exit status and build events whether to retry a failed run, and with which flags."""

from __future__ import annotations

import collections
import socket
import time
from typing import NamedTuple

from tfbackend import console
from tfbackend.bazel.actions import EXIT_CODE_OF_RESTART
from tfbackend.bazel.events import Outcome
from tfbackend.diagnose.failures.explain import explain_text
from tfbackend.plan import remote
from tfbackend.plan.model import Plan
from tfbackend.secrets import without_login

MOST_RETRIES = 3
_CONNECT_SECONDS = 5
# Bazel's exit codes for a failed build, bad flags and an interrupt. Any other may be the remote service's fault.
_OWN_FAULT = (1, 2, 8)
_SERVER_DIED = {
    33: "Bazel's server ran out of heap.",
    37: "Bazel's server died, which nearly always means that the system killed it for memory.",
}
# An action's exit code after SIGKILL, with and without a shell around it, and after a restart that Bazel did not make.
_KILLED = {137, -9, EXIT_CODE_OF_RESTART}
_OUT_OF_MEMORY = "out-of-memory"


class _TransientFailure(NamedTuple):
    kind: str
    summary: str
    most_retries: int = MOST_RETRIES


class Recovery:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._jobs = plan.most_jobs
        self._services = remote.services(plan.facts.settings)  # Those that are still in use.
        self._overrides: dict[str, str] = {"jobs": str(self._jobs)} if self._jobs != plan.jobs else {}
        self.memory_watch = plan.memory_watch  # None once watching has failed.
        self._retries = collections.Counter[str]()

    @classmethod
    def after_checking_remote(cls, plan: Plan) -> Recovery:
        recovery = cls(plan)
        recovery._check_remote()
        return recovery

    @property
    def flags(self) -> list[str]:
        """What has been changed so far, for the command line, which overrules the rc."""
        return [f"--{name}={value}" for name, value in self._overrides.items()]

    def _check_remote(self) -> None:
        """Drop a remote service that cannot be reached, since it would cost a minute for each action."""
        if not self._services or self._plan.options.values("remote_proxy"):
            return
        for url in self._services:
            try:
                if address := remote.address(url):
                    socket.create_connection(address, _CONNECT_SECONDS).close()
            except (OSError, UnicodeError) as error:
                self._drop_remote(f"{without_login(url)} cannot be reached ({error})")
                return

    def stop_watching_memory(self, why: object) -> None:
        self.memory_watch = None
        self._limit_jobs(self._plan.jobs)
        console.warn(f"The actions' memory cannot be watched ({why}). Resuming with jobs={self._jobs}.")

    def should_retry(self, code: int, outcome: Outcome) -> bool:
        """Whether to run Bazel again. If so, `flags` holds what to change."""
        failure = _transient_failure(code, outcome)
        if failure and self._prepare_retry(failure):
            return True
        if self._services and code not in _OWN_FAULT and outcome.has_started:
            self._drop_remote("The remote service failed")
            return True
        return False

    def _prepare_retry(self, failure: _TransientFailure) -> bool:
        """Get ready for another attempt, unless none is left."""
        self._retries[failure.kind] += 1
        attempt = self._retries[failure.kind]
        if attempt > failure.most_retries:
            return False
        if failure.kind != _OUT_OF_MEMORY:
            console.warn(f"{failure.summary} Trying again ({attempt} of {failure.most_retries}).")
            time.sleep(2 ** (attempt - 1))
            return True
        if self._jobs == 1 and attempt > 1:
            return False
        self._limit_jobs(min(self._jobs // 2, self._plan.jobs))
        console.warn(f"{failure.summary} Resuming with jobs={self._jobs} ({attempt} of {failure.most_retries}).")
        return True

    def _limit_jobs(self, jobs: int) -> None:
        self._jobs = max(1, min(jobs, self._jobs))
        self._overrides["jobs"] = str(self._jobs)

    def _drop_remote(self, why: str) -> None:
        console.warn(f"{why}. Building without the remote cache or executor.")
        self._services = []
        self._overrides |= {"remote_cache": "", "remote_executor": ""}
        if self._plan.facts.settings.remote_executor:
            self._overrides["spawn_strategy"] = "local"
            self._limit_jobs(self._plan.facts.host.cores)


def _transient_failure(code: int, outcome: Outcome) -> _TransientFailure | None:
    if code in _SERVER_DIED and outcome.has_started:
        return _TransientFailure(_OUT_OF_MEMORY, _SERVER_DIED[code])
    if _KILLED.intersection(outcome.action_exit_codes):
        return _TransientFailure(_OUT_OF_MEMORY, "An action was killed, most likely for taking too much memory.")
    causes = explain_text("\n".join(outcome.errors)).causes
    if causes and causes[0].transient:
        return _TransientFailure(causes[0].kind, causes[0].summary)
    if sum(any(url in error for error in outcome.errors) for url in set(outcome.failed_downloads)) > 1:
        # The events give the reason for the last address alone, and the mirror before it may only have been busy.
        return _TransientFailure("download", "A download failed at each of its addresses.", most_retries=1)
    return None
