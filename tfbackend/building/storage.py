"""What is in the state folder, and pruning it. Nothing that tfbackend did not make is touched."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from tfbackend import console
from tfbackend.bazel import disk_cache, server
from tfbackend.bazel.find import PROGRAM
from tfbackend.bazel.outputs import workspace_of
from tfbackend.building.system_headers import LEDGER_IN_DISK_CACHE
from tfbackend.files import entries_below, is_partial, remove, remove_ours, write_if_changed, writer_of
from tfbackend.plan import resources
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State, managed_entries, rescue
from tfbackend.state.locks import machine_lock, prebuilt_lock
from tfbackend.state.records import delete_records, read_records
from tfbackend.systems import this_machine

_OF_DOWNLOAD_CACHE = re.compile(r"sha\d+|blake3|[0-9a-f]{64}|gc_lock|_trash")
_MACHINE_FILE = "tfbackend/machine"


class Stored(NamedTuple):
    what: str
    path: str
    bytes: int


def list_stored(settings: Settings, state: State) -> list[Stored]:
    places = [(f"outputs of {workspace_of(base) or 'an unknown checkout'}", base) for base in _output_bases(state)]
    places += [("disk cache", folder) for folder in _disk_caches(settings, state)]
    places += [*_replaceable(state).items(), ("logs", state.builds), ("rescued wheels", state.rescued)]
    return [Stored(what, str(path), _size(path)) for what, path in places if path.exists()]


def mark_machine(output_base: Path) -> None:
    """Note which machine builds here, so that another does not take its local checkout for a deleted one."""
    write_if_changed(output_base / _MACHINE_FILE, this_machine())


def prune(settings: Settings, state: State, *, everything: bool) -> None:
    """Free what no checkout uses, or `everything` but rescued wheels, copied tools and small generated files."""
    with machine_lock(state), prebuilt_lock(state):
        is_in_use = _prune_outputs(state, everything=everything)
        everything = everything and not is_in_use  # A running build needs the caches and the tools.
        if state.disk_cache.exists():
            disk_cache.claim(state.disk_cache, is_default=True)
        for folder in _disk_caches(settings, state):
            disk_cache.trim(folder, 0 if everything else settings.disk_cache_size << 20)
            if everything and disk_cache.is_ours(folder):
                for ledger in list(folder.glob(LEDGER_IN_DISK_CACHE.format("*"))):
                    with _skipping_forbidden():
                        remove(ledger)
        for wheel in list(state.containers.glob("*/*/rescued/**/*.whl")):
            rescue(wheel, state)
            wheel.unlink()
        for path in _abandoned_files(state):
            remove(path)
        if everything:
            delete_records(state, keep=0)
            for folder in _replaceable(state).values():
                with _skipping_forbidden():
                    remove_ours(folder, _ours_in(folder, state))


def _ours_in(folder: Path, state: State) -> list[Path]:
    """What tfbackend or its Bazel put in one of the state's folders."""
    entries = managed_entries(folder)
    if folder == state.bazels:  # Each version is a conda environment, or a single program.
        return [entry if (entry / "conda-meta").is_dir() else entry / PROGRAM for entry in entries]
    if folder == state.downloads:
        return [path for entry in entries for path in entry.glob("*") if _OF_DOWNLOAD_CACHE.fullmatch(path.name)]
    return entries


def _prune_outputs(state: State, *, everything: bool) -> bool:
    """Delete the output bases of deleted checkouts, or all that are idle. Return whether a build is running."""
    # The nodes of a cluster share a state folder, but not their locks, their processes or their local disks.
    running = {record["checkout"] for record in read_records(state, skip_newer=True) if record["state"] == "running"}
    is_in_use = bool(running)
    for base in _output_bases(state):
        workspace = workspace_of(base)
        orphaned = workspace is None or not (os.path.exists(workspace) or _is_from_another_machine(base))
        if server.is_busy(base) or str(workspace) in running:
            console.warn(f"Bazel is at work in {base}, so it stays.")
            is_in_use = True
        elif everything or orphaned:
            server.stop_server(base)
            with _skipping_forbidden():
                remove(base)
    return is_in_use


@contextlib.contextmanager
def _skipping_forbidden() -> Iterator[None]:
    """In a state folder that a group shares, what another user has made private stays."""
    try:
        yield
    except PermissionError as error:
        console.warn(f"{error.filename} is another user's, so it stays.")


def _abandoned_files(state: State) -> list[Path]:
    """What was being written when a process was killed."""
    paths = (path for pattern in ("*", "*/*", "bazel/*/*", "prebuilt/*/*") for path in state.root.glob(pattern))
    return [path for path in paths if is_partial(path) and not _is_running(writer_of(path))]


def _is_running(process: int | None) -> bool:
    return process is not None and process in psutil.pids()


def _replaceable(state: State) -> dict[str, Path]:
    return {
        "Bazel's downloads": state.downloads,
        "Bazel": state.bazels,
        "Bazel's unpacked installation": state.unpacked_bazels,
        "Python environments": state.pythons,
        "prebuilt wheels": state.prebuilt,
        "tests' logs": state.test_logs,
        "containers' state": state.containers,
    }


def _disk_caches(settings: Settings, state: State) -> list[Path]:
    """The default one, and the one that is set."""
    chosen = resources.disk_cache(settings, state)
    return [state.disk_cache, chosen] if chosen and chosen != state.disk_cache else [state.disk_cache]


def _output_bases(state: State) -> list[Path]:
    folders = [folder for folder in sorted(state.outputs.glob("*")) if not folder.is_symlink()]
    return [folder for folder in folders if _is_output_base(folder)]


def _is_output_base(folder: Path) -> bool:
    return bool(workspace_of(folder)) or (os.path.isdir(folder / "server") and os.path.isfile(folder / "lock"))


def _is_from_another_machine(output_base: Path) -> bool:
    with contextlib.suppress(OSError):
        return (output_base / _MACHINE_FILE).read_bytes() != this_machine().encode()
    return False


def _size(folder: Path) -> int:
    return sum(status.st_size for _, status in entries_below(folder))
