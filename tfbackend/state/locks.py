"""The locks by which builds take turns: each wants the whole machine, and two in one checkout would share its rc."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tfbackend import console
from tfbackend.files import short_hash
from tfbackend.state.layout import State
from tfbackend.systems import this_machine


def machine_lock(state: State) -> contextlib.AbstractContextManager[bool]:
    """Wait until no other build runs on this machine. The block is told whether it had to wait."""
    return _state_lock(state, short_hash(this_machine()), "on this machine")


def prebuilt_lock(state: State) -> contextlib.AbstractContextManager[bool]:
    """Keep others from pruning or replacing the prebuilt wheels. Using one need not wait for a compile."""
    return _state_lock(state, "prebuilt", "that uses the prebuilt wheels")


def _state_lock(state: State, name: str, whose: str) -> contextlib.AbstractContextManager[bool]:
    state.create()
    state.locks.mkdir(exist_ok=True)
    path = state.locks / f"{name}.lock"
    return _windows_lock(path, whose) if sys.platform == "win32" else _lock(path, whose)


def checkout_lock(root: Path) -> contextlib.AbstractContextManager[bool]:
    """Wait until no other build runs in this checkout, whatever its state folder.

    Locking the folder itself leaves no file and needs no write access, but Windows cannot do it.
    """
    return _lock(root, "of this checkout")


@contextlib.contextmanager
def _lock(path: Path, whose: str) -> Iterator[bool]:
    """Hold a lock on a file or a folder, which the system frees however its holder dies."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl  # filelock cannot lock a folder.

    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        waited = False
        with contextlib.suppress(OSError):  # Some network file systems have no locks. Bazel still has its own.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _announce_wait(whose)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                waited = True
        yield waited
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _windows_lock(path: Path, whose: str) -> Iterator[bool]:
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    waited = False
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _announce_wait(whose)
        lock.acquire()
        waited = True
    try:
        yield waited
    finally:
        lock.release()


def _announce_wait(whose: str) -> None:
    console.announce(f"Waiting for another build {whose}. `tfbackend status` shows how far it is.")
