"""The name and version that an sdist fixes for every wheel built from it (PEP 643)."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import read_text

FILE = ".tfbackend-sdist.json"
FORMAT = 1


class Identity(NamedTuple):
    """A wheel's name and version, where known, and the variables that make the tree produce them."""

    name: str | None
    version: str | None
    variables: dict[str, str]

    def is_named_as(self, other: Identity) -> bool:
        return (self.name, self.version) == (other.name, other.version)


def to_json(identity: Identity) -> str:
    return json.dumps({"format": FORMAT, **identity._asdict()}, indent=2, sort_keys=True) + "\n"


def read_frozen(root: Path) -> Identity | None:
    text = read_text(root / FILE)
    if not text:
        return None
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise BackendError("This sdist was made by a newer tfbackend.", "Upgrade tfbackend.")
        return Identity(str(stored["name"]), str(stored["version"]), dict(stored["variables"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BackendError(f"{root / FILE} is damaged.", "Unpack the sdist again.") from None
