"""Where a checkout stands in TensorFlow's history: on a release, or on the main branch of some day."""

from __future__ import annotations

import datetime
import re
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text
from tfbackend.tree.listing import git, head_commit

_MAIN_BRANCHES = ("refs/remotes/*/master", "refs/remotes/*/main", "refs/heads/master", "refs/heads/main")


class Ancestor(NamedTuple):
    commit: str
    day: datetime.date  # In UTC.
    commits_since: int


def release_tag(root: Path, release: str) -> str | None:
    """The nearest tag of this release, or of one of its candidates, that HEAD descends from."""
    patterns = (f"--match=v{release}", f"--match=v{release}-rc[0-9]", f"--match=v{release}-rc[0-9][0-9]")
    described = git(root, "describe", "--tags", "--abbrev=0", *patterns) if head_commit(root) else None
    return described.strip() if described else None


def fork_point(root: Path) -> Ancestor | None:
    """The last commit that HEAD shares with the main branch. A remote's counts first, as yours may hold your work."""
    if head_commit(root) is None:
        return None
    branches = (git(root, "for-each-ref", "--format=%(refname)", *_MAIN_BRANCHES) or "").split()
    remote = [branch for branch in branches if branch.startswith("refs/remotes/")]
    upstream = [branch for branch in remote if branch.startswith("refs/remotes/upstream/")]
    shared = git(root, "merge-base", "HEAD", *(upstream or remote or branches)) if branches else None
    return ancestor(root, (shared or "HEAD").strip())


def ancestor(root: Path, name: str) -> Ancestor | None:
    described = git(root, "log", "-1", "--format=%H %ct", name, "--")
    since = git(root, "rev-list", "--count", f"{name}..HEAD")
    if not described or not since:
        return None
    commit, seconds = described.split()[-2:]
    return Ancestor(commit, datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc).date(), int(since))


def day_in_sources(root: Path) -> datetime.date | None:
    """The day that the sources name as their own. Upstream moves it daily, so it dates a copy that has no history."""
    text = read_text(root / "tensorflow/python/compat/compat.py")
    found = re.search(r"^_FORWARD_COMPATIBILITY_HORIZON = datetime.date\((\d{4}), (\d+), (\d+)\)", text, re.MULTILINE)
    try:
        return datetime.date(*map(int, found.groups())) if found else None
    except ValueError:
        return None
