"""The folder that `tfbackend prefetch` makes and `offline` reads. Every path in it is relative, so it can move."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import read_stored, write_if_changed
from tfbackend.ownership import ManagedFiles
from tfbackend.settings.model import Settings

FORMAT = 1


class Bundle(NamedTuple):
    root: Path

    @property
    def manifest(self) -> Path:
        return self.root / "tfbackend-bundle.json"

    @property
    def bazels(self) -> Path:
        return self.root / "bazel"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def packages(self) -> Path:
        return self.root / "packages"

    @property
    def our_packages(self) -> ManagedFiles:
        """The packages that we downloaded. With no manifest, as from 0.1.0, that is every file in the folder."""
        present = [path.name for path in self.packages.glob("*") if path.is_file()]
        return ManagedFiles(self.packages, ".tfbackend-files.json", unlisted=present)

    def mark(self, *, complete: bool) -> None:
        write_if_changed(self.manifest, json.dumps({"format": FORMAT, "complete": complete}) + "\n")

    def is_complete(self) -> bool | None:
        """Whether its prefetch finished, or None for a folder that no prefetch made."""
        stored = read_stored(self.manifest, FORMAT, {"complete": bool})
        return stored["complete"] if stored else None

    def check(self) -> None:
        again = "Run `tfbackend prefetch` on a machine with network, and copy the whole folder."
        complete = self.is_complete()
        if complete is None:
            raise BackendError(f"`offline` names {self.root}, which is not a prefetched folder.", again)
        if not complete:
            raise BackendError(f"The prefetch into {self.root} did not finish.", again)


def offline_bundle(settings: Settings) -> Bundle | None:
    """The prefetched folder that `offline` names, if it names one."""
    return Bundle(settings.offline) if isinstance(settings.offline, Path) else None
