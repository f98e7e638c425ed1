"""Reading the JSON that tfbackend stores. Each document names its format, and a newer one is left as it is."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfbackend.errors import BackendError
from tfbackend.files import read_text


class NewerFormat(BackendError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was written by a newer tfbackend, and is left as it is.", "Upgrade tfbackend.")


def read_stored(path: Path, newest_format: int, fields: Mapping[str, type | tuple[type, ...]]) -> dict[str, Any] | None:
    """A stored document, or None if it is missing, unreadable, or damaged so that it lacks one of these `fields`."""
    try:
        stored = json.loads(read_text(path))
    except (ValueError, RecursionError, BackendError, PermissionError):
        return None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        return None
    if stored["format"] > newest_format:
        raise NewerFormat(path)
    return stored if all(isinstance(stored.get(name), kind) for name, kind in fields.items()) else None
