"""Bazel's disk cache, seen from outside: counting hits while a build runs, and keeping it within bounds."""

from __future__ import annotations

import contextlib
import math
import os
import time
from pathlib import Path

from tfbackend.files import entries_below, write_if_changed

_TAG = "CACHEDIR.TAG"
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# A Bazel disk cache that tfbackend made and may trim.\n"
_STORES = ("ac", "cas")
_RECOUNT_SECONDS = 5


def claim(folder: Path, *, is_default: bool = False) -> None:
    """Mark a new cache as ours. One with content belongs to whoever filled it: by default, Bazel under our rc."""
    allowed = {*_STORES, "tmp", "gc"} if is_default else set()
    if {path.name for path in folder.glob("*")} <= allowed:
        write_if_changed(folder / _TAG, _TAG_TEXT)


def is_ours(folder: Path) -> bool:
    return (folder / _TAG).is_file() and b"tfbackend" in (folder / _TAG).read_bytes()


def trim(folder: Path, limit: int) -> int:
    """Delete the least recently used entries beyond `limit` bytes, and return the bytes freed.

    Bazel's own trimming arrived in 7.4, and runs only in a server that has idled for minutes.
    """
    if not is_ours(folder):
        return 0
    entries = [
        (_used(status), status.st_size, path) for name in _STORES for path, status in entries_below(folder / name)
    ]
    excess = sum(size for _, size, _ in entries) - limit
    freed = 0
    for _, size, path in sorted(entries):
        if limit > 0 and freed >= excess:  # With no room at all, empty files go too.
            break
        Path(path).unlink(missing_ok=True)
        freed += size
    if freed:
        (folder / _TAG).touch()
    return freed


def last_trimmed(folder: Path) -> float:
    """The time from which the cache has lost nothing. That cannot be known of one that others may trim."""
    return (folder / _TAG).stat().st_mtime if is_ours(folder) else math.inf


class HitCounter:
    """Counts hits while a build runs. Bazel reports them only at the end, but it touches each entry that it uses."""

    def __init__(self, folder: Path) -> None:
        self._since = time.time()
        self._unused = [os.path.join(parent, name) for parent, _, names in os.walk(folder / "ac") for name in names]
        self._before = len(self._unused)
        self._counted = time.monotonic()

    def count(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            with contextlib.suppress(OSError):
                self._unused = [path for path in self._unused if _used(os.stat(path)) < self._since]
            self._counted = time.monotonic()
        return self._before - len(self._unused)


def _used(status: os.stat_result) -> float:
    return max(status.st_atime, status.st_mtime)
