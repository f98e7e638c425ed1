"""What a frontend should install for this build, beyond tfbackend itself."""

from __future__ import annotations

import sys
from pathlib import Path

from tfbackend.host.tools import locate_tools, on_users_path
from tfbackend.pipeline.job import Job

AUDITWHEEL = "auditwheel>=6.4"
PATCHELF = "patchelf"


def build_requirements(job: Job) -> list[str]:
    if job.settings.container:
        return []
    folders = locate_tools((), job.programs, job.checkout, job.state, sys.executable)
    if job.settings.repair:
        return [AUDITWHEEL] if find_patchelf() else [AUDITWHEEL, PATCHELF]
    return [PATCHELF] if PATCHELF in folders and not folders[PATCHELF] else []


def find_patchelf() -> str | None:
    """The patchelf for our own use, after the build. It stays off the actions' PATH, which is in every key."""
    return on_users_path(PATCHELF, Path.cwd())
