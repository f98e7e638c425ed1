"""Reads Bazel's build events: what a build made, how much work that was, and what failed.

Decisions rest on these. Bazel's console text changes with display options, and its folders hold earlier builds' files.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from tfbackend.errors import BackendError

MAX_EVENT_BYTES = 64 << 20
CHOSEN_OBJECTS = "tfbackend_objects"  # The output group of our own aspect, which then stands for the default one.
_MOST_OUTPUT_BYTES = 1 << 20
_ABOUT_OUTPUTS = re.compile(rb'{"id":{"(namedSet|targetCompleted|workspace)"')
# All but the console's text, and the events that are many and large in any build.
_ABOUT_OUTCOME = re.compile(rb'{"id":{"(?!(progress|namedSet)")')
_ABOUT_TESTS = re.compile(rb'{"id":{"testResult"')
_CACHE_HITS = ("disk cache hit", "remote cache hit")
_NOT_WORK = ("total", "internal", "action cache hit")
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, RecursionError)


class Output(NamedTuple):
    path: Path
    name: str  # Its path below bazel-bin.
    label: str = ""  # The target that it is an output of.

    @property
    def is_generated(self) -> bool:
        return "bazel-out" in self.path.parts

    @property
    def bazel_bin(self) -> Path:
        """The folder that the `bazel-bin` link would lead to."""
        return self.path.parents[self.name.count("/")]


class Built(NamedTuple):
    outputs: list[Output]
    execution_root: Path | None

    def of(self, targets: Iterable[str]) -> Built:
        """The part that these labels made."""
        wanted = set(map(_canonical_label, targets))
        return self._replace(outputs=[output for output in self.outputs if _canonical_label(output.label) in wanted])

    @property
    def bazel_bin(self) -> Path | None:
        return next((output.bazel_bin for output in self.outputs if output.is_generated), None)

    @property
    def output_base(self) -> Path | None:
        return self.execution_root.parent.parent if self.execution_root else None


@dataclass
class Outcome:
    """How one run of Bazel went, whether or not it succeeded."""

    actions_run: int = 0
    cache_hits: int = 0
    has_started: bool = True  # False if Bazel's server never took the command.
    is_counted: bool = False  # False if Bazel died before it could count.
    errors: list[str] = field(default_factory=list)  # Bazel's own messages, and what failed actions printed.
    action_exit_codes: list[int] = field(default_factory=list)
    failed_downloads: list[str] = field(default_factory=list)

    @property
    def did_work(self) -> bool:
        """Whether any output may have been written."""
        return bool(self.actions_run or self.cache_hits or not self.is_counted)


@contextlib.contextmanager
def events_file() -> Iterator[Path]:
    """A temporary file for the build events. They hold the whole environment, so they are not kept."""
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        yield Path(scratch, "events.json")


def flags_to_write(events: Path) -> list[str]:
    return [f"--build_event_json_file={events}", "--nobuild_event_json_file_path_conversion"]


def read_outcome(path: Path) -> Outcome:
    """Read the counts and errors of one run from its build events. A run that was killed leaves few, or none."""
    outcome = Outcome(has_started=path.exists())
    with contextlib.suppress(OSError, *_MALFORMED):
        for event in _events(path, _ABOUT_OUTCOME):
            if "buildMetrics" in event:
                _add_counts(outcome, event["buildMetrics"].get("actionSummary", {}))
            elif "action" in event and not event["action"].get("success"):
                _add_failed_action(outcome, event["action"])
            elif "fetch" in event and not event["fetch"].get("success"):
                outcome.failed_downloads.append(event["id"]["fetch"]["url"])
            elif "description" in event.get("aborted", {}):
                outcome.errors.append(event["aborted"]["description"])
            elif "finished" in event:
                _add_message(outcome, event["finished"])
    return outcome


def _add_counts(outcome: Outcome, summary: dict[str, Any]) -> None:
    # Before Bazel 5 there is only a total, which includes the stamp that every build writes.
    total = {"name": "any", "count": max(0, int(summary.get("actionsExecuted", 0)) - 1)}
    for runner in summary.get("runnerCount", [total]):
        if runner["name"] in _CACHE_HITS:
            outcome.cache_hits += runner.get("count", 0)
        elif runner["name"] not in _NOT_WORK:
            outcome.actions_run += runner.get("count", 0)
    outcome.is_counted = True


def _add_failed_action(outcome: Outcome, action: dict[str, Any]) -> None:
    spawn = action.get("failureDetail", {}).get("spawn", {})
    outcome.action_exit_codes.append(spawn.get("spawnExitCode", action.get("exitCode", 0)))
    _add_message(outcome, action)
    for stream in ("stdout", "stderr"):
        with contextlib.suppress(KeyError, OSError), _local_path(action[stream], None).open("rb") as printed:
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - _MOST_OUTPUT_BYTES))
            outcome.errors.append(printed.read().decode(errors="replace"))


def _add_message(outcome: Outcome, payload: dict[str, Any]) -> None:
    detail = payload.get("failureDetail", {})
    if "message" in detail and "spawn" not in detail:  # A command's message only quotes the command.
        outcome.errors.append(detail["message"])


def read_outputs(path: Path) -> Built:
    try:
        return _read_outputs(path)
    except _MALFORMED:
        raise BackendError("Bazel's build events cannot be read.", "Build again. Finished work is kept.") from None


def _read_outputs(path: Path) -> Built:
    root = None
    sets = {}  # Sets of files, which nest, by their id.
    defaults: dict[str, list[Any]] = {}  # The sets that hold each target's default outputs.
    for event in _events(path, _ABOUT_OUTPUTS):
        if "workspaceInfo" in event:
            root = Path(event["workspaceInfo"]["localExecRoot"])
        elif "namedSetOfFiles" in event:
            sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        elif event.get("completed", {}).get("success"):
            wanted = CHOSEN_OBJECTS if event["id"]["targetCompleted"].get("aspect") else "default"
            groups = event["completed"].get("outputGroup", [])
            its_sets = defaults.setdefault(event["id"]["targetCompleted"].get("label", ""), [])
            its_sets += [inner for group in groups if group["name"] == wanted for inner in group.get("fileSets", [])]
    outputs = [
        Output(_local_path(file, root), file["name"], label)
        for label, its_sets in defaults.items()
        for file in _files_in(its_sets, sets)
    ]
    return Built(list(dict.fromkeys(outputs)), root)


def _files_in(start: list[Any], sets: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending, seen = collections.deque(start), set()
    while pending:
        number = pending.popleft()["id"]
        if number not in seen:
            seen.add(number)
            pending += sets.get(number, {}).get("fileSets", [])
            yield from sets.get(number, {}).get("files", [])


def read_test_reports(path: Path) -> dict[str, list[Path]]:
    """The JUnit report of each shard, by the test's label."""
    reports: dict[str, list[Path]] = {}
    with contextlib.suppress(OSError, *_MALFORMED):
        for event in _events(path, _ABOUT_TESTS):
            for file in event.get("testResult", {}).get("testActionOutput", []):
                if file["name"] == "test.xml":
                    reports.setdefault(event["id"]["testResult"]["label"], []).append(_local_path(file, None))
    return reports


def _canonical_label(label: str) -> str:
    """One spelling for a label: `//a/b` is `//a/b:b`, and Bazel may double the `@` or add it to our own."""
    label = f"//{label}" if label.startswith(":") else label.lstrip("@")
    return label if ":" in label else f"{label}:{label.rpartition('/')[2]}"


def _events(path: Path, wanted: re.Pattern[bytes]) -> Iterator[dict[str, Any]]:
    """The events whose first bytes match. Parsing them all would take seconds."""
    with path.open("rb") as stream:
        while line := stream.readline(MAX_EVENT_BYTES):
            if wanted.match(line):
                yield json.loads(line)


def _local_path(file: dict[str, Any], root: Path | None) -> Path:
    """Where an output is on this machine. Its URI is the last resort, since that may name a remote cache."""
    if root and file.get("pathPrefix"):
        return root.joinpath(*file["pathPrefix"], file["name"])
    path = unquote(urlsplit(file["uri"]).path)
    has_drive = path[2:3] == ":"  # As in /C:/outputs.
    return Path(path[1:] if has_drive else path)
