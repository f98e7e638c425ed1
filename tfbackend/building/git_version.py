"""Keeps TensorFlow's note of the git branch true, from which it takes `tf.__git_version__`.

A repository rule has the tree's script write the branch's name into `@local_config_git`, with a link to its file in
`.git`. Bazel does not run that rule again when `git gc` packs that file away, nor in recent trees after a switch of
branch. Either fails the build, so we run the script again.
"""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from tfbackend import process

_SCRIPT = "tensorflow/tools/git/gen_git_source.py"


def refresh_git_version(root: Path, output_base: Path, python: str) -> None:
    for note in output_base.glob("external/*local_config_git/gen/spec.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, AttributeError):
            noted = json.loads(note.read_bytes())
            if (noted.get("branch"), noted["git"]) != _branch_and_whether_readable(root / ".git"):
                # The rule's own spelling of the root, so that a fresh output base would get the same note.
                process.capture([python, root / _SCRIPT, "--configure", f"{root}/", "--gen_root_path", note.parent])


def _branch_and_whether_readable(git_folder: Path) -> tuple[str | None, bool]:
    """What the script would note now. It cannot read a linked work tree, or a branch that has been packed."""
    if not git_folder.is_dir():
        return None, False
    kind, _, branch = (git_folder / "HEAD").read_text("utf-8").strip().partition(" ")
    if kind != "ref:":
        return None, True
    return branch, (git_folder / branch).exists()
