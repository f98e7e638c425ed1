"""The wheel that `prebuilt` names, which spares an editable install its compile."""

from __future__ import annotations

import os
import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import sys_tags
from packaging.version import Version

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.files import atomically, remove, short_hash
from tfbackend.host.python import running_python
from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.wheelfile.reading import Wheel
from tfbackend.settings.model import Settings
from tfbackend.settings.secrets import without_login
from tfbackend.state.layout import State
from tfbackend.state.venvs import pip, python_with_pip
from tfbackend.tree.model import Tree

# Nobody edits more than this by hand, so the wheel must be from another commit.
_MOST_EDITED_SHARE = 0.2
_ALWAYS_ALLOWED_EDITS = 20


def find_prebuilt(given: str, tree: Tree, settings: Settings, state: State) -> Path:
    """The file that a path, a URL or a requirement stands for, downloaded if need be."""
    if given.lower().endswith(".whl") and "://" not in given:
        return tree.root / os.path.expanduser(given)
    requirement = _as_requirement(given)
    is_bare_name = not requirement.specifier and not requirement.url
    if is_bare_name and tree.version and "nightly" not in requirement.name:
        given = f"{requirement.name}=={tree.version}"
    python = running_python()
    folder = state.prebuilt / short_hash(given, python.abi)
    pinned = re.fullmatch(r"[\w.-]+ *== *[\w.+!]+", given)
    if not (pinned and folder.is_dir()):  # A range or a URL may mean another file by now.
        remove(folder)
        console.announce(f"Downloading {requirement.name}")
        downloader = python_with_pip(python.executable, settings, state)
        with atomically(folder) as scratch:
            arguments = ["download", "--no-deps", "--only-binary=:all:", "--dest", str(scratch), given]
            pip(downloader, arguments, settings, "pip could not download `prebuilt`.")
    return next(folder.glob("*.whl"))


def check_release(wheel: Wheel, version: str | None) -> None:
    """Refuse a wheel of another release than the checkout's `version`, or for another Python."""
    if version and Version(version).release[:3] != wheel.version.release[:3]:
        raise BackendError(
            f"{wheel.path.name} does not match this checkout, which is version {version}.",
            f"Name a wheel of {version} in `prebuilt`, or check out v{wheel.version.base_version}.",
        )
    if wheel.tags.isdisjoint(sys_tags()):
        raise BackendError(
            f"{wheel.path.name} does not fit this Python, which takes {next(iter(sys_tags()))}.",
            "Name the wheel for this Python and platform, or give a requirement and let pip choose.",
        )


def check_likeness(wheel: Wheel, overlay: Overlay) -> None:
    """Refuse a wheel whose Python files show that it is from another commit."""
    live, edited = len(overlay.live), len(overlay.edited)
    if not live or edited > max(_ALWAYS_ALLOWED_EDITS, _MOST_EDITED_SHARE * live):
        raise BackendError(
            f"{wheel.path.name} does not match this checkout: only {live - edited} of "
            f"its Python files are the same here, and {edited} differ.",
            "Check out the commit that it was built from, or name a wheel that is nearer to this one.",
        )


def _as_requirement(given: str) -> Requirement:
    is_bare_url = "://" in given and " @" not in given
    try:
        return Requirement(f"wheel @ {given}" if is_bare_url else given)
    except InvalidRequirement:
        raise BackendError(
            f"`prebuilt` is {without_login(given)!r}, which is neither a .whl file nor a requirement.",
            "Give a path, or something like tensorflow-cpu==2.15.0.",
        ) from None
