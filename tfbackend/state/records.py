"""Each build's log and record, which outlive the frontend that hid them."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FILE, PRIVATE_FOLDER, remove, write_if_changed
from tfbackend.formats import NewerFormat, read_stored
from tfbackend.secrets import json_without_secrets
from tfbackend.state.layout import State, managed_entries

FORMAT = 1
KEPT = 50
# Starts each try in a log. What went wrong in an earlier one was recovered from.
ATTEMPT = "tfbackend: running "
_FILE = "record.json"
_NUMBER = (int, float)
_FIELDS: dict[str, Any] = {
    "state": str,
    "started": _NUMBER,
    "updated": _NUMBER,
    "goal": str,
    "checkout": str,
    "log": str,
}
_HEARTBEAT_SECONDS = 2
_SILENT_SECONDS_UNTIL_DEAD = 20


class Record:
    def __init__(self, folder: Path, fields: dict[str, Any]) -> None:
        self.folder = folder
        self.log = folder / "log"
        self._fields = {"format": FORMAT, "state": "running", "started": time.time(), "log": str(self.log), **fields}
        self._saved = 0.0
        self._saving = threading.Lock()

    @property
    def fields(self) -> dict[str, Any]:
        return dict(self._fields)

    def update(self, **fields: Any) -> None:
        # On a full disk the build's own error says more than this one would.
        with self._saving, contextlib.suppress(OSError):
            self._fields |= {**fields, "updated": time.time()}
            self._saved = time.monotonic()
            text = json.dumps(json_without_secrets(self._fields), indent=2) + "\n"
            write_if_changed(self.folder / _FILE, text, mode=PRIVATE_FILE)

    def heartbeat(self, progress: str) -> None:
        if time.monotonic() - self._saved >= _HEARTBEAT_SECONDS:
            self.update(progress=progress)


@contextlib.contextmanager
def recording(state: State, **fields: Any) -> Iterator[Record]:
    """A new record, which is marked with the way that the block ends."""
    folder = state.builds / _name_that_sorts_by_time()
    folder.mkdir(PRIVATE_FOLDER, parents=True)
    delete_records(state, keep=KEPT)
    record = Record(folder, fields)
    record.log.touch(PRIVATE_FILE)
    record.update()
    try:
        yield record
    except KeyboardInterrupt:
        record.update(state="interrupted")
        raise
    except BaseException as error:
        record.update(state="failed", error=error.problem if isinstance(error, BackendError) else str(error))
        raise
    record.update(state="succeeded")


def delete_records(state: State, *, keep: int) -> None:
    """Delete all but the newest. Another user's and a newer tfbackend's stay."""
    newest_first = managed_entries(state.builds)[::-1]
    for folder in newest_first[keep:]:
        with contextlib.suppress(NewerFormat, PermissionError):
            read_stored(folder / _FILE, FORMAT, {})
            remove(folder)


def _name_that_sorts_by_time() -> str:
    now = time.time()
    milliseconds = int(now % 1 * 1000)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}.{milliseconds:03}-{os.getpid()}"


def read_records(state: State, *, skip_newer: bool = False) -> Iterator[dict[str, Any]]:
    """Every record that this user can read, newest first, with those made in containers."""
    folders = [*state.builds.glob("*"), *state.containers.glob("*/*/builds/*")]
    for folder in sorted(folders, key=lambda folder: folder.name, reverse=True):
        try:
            record = read_stored(folder / _FILE, FORMAT, _FIELDS)
        except OSError:
            continue
        except NewerFormat:
            if skip_newer:
                continue
            raise
        if record:
            if record["state"] == "running" and time.time() - record["updated"] > _SILENT_SECONDS_UNTIL_DEAD:
                record["state"] = "interrupted"
            yield record
