"""Credentials reach Bazel through a helper that reads a variable, and so are in no file."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from tfbackend.plan.model import Facts, PlannedFile
from tfbackend.plan.options import Option


class Credentials(NamedTuple):
    name: str  # Of the helper's file.
    variable: str  # Bazel's own log leaves out the value of a variable with TOKEN in its name.
    hosts: list[str]  # The helper would otherwise be asked about every download.
    headers: Mapping[str, list[str]]
    reason: str

    @property
    def reply(self) -> str:
        """What the helper prints."""
        return json.dumps({"headers": self.headers})

    def helper(self, facts: Facts) -> PlannedFile:
        """The script that hands them to Bazel. Under a `bazel` typed by hand it has none to give."""
        if facts.host.system == "windows":
            script = f"@if defined {self.variable} (echo %{self.variable}%) else (echo {{}})\r\n"
            return PlannedFile(facts.state.generated / f"{self.name}.bat", script, mode=0o755)
        script = f'#!/bin/sh\nread -r request\nnone={{}}\nprintf %s "${{{self.variable}:-$none}}"\n'
        return PlannedFile(facts.state.generated / f"{self.name}.sh", script, mode=0o755)


def login_header(login: str) -> dict[str, list[str]]:
    """The header for a URL's `user:password`. A token alone is a user with no password, as it is to pip."""
    user, _, password = login.partition(":")
    encoded = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
    return {"Authorization": [f"Basic {encoded}"]}


def helper_options(facts: Facts, all_credentials: Iterable[Credentials]) -> Iterator[Option]:
    """A host can have only one helper, so the first that names it is taken."""
    by_host: dict[str, Credentials] = {}
    for credentials in all_credentials:
        by_host = dict.fromkeys(credentials.hosts, credentials) | by_host
    flag = facts.bazel.credential_helper_flag
    for host, credentials in by_host.items():
        yield Option(f"{flag}={host}={credentials.helper(facts).path.as_posix()}", credentials.reason)
    if by_host:
        yield Option(f"{flag}_cache_duration=10s", "a corrected credential is noticed")
