"""Bazel's disk cache, seen from outside: keeping it within bounds, and evicting stale compiles."""

from __future__ import annotations

import contextlib
import math
import os
import re
from pathlib import Path

from tfbackend.bazel.outputs import files_read
from tfbackend.files import entries_below, write_if_changed

_TAG = "CACHEDIR.TAG"
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# A Bazel disk cache that tfbackend made and may trim.\n"
_STORES = ("ac", "cas")
_ENTRY = re.compile(r"[0-9a-f]{64}")
# In an action's result, which is a protobuf message: the end of an output's path, and then the hash of its content.
_DEPENDENCY_FILE = re.compile(rb"\.d\x12.\n@([0-9a-f]{64})", re.DOTALL)


def claim(folder: Path, *, is_default: bool = False) -> None:
    """Mark a new cache as ours. One with content belongs to whoever filled it: by default, Bazel under our rc."""
    allowed = {*_STORES, "tmp", "gc"} if is_default else set()
    if {path.name for path in folder.glob("*")} <= allowed:
        write_if_changed(folder / _TAG, _TAG_TEXT)


def is_ours(folder: Path) -> bool:
    return (folder / _TAG).is_file() and b"tfbackend" in (folder / _TAG).read_bytes()


def trim(folder: Path, limit: int) -> float:
    """Delete the least recently used entries beyond `limit` bytes. Return when the last of those was used, or 0.

    Bazel's own trimming arrived in 7.4, and runs only in a server that has idled for minutes.
    """
    if not is_ours(folder):
        return 0
    entries = [
        (max(status.st_atime, status.st_mtime), status.st_size, path)
        for name in _STORES
        for path, status in entries_below(folder / name)
        if _ENTRY.fullmatch(os.path.basename(path))
    ]
    excess = sum(size for _, size, _ in entries) - limit
    last_deleted = 0.0
    for used, size, path in sorted(entries):
        if limit > 0 and excess <= 0:  # With no room at all, empty files go too.
            break
        with contextlib.suppress(OSError):  # It may be gone, or another user's.
            os.unlink(path)
        excess -= size
        last_deleted = used
    if last_deleted:
        with contextlib.suppress(OSError):
            (folder / _TAG).touch()
    return last_deleted


def last_trimmed(folder: Path) -> float:
    """When we last deleted entries. It is infinity for a cache that others may trim, or that someone has emptied."""
    if is_ours(folder) and any(entries_below(folder / "ac")):
        return (folder / _TAG).stat().st_mtime
    return math.inf


def evict_readers(folder: Path, headers: set[str]) -> int:
    """Delete the results of the compiles that read one of these headers, and return how many there were."""
    evicted = 0
    for result, _ in entries_below(folder / "ac"):
        with contextlib.suppress(FileNotFoundError):  # Bazel ignores a result that has lost one of its files.
            digests = [digest.decode() for digest in _DEPENDENCY_FILE.findall(Path(result).read_bytes())]
            if any(headers & files_read(folder / "cas" / digest[:2] / digest) for digest in digests):
                os.unlink(result)
                evicted += 1
    return evicted
