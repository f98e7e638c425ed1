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
from tfbackend.files import remove, write_if_changed
from tfbackend.state.layout import State

FORMAT = 1
KEPT = 50
# Starts each try in a log. What went wrong in an earlier one was recovered from.
ATTEMPT = "tfbackend: running "
_HEARTBEAT_SECONDS = 2
_SILENT_SECONDS_UNTIL_DEAD = 20


class Record:
    def __init__(self, folder: Path, fields: dict[str, Any]) -> None:
        self.folder = folder
        self.log = folder / "log"
        self._fields = {"format": FORMAT, "state": "running", "started": time.time(), "log": str(self.log), **fields}
        self._saved = 0.0
        self._saving = threading.Lock()

    def update(self, **fields: Any) -> None:
        # On a full disk the build's own error says more than this one would.
        with self._saving, contextlib.suppress(OSError):
            self._fields |= {**fields, "updated": time.time()}
            self._saved = time.monotonic()
            write_if_changed(self.folder / "record.json", json.dumps(self._fields, indent=2) + "\n")

    def heartbeat(self, progress: str) -> None:
        if time.monotonic() - self._saved >= _HEARTBEAT_SECONDS:
            self.update(progress=progress)


@contextlib.contextmanager
def recording(state: State, **fields: Any) -> Iterator[Record]:
    """A new record, which is marked with the way that the block ends."""
    folder = state.builds / _name_that_sorts_by_time()
    folder.mkdir(parents=True)
    for old in sorted(state.builds.iterdir())[:-KEPT]:
        remove(old)
    record = Record(folder, fields)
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


def _name_that_sorts_by_time() -> str:
    now = time.time()
    milliseconds = int(now % 1 * 1000)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}.{milliseconds:03}-{os.getpid()}"


def read_records(state: State) -> Iterator[dict[str, Any]]:
    """Every build's record, newest first, with those made in containers."""
    paths = [*state.builds.glob("*/record.json"), *state.containers.glob("*/*/builds/*/record.json")]
    for path in sorted(paths, key=lambda path: path.parent.name, reverse=True):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            if record["state"] == "running" and time.time() - record["updated"] > _SILENT_SECONDS_UNTIL_DEAD:
                record["state"] = "interrupted"
            yield record
