"""A wheel's name and version, and the file in which an sdist pins them for every wheel built from it (PEP 643)."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import read_stored

SDIST_FILE = ".tfbackend-sdist.json"
FORMAT = 1
LABEL = "label"  # Kept among the variables, though the tree never sees it.


class Identity(NamedTuple):
    """A wheel's name and version, where known, and the variables that make the tree produce them."""

    name: str | None
    version: str | None
    variables: dict[str, str]

    @property
    def label(self) -> str | None:
        """The local part that the version is given after the build."""
        return self.variables.get(LABEL)

    def is_named_as(self, other: Identity) -> bool:
        return (self.name, self.version) == (other.name, other.version)


def with_label(version: str, label: str | None) -> str:
    return f"{version.partition('+')[0]}+{label}" if label else version


def to_json(identity: Identity) -> str:
    return json.dumps({"format": FORMAT, **identity._asdict()}, indent=2, sort_keys=True) + "\n"


def read_sdist_identity(root: Path) -> Identity | None:
    path = root / SDIST_FILE
    if not path.is_file():
        return None
    stored = read_stored(path, FORMAT, {"name": str, "version": str, "variables": dict})
    if stored is None:
        raise BackendError(f"{path} is damaged.", "Unpack the sdist again.")
    variables = {name: str(value) for name, value in stored["variables"].items()}
    return Identity(stored["name"], stored["version"], variables)
