"""Stops a build at its `time_limit` as Ctrl-C would, but with a message and an exit status of its own."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from tfbackend import console, process
from tfbackend.errors import OutOfTime


@contextlib.contextmanager
def stopping_at_limit(limit: int | None, started: float) -> Iterator[None]:
    """Raise OutOfTime in the block once `limit` seconds have passed since `started`, by the monotonic clock."""
    if limit is None:
        yield
        return
    out_of_time, left = OutOfTime(console.duration(limit)), started + limit - time.monotonic()
    if left <= 0:
        raise out_of_time
    is_up = threading.Event()

    def stop() -> None:
        is_up.set()
        process.interrupt_self()

    timer = threading.Timer(left, stop)
    timer.daemon = True
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()  # If it has just fired, its interrupt arrives here.
    except KeyboardInterrupt:
        if is_up.is_set():
            raise out_of_time from None
        raise
