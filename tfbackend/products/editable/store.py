"""The prebuilt wheels that have been downloaded, each in a folder for the requirement that named it."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.files import read_text, short_hash
from tfbackend.host.python import running_python
from tfbackend.ownership import OurFiles
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import pip, python_with_pip, with_uvs_sources

# Holds a hash of where pip was told to look. It is there only for a wheel that can never change.
_FINAL = "final"
_SOURCES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_CONFIG_FILE")


def stored_wheel(requirement: str, settings: Settings, state: State) -> Path:
    """The wheel that the requirement means today. The earlier one stays until its replacement is whole."""
    folder = state.prebuilt / short_hash(requirement, running_python().abi)
    sources = short_hash(*map(with_uvs_sources(os.environ).get, _SOURCES))
    earlier = next(folder.glob("*.whl"), None)
    if earlier and read_text(folder / _FINAL) == sources:
        return earlier
    console.announce(f"Downloading {requirement}")
    try:
        with OurFiles(folder, "files.json", unlisted=[earlier.name] if earlier else []).replaced() as staging:
            said = _download(requirement, staging, settings, state)
            # An index never replaces a version's file. A folder or a page of links may,
            # and a range or a URL may come to mean another.
            is_pinned = re.fullmatch(r"[\w.-]+ *== *[\w.+!]+", requirement)
            if is_pinned and not re.search("^(Looking in links.*https?://|Processing )", said, re.MULTILINE):
                (staging / _FINAL).write_text(sources, encoding="ascii")
    except BackendError:
        if not (earlier and settings.offline):
            raise
        console.warn(f"`offline` is on, so the stored {earlier.name} is used. There may be a newer one.")
    return next(folder.glob("*.whl"))


def _download(requirement: str, folder: Path, settings: Settings, state: State) -> str:
    downloader = python_with_pip(running_python().executable, settings, state)
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        listing = Path(scratch, "requirements.txt")  # A URL may be signed, and every user can read a command line.
        listing.write_text(requirement, encoding="utf-8")
        arguments = ["download", "--no-deps", "--only-binary=:all:", f"--dest={folder}", f"--requirement={listing}"]
        return pip(downloader, arguments, settings, "pip could not download `prebuilt`.")
