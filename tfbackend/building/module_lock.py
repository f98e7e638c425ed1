"""Keeps a copy of MODULE.bazel.lock beside the downloads that it names.

Without that file, Bazel cannot use the registry's files that it has stored, and rules_python asks its index again.
TensorFlow has git ignore it, so a fresh clone and an sdist lack it.
"""

from __future__ import annotations

from pathlib import Path

from tfbackend.files import read_text, short_hash, write_if_changed
from tfbackend.plan.model import Facts
from tfbackend.state.bundle import offline_bundle
from tfbackend.tree.dependencies import MODULE_FILE
from tfbackend.tree.git import git

_LOCK = f"{MODULE_FILE}.lock"


def keep_lock(facts: Facts, folder: Path) -> None:
    lock = facts.tree.root / _LOCK
    if facts.tree.dependencies.bzlmod and lock.is_file():
        write_if_changed(_copy_in(folder, facts), lock.read_bytes())


def supply_missing_lock(facts: Facts, folder: Path) -> None:
    if not (facts.tree.root / _LOCK).exists():
        _supply_lock(facts, folder)


def supply_lock_for_offline(facts: Facts) -> None:
    bundle = offline_bundle(facts.settings)
    if not facts.settings.offline or not facts.tree.dependencies.bzlmod:
        return
    if bundle is None:
        supply_missing_lock(facts, facts.state.generated)
    elif not git(facts.tree.root, "ls-files", _LOCK):  # One that Bazel left may be from before the last `git pull`.
        _supply_lock(facts, bundle.root)


def _supply_lock(facts: Facts, folder: Path) -> None:
    copy = _copy_in(folder, facts)
    if facts.tree.dependencies.bzlmod and copy.is_file():
        write_if_changed(facts.tree.root / _LOCK, copy.read_bytes())


def _copy_in(folder: Path, facts: Facts) -> Path:
    return folder / f"module-lock-{short_hash(facts.bazel, read_text(facts.tree.root / MODULE_FILE))}.json"
