"""Which of a checkout's C++ sources and build files have changed since an earlier moment."""

from __future__ import annotations

import time
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import digest_of, last_changed
from tfbackend.tree.git import edited_files, untracked_files, walk_files
from tfbackend.tree.sources import can_affect_compiles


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
    return Snapshot(started, commit, {name: digest_of(root / name) for name in edited})


def tracked_changes(root: Path, then: Snapshot, now: Snapshot) -> set[str] | None:
    """The tracked files whose content differs between two snapshots, or None where git cannot tell."""
    differing = set(now.edited) if now.commit and now.commit == then.commit else _differing(root, then.commit)
    if differing is None:
        return None
    same_edits = {
        name for name, digest in then.edited.items() if now.edited.get(name, digest_of(root / name)) == digest
    }
    return (differing | then.edited.keys()) - same_edits


def all_changes(root: Path, then: Snapshot, now: Snapshot, skipped: set[Path]) -> set[str]:
    """The files that have changed. Those that git does not know are judged by their times, which is slow."""
    tracked = tracked_changes(root, then, now)
    others = list(walk_files(root, root, skipped)) if tracked is None else untracked_files(root)
    touched = {name for name in others if can_affect_compiles(name) and last_changed(root / name) > then.time}
    return touched | (tracked or set())


def _differing(root: Path, commit: str | None) -> set[str] | None:
    edited = edited_files(root, commit) if commit else None
    return None if edited is None else set(filter(can_affect_compiles, edited))
