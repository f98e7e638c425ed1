"""The environment as the user's shell has it, before a frontend changed it for its own temporary Python."""

from __future__ import annotations

import contextlib
import os
import re

import psutil

_FRONTENDS_FOLDER = re.compile(r"[/\\]((pip-)?build-env-\w+|builds-v\d+[/\\]\.tmp\w+)([/\\]|$)")


def users_environment() -> dict[str, str]:
    environ = dict(os.environ)
    if _was_replaced(environ.get("PYTHONPATH")):
        environ["PYTHONPATH"] = _frontends_own("PYTHONPATH")
    return environ


def without_frontends_folders(search_path: str, separator: str) -> list[str]:
    """The folders of a PATH or a PYTHONPATH, less those of the temporary environments of pip, build and uv."""
    return [folder for folder in search_path.split(separator) if folder and not _FRONTENDS_FOLDER.search(folder)]


def _was_replaced(python_path: str | None) -> bool:
    """To isolate a build, pip puts a folder of its own in the place of PYTHONPATH, and build empties it."""
    is_hook = "_PYPROJECT_HOOKS_BUILD_BACKEND" in os.environ or "PEP517_BUILD_BACKEND" in os.environ
    return is_hook and python_path is not None and not without_frontends_folders(python_path, os.pathsep)


def _frontends_own(name: str) -> str:
    """A variable as the frontend was started with it."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(os.getppid()).environ().get(name, "")
    return ""
