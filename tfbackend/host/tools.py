"""Where actions find the programs that are not in the system's folders.

PATH is part of every action's key, so it must be the same from every shell and frontend. A tool's folder is
therefore remembered once chosen, and a tool in a temporary environment is copied to the state folder.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sysconfig
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from tfbackend.files import atomically, write_if_changed
from tfbackend.host.programs import find_program
from tfbackend.state.layout import State

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PYTHONS = ("python", "python3")


def in_folders(name: str, folders: Iterable[str]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(folders))


def locate_tools(
    named: Collection[str], needed: Iterable[str], root: Path, state: State, python: str
) -> dict[str, str | None]:
    """The folder for each tool, or None for a missing one. Needed tools that the system has are left out."""
    remembered = _remembered(state)
    folders: dict[str, str | None] = {}
    for name in (*named, *needed):
        if name in remembered and in_folders(Path(name).name, [remembered[name]]):
            folders[name] = remembered[name]
        elif name in named:
            folders[name] = _folder_of(name, root, state)
        elif in_folders(name, SYSTEM_PATH):
            continue
        elif name in _PYTHONS:
            folders[name] = _folder_of_python(name, python, state)
        else:
            folders[name] = _folder_of(name, root, state)
    return folders


def keep_tools(folders: Mapping[str, str | None], root: Path, state: State, python: str) -> None:
    """Remember the folders that were chosen, and put into the state folder the tools that are to be found there."""
    found = {name: folder for name, folder in folders.items() if folder}
    for name, folder in found.items():
        if Path(folder) != state.tools or in_folders(Path(name).name, [folder]):
            continue
        kept = state.tools / Path(name).name
        if name in _PYTHONS:
            with atomically(kept) as scratch:
                os.symlink(python, scratch)  # A copy of an interpreter does not run.
        elif program := on_users_path(name, root):
            with atomically(kept) as scratch:
                shutil.copy(program, scratch)
    if found:
        write_if_changed(state.tools / "folders.json", json.dumps(_remembered(state) | found, sort_keys=True))


def _folder_of(name: str, root: Path, state: State) -> str | None:
    program = on_users_path(name, root)
    if program is None:
        return None
    folder = Path(program).parent
    return state.tools.as_posix() if _is_temporary(folder) else folder.as_posix()


def _folder_of_python(name: str, python: str, state: State) -> str:
    """The folder for `python` or `python3`. The one on PATH would be the frontend's."""
    folder = Path(python).parent
    return folder.as_posix() if in_folders(name, [str(folder)]) else state.tools.as_posix()


def _remembered(state: State) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((state.tools / "folders.json").read_bytes()))
    return {}


def on_users_path(name: str, root: Path) -> str | None:
    return find_program(name, root) or in_folders(name, [sysconfig.get_path("scripts")])


def _is_temporary(folder: Path) -> bool:
    """Whether a folder is in a frontend's build environment or a user's virtual one, both of which get deleted."""
    return (folder.parent / "pyvenv.cfg").exists() or "pip-build-env-" in str(folder)
