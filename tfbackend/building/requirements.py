"""What a frontend should install for this build, beyond tfbackend itself."""

from __future__ import annotations

import sys
from pathlib import Path

from tfbackend.building.job import Job
from tfbackend.host.programs import locate_needed, on_users_path

AUDITWHEEL = "auditwheel>=6.4"
PATCHELF = "patchelf"


def build_requirements(job: Job) -> list[str]:
    if job.settings.container:
        return []
    if job.settings.repair:
        return [AUDITWHEEL] if find_patchelf() else [AUDITWHEEL, PATCHELF]
    folders = locate_needed(job.programs, job.checkout, job.state, sys.executable)
    patchelf_is_missing = PATCHELF in folders and not folders[PATCHELF]
    return [PATCHELF] if patchelf_is_missing else []


def find_patchelf() -> str | None:
    """The patchelf for our own use, after the build. It stays off the actions' PATH, which is in every key."""
    return on_users_path(PATCHELF, Path.cwd())
