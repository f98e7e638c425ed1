"""Finds, downloads and checks the wheel that `prebuilt` names, which spares an editable install its compile."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import sys_tags
from packaging.version import Version

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import read_text, short_hash
from tfbackend.host.python import running_python
from tfbackend.ownership import ManagedFiles
from tfbackend.products.editable.choice import AUTO, Choice, choose
from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.wheelfile import Wheel, open_wheel
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.locks import prebuilt_lock
from tfbackend.state.venvs import pip, python_with_pip, with_uvs_sources

# Nobody edits more than this by hand, so the wheel must be from another commit.
_MOST_EDITED_SHARE = 0.2
_ALWAYS_ALLOWED_EDITS = 20
# Holds a hash of where pip was told to look. It is there only for a wheel that can never change.
_IMMUTABLE_MARKER = "final"
_SOURCES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_CONFIG_FILE")


class Unfit(BackendError):
    """The wheel is from too different a commit, so another may do."""


def is_auto(settings: Settings) -> bool:
    return (settings.prebuilt or "").lower() == AUTO


def candidates(job: Job) -> list[Choice]:
    """The wheels to try, best first. There are several only where `auto` finds none that was made for this commit."""
    if not is_auto(job.settings):
        return [Choice(job.settings.prebuilt or "", why="")]
    choices = choose(job.tree, job.settings, job.state)
    promised = re.search(r"^Version: *(\S+)", job.promised_metadata, re.MULTILINE)
    return [each for each in choices if promised and each.requirement.endswith(f"=={promised[1]}")] or choices


@contextlib.contextmanager
def open_prebuilt(job: Job, choice: Choice) -> Iterator[Wheel]:
    """Open a wheel, downloaded if need be."""
    given, tree = choice.requirement, job.tree
    version = None if is_auto(job.settings) else tree.version  # `auto` has its reasons for any other.
    if given.lower().endswith(".whl") and "://" not in given:
        with open_wheel(tree.root / os.path.expanduser(given)) as wheel:
            _check_release(wheel, version)
            yield wheel
        return
    requirement = _as_requirement(given)
    is_bare_name = not requirement.specifier and not requirement.url
    if is_bare_name and tree.version and "nightly" not in requirement.name:
        given = f"{requirement.name}=={tree.version}"
    with prebuilt_lock(job.state), open_wheel(stored_wheel(given, job.settings, job.state)) as wheel:
        _check_release(wheel, version)
        yield wheel


def _check_release(wheel: Wheel, version: str | None) -> None:
    """Refuse a wheel of another release than the checkout's `version`, or for another Python."""
    if version and Version(version).release[:3] != wheel.version.release[:3]:
        raise BackendError(
            f"{wheel.path.name} does not match this checkout, which is version {version}.",
            f'Set `prebuilt` to "auto" or to a wheel of {version}, or check out v{wheel.version.base_version}.',
        )
    if wheel.tags.isdisjoint(sys_tags()):
        raise BackendError(
            f"{wheel.path.name} does not fit this Python, which takes {next(iter(sys_tags()))}.",
            "Name the wheel for this Python and platform, or give a requirement and let pip choose.",
        )


def check_similarity(wheel: Wheel, overlay: Overlay) -> None:
    """Refuse a wheel whose Python files show that it is from another commit."""
    live, edited = len(overlay.live), len(overlay.edited)
    if not live or edited > max(_ALWAYS_ALLOWED_EDITS, _MOST_EDITED_SHARE * live):
        raise Unfit(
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
            f"`prebuilt` is {given!r}, which is neither a .whl file nor a requirement.",
            'Give "auto", a path, or something like tensorflow-cpu==2.15.0.',
        ) from None


def stored_wheel(requirement: str, settings: Settings, state: State) -> Path:
    """Download the wheel for a requirement, unless it is cached. A failed download keeps the cached one."""
    folder = state.prebuilt / short_hash(requirement, running_python().abi)
    sources = short_hash(*map(with_uvs_sources(os.environ).get, _SOURCES))
    cached = next(folder.glob("*.whl"), None)
    if cached and read_text(folder / _IMMUTABLE_MARKER) == sources:
        return cached
    console.announce(f"Downloading {requirement}")
    try:
        with ManagedFiles(folder, "files.json", unlisted=[cached.name] if cached else []).replaced() as staging:
            log = _download(requirement, staging, settings, state)
            # An index never replaces a version's file. A folder or a page of links may,
            # and a range or a URL may come to mean another.
            is_pinned = re.fullmatch(r"[\w.-]+ *== *[\w.+!]+", requirement)
            if is_pinned and not re.search(r"^\S+ (Looking in links.*https?://|Processing )", log, re.MULTILINE):
                (staging / _IMMUTABLE_MARKER).write_text(sources, encoding="ascii")
    except BackendError:
        if not (cached and settings.offline):
            raise
        console.warn(f"`offline` is on, so the stored {cached.name} is used. There may be a newer one.")
    return next(folder.glob("*.whl"))


def _download(requirement: str, folder: Path, settings: Settings, state: State) -> str:
    downloader = python_with_pip(running_python().executable, settings, state)
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        listing = Path(scratch, "requirements.txt")  # A URL may be signed, and every user can read a command line.
        listing.write_text(requirement, encoding="utf-8")
        arguments = ["download", "--no-deps", "--only-binary=:all:", f"--dest={folder}", f"--requirement={listing}"]
        return pip(downloader, arguments, settings, "pip could not download `prebuilt`.")
