"""Which of a checkout's C++ sources and build files have changed since an earlier moment."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import last_changed, sha256
from tfbackend.tree.git import git, untracked_files, walk_files

_BUILD_FILE = re.compile(r"(^|[/.])(BUILD|WORKSPACE|bazel|bzl|patch|tpl)$")
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|def|S|m|mm|proto|td|fbs|mlir|pyx|lds)$")
# What shells, editors, frontends and Bazel itself write in a checkout while a build runs.
_NO_INPUT = re.compile(r"(^|/)[.#]|(~|\.(log|out|err|whl|tar\.gz|lock|pyc)|log\.txt|^pyproject\.toml)$")


class Snapshot(NamedTuple):
    time: float
    commit: str | None
    edited: dict[str, str]  # The hash of each file that differed from the commit.

    def has_same_files(self, other: Snapshot) -> bool:
        return (self.commit, self.edited) == (other.commit, other.edited)


def take_snapshot(root: Path, commit: str | None) -> Snapshot:
    started = time.time()
    edited = _differing(root, commit)
    if edited is None:
        return Snapshot(started, None, {})
    return Snapshot(started, commit, {name: _hash(root / name) for name in edited})


def tracked_changes(root: Path, then: Snapshot, now: Snapshot) -> set[str] | None:
    """The tracked files whose content differs between two snapshots, or None where git cannot tell."""
    differing = set(now.edited) if now.commit and now.commit == then.commit else _differing(root, then.commit)
    if differing is None:
        return None
    same_edits = {
        name for name, digest in then.edited.items() if (now.edited.get(name) or _hash(root / name)) == digest
    }
    return (differing | then.edited.keys()) - same_edits


def all_changes(root: Path, then: Snapshot, now: Snapshot, skipped: set[Path]) -> set[str]:
    """The files that have changed. Those that git does not know are judged by their times, which is slow."""
    tracked = tracked_changes(root, then, now)
    others = list(walk_files(root, root, skipped)) if tracked is None else untracked_files(root)
    touched = {name for name in others if _matters(name) and last_changed(root / name) > then.time}
    return touched | (tracked or set())


def is_build_file(name: str) -> bool:
    return bool(_BUILD_FILE.search(name))


def changed_after(root: Path, moment: float, skipped: set[Path]) -> list[str]:
    """The files that have been written since then, even if only to undo an edit, and that an action might read."""
    names = (name for name in walk_files(root, root, skipped) if not _NO_INPUT.search(name))
    return sorted(name for name in names if _was_written(root / name, moment))


def _was_written(path: Path, moment: float) -> bool:
    return path.exists() and last_changed(path) >= moment


def _matters(name: str) -> bool:
    return is_build_file(name) or bool(_SOURCE.search(name))


def _differing(root: Path, commit: str | None) -> set[str] | None:
    listed = git(root, "diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--") if commit else None
    return None if listed is None else set(filter(_matters, listed.split("\0")))


def _hash(path: Path) -> str:
    with contextlib.suppress(OSError):
        return sha256(path)
    return "deleted"
