"""Keeps a copy of MODULE.bazel.lock beside the downloads that it names.

Without that file, Bazel cannot use the registry's files that it has stored, and rules_python asks its index again.
TensorFlow has git ignore it, so a fresh clone and an sdist lack it.
"""

from __future__ import annotations

from pathlib import Path

from tfbackend import console
from tfbackend.files import read_text, short_hash, write_if_changed
from tfbackend.plan.model import Facts
from tfbackend.secrets import login_in
from tfbackend.state.bundle import offline_bundle
from tfbackend.tree.dependencies import MODULE_FILE
from tfbackend.tree.git import git

_LOCK = f"{MODULE_FILE}.lock"


def keep_lock(facts: Facts, folder: Path) -> None:
    lock = facts.tree.root / _LOCK
    if not facts.tree.dependencies.bzlmod or not lock.is_file():
        return
    if any(map(login_in, facts.requested().values("registry"))):
        console.warn(f"{_LOCK} may repeat the login of a --registry, so no copy is kept. Put the login in ~/.netrc.")
    else:
        write_if_changed(_copy_in(folder, facts), lock.read_bytes())


def supply_missing_lock(facts: Facts, folder: Path) -> None:
    if not (facts.tree.root / _LOCK).exists():
        _supply_lock(facts, folder)


def supply_lock_for_offline(facts: Facts) -> None:
    bundle = offline_bundle(facts.settings)
    if not facts.settings.offline or not facts.tree.dependencies.bzlmod:
        return
    if bundle and _is_left_by_bazel(facts.tree.root):  # It may be from before the last `git pull`.
        _supply_lock(facts, bundle.root)
    else:
        supply_missing_lock(facts, bundle.root if bundle else facts.state.generated)


def _is_left_by_bazel(root: Path) -> bool:
    """Whether the checkout's own git ignores the lock. Any other lock is the user's."""
    return (root / ".git").exists() and bool(git(root, "check-ignore", _LOCK))


def _supply_lock(facts: Facts, folder: Path) -> None:
    copy = _copy_in(folder, facts)
    if facts.tree.dependencies.bzlmod and facts.tree.writable and copy.is_file():
        write_if_changed(facts.tree.root / _LOCK, copy.read_bytes())


def _copy_in(folder: Path, facts: Facts) -> Path:
    return folder / f"module-lock-{short_hash(facts.bazel, read_text(facts.tree.root / MODULE_FILE))}.json"
