"""Finding the program that a setting names."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path


def find_program(name: str, root: Path) -> str | None:
    """The program for a name, which is looked up on PATH, or for a path, which starts at the checkout."""
    if is_path(name):
        name = os.path.normpath(root / os.path.expanduser(name))
    found = shutil.which(name)
    return os.path.abspath(found) if found else None


def is_path(name: str) -> bool:
    return "/" in name or os.sep in name


def real_path(path: str) -> str:
    return Path(os.path.realpath(path)).as_posix()


def is_script(program: Path) -> bool:
    with contextlib.suppress(OSError), program.open("rb") as stream:
        return stream.read(2) == b"#!"
    return False
