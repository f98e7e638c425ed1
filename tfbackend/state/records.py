"""Each build's log and record, which outlive the frontend that hid them."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import psutil

from tfbackend.console import plural
from tfbackend.errors import BackendError, OutOfTime
from tfbackend.files import PRIVATE_FILE, PRIVATE_FOLDER, NewerFormat, read_stored, remove_ours, write_if_changed
from tfbackend.secrets import declare_public, json_without_secrets
from tfbackend.state.layout import State, managed_entries
from tfbackend.systems import this_machine

FORMAT = 1
KEPT = 50
# Starts each try in a log. What went wrong in an earlier one was recovered from.
ATTEMPT = "tfbackend: running "
_FILE = "record.json"
_NUMBER = (int, float)
_REQUIRED: dict[str, Any] = {
    "state": str,
    "started": _NUMBER,
    "updated": _NUMBER,
    "goal": str,
    "checkout": str,
    "log": str,
}
_HEARTBEAT_SECONDS = 2
_SILENT_SECONDS_UNTIL_DEAD = 20


class Done(TypedDict):
    """How far a build has come."""

    count: int
    total: int
    unit: Literal["actions", "compiles"]
    share: float | None  # Of the whole build's time, where that is known.


class RecordFields(TypedDict, total=False):
    """What record.json holds, and `tfbackend status --json` prints. A stored one has at least those of `_REQUIRED`."""

    format: int
    state: Literal["running", "succeeded", "failed", "interrupted"]
    started: float
    updated: float
    log: str
    tfbackend: str
    goal: str
    checkout: str
    machine: str
    commit: str | None
    settings: dict[str, Any]
    compiler: str
    cpu_flags: list[str]
    cpu: str
    versions: dict[str, str | None]
    pid: int  # The process to stop, which for a build in a container is the one outside it.
    pid_machine: str
    progress: str
    done: Done
    actions_run: int
    cache_hits: int
    result: str
    sha256: str
    delivered: str  # The wheel's path, unless a frontend took it.
    error: str
    fix: str
    edited: list[str]  # The sources with uncommitted changes when it failed.
    exit_status: int


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "log"
        self.fields: RecordFields = {"format": FORMAT, "state": "running", "started": time.time(), "log": str(self.log)}
        self._saving = threading.Lock()

    def update(self, fields: RecordFields) -> None:
        # On a full disk the build's own error says more than this one would.
        with self._saving, contextlib.suppress(OSError):
            self.fields.update(fields)
            self.fields["updated"] = time.time()
            text = json.dumps(json_without_secrets(self.fields), indent=2) + "\n"
            write_if_changed(self.folder / _FILE, text, mode=PRIVATE_FILE)

    @contextlib.contextmanager
    def heartbeat(self, progress: Callable[[], RecordFields]) -> Iterator[None]:
        """Keep saving the record during the block, which shows other processes that this build is alive."""
        finished = threading.Event()

        def beat() -> None:
            while not finished.wait(_HEARTBEAT_SECONDS):
                self.update(progress())

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
            self.update(progress())


@contextlib.contextmanager
def recording(state: State, fields: RecordFields) -> Iterator[Record]:
    """A new record, which is marked with the way that the block ends."""
    record = Record(state.builds / _name_that_sorts_by_time())
    record.folder.mkdir(PRIVATE_FOLDER, parents=True)
    record.log.touch(PRIVATE_FILE)
    record.update(fields)
    delete_records(state, keep=KEPT)
    try:
        yield record
    except KeyboardInterrupt:
        record.update({"state": "interrupted"})
        raise
    except BackendError as error:
        record.update({"error": error.problem, "fix": error.cure, "exit_status": error.exit_status})
        record.update({"state": "interrupted" if isinstance(error, OutOfTime) else "failed"})
        raise
    except BaseException as error:
        record.update({"state": "failed", "error": str(error)})
        raise
    record.update({"state": "succeeded"})


def describe_counts(record: RecordFields) -> str:
    return f"{plural(record.get('actions_run', 0), 'action')} run, {plural(record.get('cache_hits', 0), 'cache hit')}"


def describe_done(done: Done) -> str:
    counted = f"{done['count']:,} of {done['total']:,} {done['unit']}"
    return counted if done["share"] is None else f"{counted}, {int(done['share'] * 100)}% of the work"


def exit_status(record: RecordFields) -> int:
    """That of `tfbackend build`, for a build that has ended."""
    return record.get("exit_status", 0 if record["state"] == "succeeded" else 1)


def how_to_stop(pid: int) -> str:
    return f"taskkill /T /F /PID {pid}" if sys.platform == "win32" else f"kill {pid}"


def delete_records(state: State, *, keep: int) -> None:
    """Delete all but the newest. Another user's and a newer tfbackend's stay."""
    newest_first = managed_entries(state.builds)[::-1]
    for folder in newest_first[keep:]:
        with contextlib.suppress(NewerFormat, PermissionError):
            read_stored(folder / _FILE, FORMAT, {})
            remove_ours(folder, [folder / _FILE, folder / "log", *folder.glob("*.traceback")])


def _name_that_sorts_by_time() -> str:
    now = time.time()
    milliseconds = int(now % 1 * 1000)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}.{milliseconds:03}-{os.getpid()}"


def read_records(state: State, *, skip_newer: bool = False) -> Iterator[RecordFields]:
    """Every record that this user can read, newest first, with those made in containers."""
    folders = [*state.builds.glob("*"), *state.containers.glob("*/*/builds/*")]
    for folder in sorted(folders, key=lambda folder: folder.name, reverse=True):
        try:
            record = read_stored(folder / _FILE, FORMAT, _REQUIRED)
        except OSError:
            continue
        except NewerFormat:
            if skip_newer:
                continue
            raise
        if record:
            if record["state"] == "running" and not _is_alive(cast(RecordFields, record)):
                record["state"] = "interrupted"
            declare_public(str(record.get(name)) for name in ("checkout", "log", "goal", "result"))
            yield cast(RecordFields, record)


def _is_alive(record: RecordFields) -> bool:
    """A build saves its record every few seconds, unless it is dead or the machine has been asleep."""
    if time.time() - record["updated"] <= _SILENT_SECONDS_UNTIL_DEAD:
        return True
    if "pid" in record and record.get("pid_machine") == this_machine():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(record["pid"])
            return bool(process.create_time() <= record["started"] + 1 and process.status() != psutil.STATUS_ZOMBIE)
    return False
