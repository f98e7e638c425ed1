"""What is in the state folder, and pruning it. Nothing that tfbackend did not make is touched."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

import psutil

from tfbackend import console
from tfbackend.bazel import disk_cache, server
from tfbackend.files import entries_below, is_partial, remove, writer_of
from tfbackend.plan import caches
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State, managed_entries
from tfbackend.state.locks import machine_lock, prebuilt_lock
from tfbackend.state.records import delete_records
from tfbackend.state.rescued import rescue


class Stored(NamedTuple):
    what: str
    path: str
    bytes: int


def list_stored(settings: Settings, state: State) -> list[Stored]:
    places = [(f"outputs of {_workspace(base) or 'an unknown checkout'}", base) for base in _output_bases(state)]
    places += [("disk cache", folder) for folder in _disk_caches(settings, state)]
    places += [*_replaceable(state).items(), ("logs", state.builds), ("rescued wheels", state.rescued)]
    return [Stored(what, str(path), _size(path)) for what, path in places if path.exists()]


def prune(settings: Settings, state: State, *, everything: bool) -> None:
    """Free what no checkout uses, or `everything` but rescued wheels, copied tools and small generated files."""
    with machine_lock(state), prebuilt_lock(state):
        _prune_outputs(state, everything=everything)
        if state.disk_cache.exists():
            disk_cache.claim(state.disk_cache, is_default=True)
        for folder in _disk_caches(settings, state):
            disk_cache.trim(folder, 0 if everything else settings.disk_cache_size << 20)
        for wheel in list(state.containers.glob("*/*/rescued/**/*.whl")):
            rescue(wheel, state)
            wheel.unlink()
        for path in _abandoned_files(state):
            remove(path)
        if everything and not any(map(server.is_busy, _output_bases(state))):
            delete_records(state, keep=0)
            for folder in _replaceable(state).values():
                _empty(folder)


def _empty(folder: Path) -> None:
    """Delete what is ours in a folder, and the folder too if that was all."""
    for path in managed_entries(folder):
        remove(path)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _prune_outputs(state: State, *, everything: bool) -> None:
    for base in _output_bases(state):
        workspace = _workspace(base)
        orphaned = workspace is None or not workspace.exists()
        if server.is_busy(base):
            console.warn(f"Bazel is at work in {base}, so it stays.")
        elif everything or orphaned:
            server.stop_server(base)
            remove(base)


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
    chosen = caches.disk_cache(settings, state)
    return [state.disk_cache, chosen] if chosen and chosen != state.disk_cache else [state.disk_cache]


def _output_bases(state: State) -> list[Path]:
    folders = [folder for folder in sorted(state.outputs.glob("*")) if not folder.is_symlink()]
    return [folder for folder in folders if _is_output_base(folder)]


def _is_output_base(folder: Path) -> bool:
    return bool(_workspace(folder)) or ((folder / "server").is_dir() and (folder / "lock").is_file())


def _workspace(output_base: Path) -> Path | None:
    """The checkout that an output base belongs to, as Bazel has noted it."""
    with contextlib.suppress(OSError):
        return Path((output_base / "DO_NOT_BUILD_HERE").read_text("utf-8", "surrogateescape"))
    return None


def _size(folder: Path) -> int:
    return sum(status.st_size for _, status in entries_below(folder))
