"""Keeps uv from installing a wheel that it has cached, when only Bazel can tell whether that is stale."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def invalidate_uv_cache(checkout: Path) -> None:
    """Make the checkout look newer than it did when uv asked for this wheel.

    uv goes by the newest change time among its `cache-keys`, which a deleted file or a new compiler does not move.
    `os.utime` with the same times updates only ctime, which uv compares.
    """
    with contextlib.suppress(OSError):
        status = (checkout / "pyproject.toml").stat()
        os.utime(checkout / "pyproject.toml", ns=(status.st_atime_ns, status.st_mtime_ns))
