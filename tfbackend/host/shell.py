"""The environment as the user's shell has it, before a frontend changed it for its own temporary Python."""

from __future__ import annotations

import os
import re

import psutil

_FRONTENDS_FOLDER = re.compile(r"[/\\]((pip-)?build-env-\w+|builds-v\d+[/\\]\.tmp\w+)([/\\]|$)")


def users_environment() -> dict[str, str]:
    environ = dict(os.environ)
    is_hook = "_PYPROJECT_HOOKS_BUILD_BACKEND" in environ or "PEP517_BUILD_BACKEND" in environ
    # To isolate a build, pip replaces PYTHONPATH and build empties it. The frontend's own process has the original.
    if is_hook and "PYTHONPATH" in environ and not without_frontends_folders(environ["PYTHONPATH"], os.pathsep):
        try:
            environ["PYTHONPATH"] = psutil.Process(os.getppid()).environ().get("PYTHONPATH", "")
        except psutil.Error:
            environ["PYTHONPATH"] = ""
    return environ


def without_frontends_folders(search_path: str, separator: str) -> list[str]:
    """The folders of a PATH or a PYTHONPATH, less those of the temporary environments of pip, build and uv."""
    return [folder for folder in search_path.split(separator) if folder and not _FRONTENDS_FOLDER.search(folder)]
