"""conda-forge's Bazel: installing it, and the ways in which it differs from the official binary."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import time
from pathlib import Path

from tfbackend import process
from tfbackend.errors import BackendError
from tfbackend.files import entries_below, remove

# A conda environment cannot be built under one name and renamed, so this file marks a finished one.
COMPLETE = ".tfbackend-complete"
_YEAR = 365 * 24 * 3600


def client() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def install(version: str, prefix: Path) -> Path:
    program = client()
    if program is None:
        raise BackendError(
            '`bazel_download` is "conda-forge", but none of micromamba, mamba and conda is on PATH.',
            'Install one, or set bazel_download = "official".',
        )
    remove(prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    only_conda_forge = ["--override-channels", "-c", "conda-forge"]
    try:
        process.require(
            [program, "create", "--yes", "--prefix", prefix, *only_conda_forge, f"bazel=={version}"],
            f"Bazel {version} could not be installed from conda-forge.",
            'conda-forge lacks some versions. Set bazel_download = "official", or name a near one in `bazel`.',
        )
    except BaseException:
        remove(prefix)
        raise
    (prefix / COMPLETE).touch()
    return program_in(prefix)


def prefix_of(program: Path) -> Path | None:
    real = program.resolve()
    prefix = real.parent.parent
    packaged = real.name in ("bazel", "bazel-real") and (prefix / "bin/bazel-real").is_file()
    return prefix if packaged and (prefix / "share/bazel/install").is_dir() else None


def program_in(prefix: Path) -> Path:
    """The binary in a conda prefix. Its `bin/bazel` is a script that splits arguments at spaces."""
    programs = (prefix / name for name in ("bin/bazel-real", "bin/bazel", "Library/bin/bazel.exe"))
    return next((program for program in programs if program.is_file()), prefix / "bin/bazel")


def startup_options(prefix: Path) -> tuple[str, ...]:
    """Options that keep Bazel in the install base that the package unpacked, the only one in which its helpers run."""
    root = prefix / "share/bazel"
    if sys.platform != "win32" and os.access(root, os.W_OK) and root.stat().st_uid == os.getuid():
        return (f"--output_user_root={root}",)  # As the script passes it, so a `bazel` typed by hand shares the server.
    return install_base_options(prefix)


def install_base_options(prefix: Path) -> tuple[str, ...]:
    return tuple(f"--install_base={base}" for base in _install_bases(prefix)[:1])


def refresh_dates(prefix: Path) -> None:
    """Date the installation ten years ahead. Bazel calls it corrupt once that is under nine, and packages age."""
    now = time.time()
    for base in _install_bases(prefix):
        if (base / "A-server.jar").stat().st_mtime < now + 9.1 * _YEAR:
            ahead = now + 10 * _YEAR
            paths = [path for path, _ in entries_below(base)]
            paths.sort(key=lambda path: path.endswith("A-server.jar"))  # Last, since its date says that all are done.
            with contextlib.suppress(PermissionError):
                for path in paths:
                    os.utime(path, (ahead, ahead))


def copy(prefix: Path, destination: Path) -> None:
    """Copy Bazel and the packages that it depends on, out of what may be a large environment."""
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    packages = {record["name"]: record for record in records}
    if not packages:  # An earlier copy, which holds nothing else.
        shutil.copytree(prefix, destination, symlinks=True, dirs_exist_ok=True)
    pending = ["bazel"]
    while pending:
        package = packages.pop(pending.pop(), None)
        if package:
            pending += [requirement.split()[0] for requirement in package["depends"]]
            for name in package["files"]:
                _copy_if_new(prefix / name, destination / name)
    (destination / COMPLETE).touch()


def _copy_if_new(source: Path, target: Path) -> None:
    if os.path.lexists(source) and not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)


def _install_bases(prefix: Path) -> list[Path]:
    return sorted(path.parent for path in prefix.glob("share/bazel/install/*/A-server.jar"))
