"""Finds programs: those that settings name, and those that actions run."""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import shutil
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfbackend.files import atomically, sha256, write_if_changed
from tfbackend.state.layout import State

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PYTHONS = ("python", "python3")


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


def in_folders(name: str, folders: Iterable[str]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(folders))


def on_users_path(name: str, root: Path) -> str | None:
    return find_program(name, root) or in_folders(name, [sysconfig.get_path("scripts")])


def find_named(names: Iterable[str], root: Path, state: State) -> dict[str, str]:
    """The program for each of `tools`: the one that this shell would run, or else the one that was used last."""
    found = {name: on_users_path(name, root) or _as_remembered(name, state) for name in names}
    return {name: program for name, program in found.items() if program}


def folder_for_named(program: str, state: State) -> str:
    """The folder on the actions' PATH for one of `tools`. A copy's is named after its content, so it is never stale."""
    folder = Path(program).parent
    return (state.tools / sha256(Path(program))[:16] if _is_temporary(folder) else folder).as_posix()


def locate_needed(names: Iterable[str], root: Path, state: State, python: str) -> dict[str, str | None]:
    """The folder for each program that a tree runs and the system lacks, or None for a missing one."""
    folders: dict[str, str | None] = {}
    for name in names:
        if remembered := _as_remembered(name, state):
            folders[name] = Path(remembered).parent.as_posix()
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
        kept = Path(folder, Path(name).name)
        if state.tools not in kept.parents:
            continue
        if name in _PYTHONS and kept.parent == state.tools:
            _link(python, kept)  # A copy of an interpreter does not run.
        elif program := on_users_path(name, root):
            _copy(program, kept)
    if by_name := {name: folder for name, folder in found.items() if not is_path(name)}:
        write_if_changed(state.tools / "folders.json", json.dumps(_remembered(state) | by_name, sort_keys=True))


def _link(program: str, kept: Path) -> None:
    if not kept.exists():
        with atomically(kept) as scratch:
            os.symlink(program, scratch)


def _copy(program: str, kept: Path) -> None:
    if not (kept.exists() and filecmp.cmp(program, kept, shallow=False)):
        with atomically(kept) as scratch:
            shutil.copy(program, scratch)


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


def _as_remembered(name: str, state: State) -> str | None:
    """The program of that name that an earlier build used. A path is never remembered: it starts at a checkout."""
    folder = None if is_path(name) else _remembered(state).get(name)
    return in_folders(name, [folder]) if isinstance(folder, str) else None


def _remembered(state: State) -> dict[str, object]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((state.tools / "folders.json").read_bytes()))
    return {}


def _is_temporary(folder: Path) -> bool:
    """Whether a folder is in a frontend's build environment or a user's virtual one, both of which get deleted."""
    return (folder.parent / "pyvenv.cfg").exists() or "pip-build-env-" in str(folder)
