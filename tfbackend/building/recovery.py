"""Decides whether a failed Bazel run is worth resuming, and how."""

from __future__ import annotations

import socket
import time

from tfbackend import console
from tfbackend.diagnose.failures.explain import Cause, Explanation
from tfbackend.plan import remote
from tfbackend.plan.model import Plan
from tfbackend.secrets import without_login

MOST_RETRIES = 3
_CONNECT_SECONDS = 5
# Bazel's exit codes for a failed build, bad flags and an interrupt. Any other may be the remote service's fault.
_OWN_FAULT = (1, 2, 8)


class Recovery:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._jobs = plan.jobs
        self._services = remote.services(plan.facts.settings)  # Those that are still in use.
        self._overrides: dict[str, str] = {}
        self._retries = {"out-of-memory": 0, "download": 0}

    @property
    def flags(self) -> list[str]:
        """What has been changed so far, for the command line, which overrules the rc."""
        return [f"--{name}={value}" for name, value in self._overrides.items()]

    def check_remote(self) -> None:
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

    def should_retry(self, code: int, explanation: Explanation) -> bool:
        """Whether to run Bazel again. If so, `flags` holds what to change."""
        if explanation.causes and self._prepare_retry(explanation.causes[0]):
            return True
        if self._services and code not in _OWN_FAULT:
            self._drop_remote("The remote service failed")
            return True
        return False

    def _prepare_retry(self, cause: Cause) -> bool:
        """Get ready for another attempt, if the cause is one that passes and attempts are left."""
        if not cause.transient or self._retries[cause.kind] >= MOST_RETRIES:
            return False
        self._retries[cause.kind] += 1
        attempt = self._retries[cause.kind]
        if cause.kind == "download":
            console.warn(f"{cause.summary} Trying again ({attempt} of {MOST_RETRIES}).")
            time.sleep(2 ** (attempt - 1))
            return True
        if self._jobs == 1 and attempt > 1:
            return False
        self._limit_jobs(self._jobs // 2)
        console.warn(f"{cause.summary} Resuming with jobs={self._jobs} ({attempt} of {MOST_RETRIES}).")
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
