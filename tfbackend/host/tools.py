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
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfbackend.files import atomically, write_if_changed
from tfbackend.host.programs import find_program
from tfbackend.state import State

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PYTHONS = ("python", "python3")


def in_folders(name: str, folders: Iterable[str]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(folders))


def locate_tools(
    named: Iterable[str], needed: Iterable[str], root: Path, state: State, python: str
) -> dict[str, str | None]:
    """The folder for each tool, or None for a missing one. Needed tools that the system has are left out."""
    remembered = _remembered(state)
    folders: dict[str, str | None] = {}
    for name in (*named, *needed):
        if name in remembered and in_folders(Path(name).name, [remembered[name]]):
            folders[name] = remembered[name]
        elif name in _PYTHONS and name not in named:
            # The one on PATH is the frontend's, and a copy of an interpreter does not run.
            if not in_folders(name, SYSTEM_PATH):
                beside = in_folders(name, [os.path.dirname(python)])
                folders[name] = (Path(python).parent if beside else state.tools).as_posix()
        elif name in named or not in_folders(name, SYSTEM_PATH):
            program = on_users_path(name, root)
            folder = program and Path(program).parent
            folders[name] = (state.tools if _is_temporary(folder) else folder).as_posix() if folder else None
    return folders


def keep_tools(folders: Mapping[str, str | None], root: Path, state: State, python: str) -> None:
    found = {name: folder for name, folder in folders.items() if folder}
    for name, folder in found.items():
        program = python if name in _PYTHONS else on_users_path(name, root)
        if program and Path(folder) == state.tools and not in_folders(Path(name).name, [folder]):
            with atomically(state.tools / Path(name).name) as scratch:
                (os.symlink if name in _PYTHONS else shutil.copy)(program, scratch)
    if found:
        write_if_changed(state.tools / "folders.json", json.dumps(_remembered(state) | found, sort_keys=True))


def _remembered(state: State) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((state.tools / "folders.json").read_bytes()))
    return {}


def on_users_path(name: str, root: Path) -> str | None:
    return find_program(name, root) or in_folders(name, [sysconfig.get_path("scripts")])


def _is_temporary(folder: Path) -> bool:
    """Frontends delete their build environments, and users delete their virtual ones."""
    return (folder.parent / "pyvenv.cfg").exists() or "pip-build-env-" in str(folder)
