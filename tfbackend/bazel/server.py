"""The processes that belong to one output base."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

WRAPPERS = ("process-wrapper", "linux-sandbox")
_SECONDS_TO_EXIT = 10


def running_server(output_base: Path) -> psutil.Process | None:
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        server = psutil.Process(int((output_base / "server/server.pid.txt").read_bytes()))
        # The number may have been reused, or belong to another container.
        if any(word.startswith("--output_base=") and word.endswith(output_base.name) for word in server.cmdline()):
            return server
    return None


def is_busy(output_base: Path) -> bool:
    """Whether a client, perhaps one typed by hand, holds Bazel's lock. It writes its number there."""
    with contextlib.suppress(OSError, ValueError, KeyError, psutil.Error):
        owner = dict(line.partition("=")[::2] for line in (output_base / "lock").read_text("utf-8").splitlines())
        return "bazel" in psutil.Process(int(owner["pid"])).name()
    return False


def stop_server(output_base: Path) -> None:
    """Stop a server by signal, since `bazel shutdown` needs the right Bazel, its options and its workspace."""
    server = running_server(output_base)
    with contextlib.suppress(psutil.Error):
        if server:
            server.terminate()
            deadline = time.monotonic() + _SECONDS_TO_EXIT
            # In a container with no init the server stays a zombie, which `wait` would wait for in vain.
            while server.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)
            server.kill()


def kill_orphaned_actions(output_base: Path) -> None:
    """Kill the compilers that a killed server has left running."""
    server, base = running_server(output_base), output_base.resolve()
    for candidate in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.Error):
            if (
                candidate.info["name"] in WRAPPERS
                and base in Path(candidate.cwd()).parents
                and server not in candidate.parents()
            ):
                for member in [*candidate.children(recursive=True), candidate]:
                    with contextlib.suppress(psutil.Error):
                        member.kill()
