"""The folder that `tfbackend prefetch` makes and `offline` reads. Every path in it is relative, so it can move."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import read_text, write_if_changed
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

    def mark(self, *, complete: bool) -> None:
        write_if_changed(self.manifest, json.dumps({"format": FORMAT, "complete": complete}) + "\n")

    def check(self) -> None:
        again = "Run `tfbackend prefetch` on a machine with network, and copy the whole folder."
        try:
            stored = json.loads(read_text(self.manifest))
            newer = stored["format"] > FORMAT
            complete = stored["complete"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise BackendError(f"`offline` names {self.root}, which is not a prefetched folder.", again) from None
        if newer:
            raise BackendError(f"{self.root} was prefetched by a newer tfbackend.", "Upgrade tfbackend.")
        if not complete:
            raise BackendError(f"The prefetch into {self.root} did not finish.", again)


def offline_bundle(settings: Settings) -> Bundle | None:
    """The prefetched folder that `offline` names, if it names one."""
    return Bundle(settings.offline) if isinstance(settings.offline, Path) else None
