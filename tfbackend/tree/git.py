"""Asks git about a checkout: its files, their changes, and its place in TensorFlow's history."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.errors import BackendError
from tfbackend.files import is_partial, read_text
from tfbackend.tree.model import Tree

_NEVER = {".git", ".hg", "__pycache__", ".bazelrc.user", ".tf_configure.bazelrc", "xla_configure.bazelrc"}
_NEVER_AT_THE_TOP = {"dist", "wheelhouse"}
_RECENT_COMMITS = 100
_LAST_DAY_IN_SOURCES = datetime.date(2026, 1, 16)
_MAIN_BRANCHES = ("refs/remotes/*/master", "refs/remotes/*/main", "refs/heads/master", "refs/heads/main")


def git(root: Path, *arguments: str) -> str | None:
    result = process.capture(["git", *arguments], cwd=root)
    return result.stdout if result.ok else None


def head_commit(root: Path) -> str | None:
    """The checkout's commit. Unpacked sources have none, though they may lie in a packager's repository."""
    if not (root / ".git").exists() and git(root, "cat-file", "-e", "HEAD:./") is None:
        return None
    return (git(root, "rev-parse", "HEAD") or "").strip() or None


def has_edits(root: Path) -> bool:
    """Whether tracked files differ from the commit."""
    return bool(edited_files(root, "HEAD"))


def tracked_files(tree: Tree) -> dict[str, bool] | None:
    """Each tracked path and whether git has it as executable. None where git does not track this tree."""
    listed = process.capture(["git", "ls-files", "-z", "--stage", "--recurse-submodules"], cwd=tree.root)
    if not listed.ok and (tree.root / ".git").exists():
        # Walking the folder instead would pack ignored files, which may be private.
        raise BackendError(f"git cannot list this checkout's files.\n{listed.tail}", "Install git, or do as it says.")
    entries = listed.stdout.split("\0")
    files = {entry.partition("\t")[2]: entry.startswith("100755") for entry in entries if entry}
    return files if tree.workspace_file in files else None


def untracked_files(root: Path) -> list[str]:
    return (git(root, "ls-files", "-z", "--others", "--exclude-standard") or "").split("\0")[:-1]


def ignored_files(root: Path) -> set[str]:
    return set((git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard") or "").split("\0")[:-1])


def edited_files(root: Path, commit: str) -> set[str] | None:
    """The tracked files that differ from a commit's, or None where git cannot tell."""
    listed = git(root, "diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
    return None if listed is None else set(listed.split("\0")[:-1])


def uncommitted_files(root: Path) -> set[str]:
    return files_unlike(root, "HEAD")


def files_unlike(root: Path, commit: str) -> set[str]:
    """Those in the work tree that differ from a commit's, or that git does not track."""
    return {*(edited_files(root, commit) or ()), *untracked_files(root)}


def deleted_files(root: Path) -> set[str]:
    """The files that have been deleted in the work tree or by a recent commit."""
    only_deleted = ("--name-only", "--no-renames", "--relative", "--diff-filter=D", "-z")
    recent = git(root, "rev-list", "--first-parent", f"--max-count={_RECENT_COMMITS}", "HEAD") or ""
    commits = recent.split()
    oldest_and_newest = {*commits[:1], *commits[-1:]}
    listed = (git(root, "diff", *only_deleted, commit, "--") or "" for commit in oldest_and_newest)
    return {name for text in listed for name in text.split("\0") if name}


def walk_files(root: Path, start: Path, skipped: Container[Path], *, strict: bool = False) -> Iterator[str]:
    """The files below `start` without git's help, leaving out what builds and developers leave behind.

    A folder that cannot be read, such as one that a container left as root's, is an error only if `strict`.
    """
    try:
        entries = list(os.scandir(start))
    except OSError:
        if strict:
            raise
        return
    for entry in entries:
        path = Path(entry.path)
        if _is_build_artifact(entry) or (start == root and entry.name in _NEVER_AT_THE_TOP):
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield path.relative_to(root).as_posix()
        elif path not in skipped and not os.path.exists(path / "pyvenv.cfg"):
            yield from walk_files(root, path, skipped, strict=strict)


def _is_build_artifact(entry: os.DirEntry[str]) -> bool:
    if entry.name in _NEVER or is_partial(Path(entry.path)):
        return True
    is_rc_backup = entry.name.startswith(".tf_configure.bazelrc")
    is_bazels_link = entry.name.startswith("bazel-") and entry.is_symlink()
    return is_rc_backup or is_bazels_link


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


def branch_start(tree: Tree) -> str | None:
    """The commit after which the changes are the user's own: a release's tag, or else where the branch began."""
    release = (tree.version or "").partition("-")[0]
    tag = release_tag(tree.root, release) if release else None
    start = ancestor(tree.root, tag) if tag else fork_point(tree.root)
    return start.commit if start else None


def changes_since(root: Path, commit: str) -> list[str]:
    """The files that differ from a commit's, less those of an environment or a tfbackend that git does not ignore."""
    untracked = untracked_files(root)
    environments = (name.removesuffix("pyvenv.cfg") for name in untracked if name.endswith("/pyvenv.cfg"))
    others = (*environments, "third_party/tfbackend/")
    return sorted(name for name in {*(edited_files(root, commit) or ()), *untracked} if not name.startswith(others))


def changed_modules(tree: Tree) -> list[str]:
    """The Python files, other than tests, that the user's branch has changed or added."""
    start = branch_start(tree)
    changed = changes_since(tree.root, start) if start else []
    return [name for name in changed if name.endswith(".py") and not name.endswith("_test.py")]


def ancestor(root: Path, name: str) -> Ancestor | None:
    described = git(root, "log", "-1", "--format=%H %ct", name, "--")
    since = git(root, "rev-list", "--count", f"{name}..HEAD")
    if not described or not since:
        return None
    commit, seconds = described.split()[-2:]
    return Ancestor(commit, datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc).date(), int(since))


def day_in_sources(root: Path) -> datetime.date | None:
    """The day that the sources name as their own, which dates a copy that has no history.

    Upstream moved it daily, and then left it. Every later tree names that last day.
    """
    text = read_text(root / "tensorflow/python/compat/compat.py")
    found = re.search(r"^_FORWARD_COMPATIBILITY_HORIZON = datetime.date\((\d{4}), (\d+), (\d+)\)", text, re.MULTILINE)
    try:
        day = datetime.date(*map(int, found.groups())) if found else None
    except ValueError:
        return None
    return None if day == _LAST_DAY_IN_SOURCES else day


def day_of_files(root: Path) -> datetime.date:
    """The day of the oldest file at the top. An archive from GitHub gives every file the time of its commit."""
    oldest = min(path.stat().st_mtime for path in root.iterdir() if path.is_file())
    return datetime.datetime.fromtimestamp(oldest, datetime.timezone.utc).date()
