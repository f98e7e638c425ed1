"""Has Ctrl-Z pause the whole build.

The terminal stops only us. Bazel's server would go on with a job on each core, and nobody would watch their memory.
"""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator

import psutil

from tfbackend import process
from tfbackend.bazel.server import running_server
from tfbackend.boundary import handling_signals
from tfbackend.building.configure import output_bases
from tfbackend.plan.model import Plan


def suspending_bazel_too(plan: Plan) -> contextlib.AbstractContextManager[None]:
    def suspend(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        servers = list(filter(None, map(running_server, output_bases(plan))))
        with process.pausing() as pause_only:
            pause_only(servers)  # First, so that they start no more actions.
            pause_only([*servers, *_running_below(servers)])
            signal.raise_signal(number)  # It returns after `fg` or `bg`.
        signal.signal(number, suspend)

    return handling_signals(suspend, "SIGTSTP")


def _running_below(servers: list[psutil.Process]) -> Iterator[psutil.Process]:
    """The processes of actions, less those that wait for memory, which must not be resumed with the rest."""
    for server in servers:
        with contextlib.suppress(psutil.Error):
            for each in server.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if each.status() != psutil.STATUS_STOPPED:
                        yield each
