"""Finished wheels that could not be delivered. Nothing deletes or replaces one."""

from __future__ import annotations

import shutil
from pathlib import Path

from tfbackend.files import atomically, sha256
from tfbackend.state.layout import State


def rescue(wheel: Path, state: State) -> Path:
    """Keep a copy of a wheel. Its name must not change, so another of the same name gets a folder of its own."""
    kept = state.rescued / wheel.name
    if kept.exists() and sha256(kept) != (digest := sha256(wheel)):
        kept = state.rescued / digest[:16] / wheel.name
    with atomically(kept) as scratch:
        shutil.copyfile(wheel, scratch)
    return kept
