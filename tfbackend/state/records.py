"""Each build's log and record, which outlive the frontend that hid them."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FILE, PRIVATE_FOLDER, NewerFormat, read_stored, remove_ours, write_if_changed
from tfbackend.secrets import declare_public, json_without_secrets
from tfbackend.state.layout import State, managed_entries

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
    progress: str
    actions_run: int
    cache_hits: int
    result: str
    sha256: str
    error: str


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
    def heartbeat(self, progress: Callable[[], str]) -> Iterator[None]:
        """Keep saving the record during the block, which shows other processes that this build is alive."""
        finished = threading.Event()

        def beat() -> None:
            while not finished.wait(_HEARTBEAT_SECONDS):
                self.update({"progress": progress()})

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()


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
    except BaseException as error:
        record.update({"state": "failed", "error": error.problem if isinstance(error, BackendError) else str(error)})
        raise
    record.update({"state": "succeeded"})


def describe_counts(record: RecordFields) -> str:
    return f"{record.get('actions_run', 0):,} actions run, {record.get('cache_hits', 0):,} cache hits"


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
            if record["state"] == "running" and time.time() - record["updated"] > _SILENT_SECONDS_UNTIL_DEAD:
                record["state"] = "interrupted"
            declare_public(str(record.get(name)) for name in ("checkout", "log", "goal", "result"))
            yield cast(RecordFields, record)
