"""What is in the state folder, and pruning it. Nothing that tfbackend did not make is touched."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

from tfbackend import console
from tfbackend.bazel import disk_cache, server
from tfbackend.files import entries_below, is_partial, remove
from tfbackend.plan import caches
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.locks import machine_lock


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
    with machine_lock(state):
        _prune_outputs(state, everything=everything)
        for folder in _disk_caches(settings, state):
            disk_cache.trim(folder, 0 if everything else settings.disk_cache_size << 20)
        for wheel in state.containers.glob("*/*/rescued/*.whl"):
            state.rescued.mkdir(exist_ok=True)
            wheel.replace(state.rescued / wheel.name)
        for path in _unfinished_files(state):
            remove(path)
        if everything and not any(map(server.is_busy, _output_bases(state))):
            for path in [*_replaceable(state).values(), state.builds]:
                remove(path)


def _prune_outputs(state: State, *, everything: bool) -> None:
    for base in _output_bases(state):
        workspace = _workspace(base)
        orphaned = workspace is None or not workspace.exists()
        if server.is_busy(base):
            console.warn(f"Bazel is at work in {base}, so it stays.")
        elif everything or orphaned:
            server.stop_server(base)
            remove(base)


def _unfinished_files(state: State) -> list[Path]:
    """What was being written when a process was killed."""
    return [path for pattern in ("*", "*/*", "bazel/*/*") for path in state.root.glob(pattern) if is_partial(path)]


def _replaceable(state: State) -> dict[str, Path]:
    return {
        "Bazel's downloads": state.downloads,
        "Bazel": state.bazels,
        "Bazel's unpacked installation": state.unpacked_bazels,
        "Python environments": state.pythons,
        "prebuilt wheels": state.prebuilt,
        "containers' state": state.containers,
    }


def _disk_caches(settings: Settings, state: State) -> list[Path]:
    """The default one, and the one that is set."""
    chosen = caches.disk_cache(settings, state)
    return [state.disk_cache, chosen] if chosen and chosen != state.disk_cache else [state.disk_cache]


def _output_bases(state: State) -> list[Path]:
    folders = [folder for folder in sorted(state.outputs.glob("*")) if not folder.is_symlink()]
    return [folder for folder in folders if (folder / "server").is_dir() or _workspace(folder)]


def _workspace(output_base: Path) -> Path | None:
    """The checkout that an output base belongs to, as Bazel has noted it."""
    with contextlib.suppress(OSError):
        return Path((output_base / "DO_NOT_BUILD_HERE").read_text("utf-8", "surrogateescape"))
    return None


def _size(folder: Path) -> int:
    return sum(status.st_size for _, status in entries_below(folder))
