"""Wraps each hook and command: expected failures become messages, and signals become an orderly stop."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from tfbackend import console, process, secrets
from tfbackend.errors import BackendError

_FREE_SPACE = "Free some space (see `tfbackend cache`) or move `state_dir`, then build again. Finished work is kept."
_MAKE_WRITABLE = "Grant access to it. If it is under the state folder, set `state_dir` to a folder that you can write."
_CURES = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EACCES: _MAKE_WRITABLE,
    errno.EROFS: _MAKE_WRITABLE,
}


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    secrets.register_environment()
    _replace_closed_streams()
    try:
        with handling_signals(signal.default_int_handler, "SIGTERM", "SIGHUP"):
            yield
    except BackendError as error:
        console.error(str(error))
        raise SystemExit(error.exit_status) from None
    except BrokenPipeError:  # Whoever reads our output, such as `head`, has seen enough.
        raise SystemExit(1) from None
    except OSError as error:
        console.error(str(BackendError(str(error), _CURES.get(error.errno or 0, ""))))
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        console.error("Interrupted. Finished work is kept, and the next build resumes from it.")
        raise SystemExit(1) from None


@contextlib.contextmanager
def stopping_with_frontend() -> Iterator[None]:
    """Stop when the frontend dies, since nobody is left to take the wheel."""
    frontend = os.getppid()
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.5):
            if os.getppid() != frontend:
                process.interrupt_self()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _replace_closed_streams() -> None:
    """Point a stream that was closed at the start, as by `2>&-`, at the null device. Python leaves it None."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115


@contextlib.contextmanager
def handling_signals(handler: Callable[[int, FrameType | None], object], *names: str) -> Iterator[None]:
    """Handle those of these signals that this system has, during the block."""
    with contextlib.ExitStack() as restore:
        for name in names:
            number = getattr(signal, name, None)
            # A signal that is ignored, as under nohup, stays ignored.
            if (
                number is not None
                and threading.current_thread() is threading.main_thread()
                and signal.getsignal(number) is signal.SIG_DFL
            ):
                signal.signal(number, handler)
                restore.callback(signal.signal, number, signal.SIG_DFL)
        yield
