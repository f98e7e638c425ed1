"""Finds programs: those that settings name, and those that actions run."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfbackend import process
from tfbackend.files import atomically, sha256
from tfbackend.state.layout import State
from tfbackend.versions import Numbers, numbers

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
AUDITWHEEL = "auditwheel>=6.4"
PATCHELF = "patchelf"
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


def find_patchelf(oldest: Numbers = ()) -> str | None:
    """A patchelf for our own use, after the build. It stays off the actions' PATH, which is in every key."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    programs = filter(None, (in_folders(PATCHELF, [folder]) for folder in folders))
    return next((each for each in programs if numbers(process.capture([each, "--version"]).stdout) >= oldest), None)


def find_named(names: Iterable[str], root: Path) -> dict[str, str]:
    """The program that this shell would run for each of `tools`."""
    return {name: program for name in names if (program := on_users_path(name, root))}


def folder_for_named(program: str, state: State) -> str:
    """The folder on the actions' PATH for one of `tools`. A copy's is named after its content, so it is never stale."""
    folder = Path(program).parent
    return (state.tools / sha256(Path(program))[:16] if _is_temporary(folder) else folder).as_posix()


def locate_needed(names: Iterable[str], root: Path, state: State, python: str) -> dict[str, str | None]:
    """The folder for each program that a tree runs and the system lacks, or None for a missing one."""
    folders: dict[str, str | None] = {}
    for name in names:
        if in_folders(name, SYSTEM_PATH):
            continue
        if name in _PYTHONS:
            folders[name] = _folder_of_python(name, python, state)
        else:
            folders[name] = _folder_of(name, root, state)
    return folders


def keep_tools(folders: Mapping[str, str | None], root: Path, state: State, python: str) -> None:
    """Put into the state folder the tools that are to be found there."""
    found = {name: folder for name, folder in folders.items() if folder}
    for name, folder in found.items():
        kept = Path(folder, Path(name).name)
        if state.tools not in kept.parents:
            continue
        if name in _PYTHONS and kept.parent == state.tools:
            _link(python, kept)  # A copy of an interpreter does not run.
        elif program := on_users_path(name, root):
            _copy(program, kept)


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
    if program is None:  # A frontend may have installed it for an earlier build, which had this same folder.
        return state.tools.as_posix() if (state.tools / name).is_file() else None
    folder = Path(program).parent
    return state.tools.as_posix() if _is_temporary(folder) else folder.as_posix()


def _folder_of_python(name: str, python: str, state: State) -> str:
    """The folder for `python` or `python3`. The one on PATH would be the frontend's."""
    folder = Path(python).parent
    return folder.as_posix() if in_folders(name, [str(folder)]) else state.tools.as_posix()


def _is_temporary(folder: Path) -> bool:
    """Whether a folder is in a frontend's build environment or a user's virtual one, both of which get deleted."""
    return (folder.parent / "pyvenv.cfg").exists() or "pip-build-env-" in str(folder)
