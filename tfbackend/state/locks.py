"""File locks that make builds take turns: each wants the whole machine, and two in one checkout would share its rc."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tfbackend import console
from tfbackend.files import share_like_its_folder, short_hash
from tfbackend.state.layout import State
from tfbackend.systems import this_machine

WAITING = "Waiting for another build"


def machine_lock(state: State) -> contextlib.AbstractContextManager[bool]:
    """Wait until no other build runs on this machine."""
    state.create()
    return lock(state.locks / f"{short_hash(this_machine())}.lock", "on this machine")


def prebuilt_lock(state: State) -> contextlib.AbstractContextManager[bool]:
    """Keep others from pruning or replacing the prebuilt wheels. Using one need not wait for a compile."""
    state.create()
    return lock(state.locks / "prebuilt.lock", "that uses the prebuilt wheels")


def checkout_lock(root: Path) -> contextlib.AbstractContextManager[bool]:
    """Wait until no other build runs in this checkout, whatever its state folder."""
    # Locking the folder itself leaves no file and needs no write access, but Windows cannot do it.
    return contextlib.nullcontext(False) if sys.platform == "win32" else lock(root, "of this checkout")


@contextlib.contextmanager
def lock(path: Path, holder: str) -> Iterator[bool]:
    """Lock a file or a folder until the block ends or the process dies. Yield whether it had to wait."""
    waited = False
    with contextlib.ExitStack() as stack:
        try:
            descriptor = _open(path)
        except OSError as error:
            console.warn(f"Going on without the lock {path} ({error.strerror}). Get access to it and its folder.")
        else:
            stack.callback(os.close, descriptor)
            while not _try_lock(descriptor):
                if not waited:
                    console.announce(f"{WAITING} {holder}. `tfbackend status` shows how far it is.")
                waited = True
                time.sleep(0.1)
        yield waited


def _open(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # Most often it exists already.
        path.touch(exist_ok=False)
        share_like_its_folder(path)
    try:
        return os.open(path, os.O_RDWR)  # NFS locks only a file that is open for writing.
    except OSError:
        return os.open(path, os.O_RDONLY)


def _try_lock(descriptor: int) -> bool:
    """Take the lock without waiting. Return False only if another process holds it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some network file systems have no locks. Bazel still has its own.
        return not isinstance(error, PermissionError if sys.platform == "win32" else BlockingIOError)
    return True
