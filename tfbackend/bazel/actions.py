"""Finds the processes of the actions that a Bazel server is running, cheaply enough to ask several times a second."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from tfbackend.bazel.server import WRAPPERS

# Given --experimental_local_retries_on_crash, Bazel runs a local action again if it ends by this signal, which is
# SIGBUS on macOS. On Linux it is SIGUSR1, which leaves no core dump.
_CRASH_SIGNAL = 10
EXIT_CODE_OF_RESTART = 128 + _CRASH_SIGNAL


class RunningAction:
    """Bazel's wrapper around one action, and the processes below it."""

    def __init__(self, wrapper: psutil.Process) -> None:
        self._wrapper = wrapper
        self.processes: list[psutil.Process] = []
        command, folder = wrapper.cmdline(), Path(wrapper.cwd())
        self._reports = [Path(word.removeprefix("--stats=")) for word in command[:5] if word.startswith("--stats=")]
        self.is_of_build = wrapper.name() in WRAPPERS and "execroot" in folder.parts  # Else a repository rule's.
        is_local = "sandbox" not in folder.parts[-5:]  # As in sandbox/STRATEGY/NUMBER/execroot/WORKSPACE.
        # Only a compile is known to write its outputs whole. Any other action might add to those of its first try.
        is_compile = "-MF" in command[:-1] and "-c" in command
        self.restart_key = command[command.index("-MF") + 1] if is_local and is_compile else None

    def megabytes(self) -> int:
        """What it holds, less the pages of files, which its siblings share and the system can drop."""
        held = 0
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                held += memory.rss - getattr(memory, "shared", 0)
        return held >> 20

    def cpu_seconds(self) -> float:
        used = 0.0
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                used += sum(process.cpu_times()[:4])
        return used

    def restart(self) -> None:
        """End it in a way that has Bazel run it again. The signal goes to the wrapper, since Clang ignores it."""
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            for report in self._reports:  # The wrapper would write it at its end, and Bazel fails without it.
                report.touch()
            self._wrapper.send_signal(_CRASH_SIGNAL)
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


class ActionFinder:
    """Asks each process for its parent only once, where `psutil.Process.children` would ask them all every time."""

    def __init__(self) -> None:
        self._processes: dict[int, psutil.Process] = {}
        self._parents: dict[int, int] = {}
        self._actions: dict[int, RunningAction] = {}

    def running(self, server: psutil.Process) -> list[RunningAction]:
        """The actions, oldest first. Each is the same object for as long as it runs."""
        children = self._children_by_parent()
        self._actions = {pid: action for pid, action in self._actions.items() if pid in self._parents}
        for pid in children[server.pid]:
            # Until it has a child, it may still be Java's helper for starting programs.
            if pid not in self._actions and children[pid]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self._actions[pid] = RunningAction(self._processes[pid])

        def descendants(pid: int) -> Iterator[psutil.Process]:
            for child in children[pid]:
                yield self._processes[child]
                yield from descendants(child)

        for pid, action in self._actions.items():
            action.processes = list(descendants(pid))
        return [action for action in self._actions.values() if action.is_of_build]

    def _children_by_parent(self) -> dict[int, list[int]]:
        alive = set(psutil.pids())
        # An orphan is looked at anew, or it would seem the child of the next process to get its parent's number.
        for pid in [
            pid for pid, parent in self._parents.items() if pid not in alive or (parent and parent not in alive)
        ]:
            del self._parents[pid], self._processes[pid]
        for pid in sorted(alive - self._parents.keys()):
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process = psutil.Process(pid)
                self._parents[pid] = process.ppid()
                self._processes[pid] = process
        children = collections.defaultdict(list)
        for pid, parent in self._parents.items():
            children[parent].append(pid)
        return children
