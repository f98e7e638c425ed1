"""The files that a plan needs written, and where its rc goes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend import rcfile
from tfbackend.files import short_hash
from tfbackend.state.layout import State
from tfbackend.tree.model import Tree


class PlannedFile(NamedTuple):
    path: Path
    text: str
    mode: int | None = None


class PlacedRc(NamedTuple):
    path: Path
    text: str
    startup: tuple[str, ...]  # For the command line: which rc files Bazel is to read.


def place_rc(tree: Tree, state: State, rc_text: str) -> PlacedRc:
    """The rc in the checkout if the tree imports it there, so that Bazel typed by hand shares the build."""
    if tree.imports_generated_rc and tree.writable:
        return PlacedRc(tree.generated_rc, rc_text, tuple(tree.rc_files.startup))
    return rc_outside(tree, rc_text, state.generated / f"{short_hash(tree.lasting_name)}.bazelrc")


def rc_outside(tree: Tree, rc_text: str, path: Path) -> PlacedRc:
    """The rc for a place outside the checkout."""
    files = tree.rc_files
    if not tree.imports_generated_rc or files.workspace is None:
        return PlacedRc(path, rc_text, tuple(files._replace(named=(path, *files.named)).startup))
    # An rc in the checkout cannot be overruled, only left out, so the tree's own is read from a copy.
    files = files._replace(workspace=None, home=None, named=(path, *files.named))
    return PlacedRc(path, _inlined(tree, rc_text), tuple(files.startup))


def _inlined(tree: Tree, rc_text: str) -> str:
    """The tree's .bazelrc with our options in place of its import of them, and then the user's own rc."""

    def imports_ours(row: str) -> bool:
        return any(rcfile.imported(line, tree.root) == tree.generated_rc for line in rcfile.parse(row))

    rows = tree.bazelrc.splitlines()
    place = next((number for number, row in enumerate(rows) if imports_ours(row)), len(rows))
    home = f"try-import {rcfile.quote(tree.rc_files.home.as_posix())}\n" if tree.rc_files.home else ""
    return "\n".join([*rows[:place], rc_text, *rows[place + 1 :], home])
