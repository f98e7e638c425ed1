"""The one place that starts processes."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Union

from tfbackend.errors import BackendError

Command = Sequence[Union[str, Path]]

_LONGEST_LINE = 1 << 16
# Bazel cancels the build at the first interrupt and kills its server at the third.
_SECONDS_AFTER_EACH_INTERRUPT = (20, 2, 5)
_SET_BY_FRONTENDS = re.compile(
    r"PYTHON(PATH|HOME|NOUSERSITE|IOENCODING)|VIRTUAL_ENV|PIP_BUILD_TRACKER|_PYPROJECT_\w+|PEP517_\w+"
)


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def tail(self) -> str:
        """The last lines printed, indented for an error message."""
        return "\n".join(f"    {line}" for line in (self.stdout + self.stderr).strip().splitlines()[-12:])


def without_frontend(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment for another Python, free of the frontend's temporary one."""
    return {name: value for name, value in environ.items() if not _SET_BY_FRONTENDS.fullmatch(name)}


def capture(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None, timeout: float | None = None
) -> Result:
    """Run a program to its end. One that cannot start, or overruns, is a failed result."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Result(127, "", str(error))
    return Result(done.returncode, done.stdout, done.stderr)


def require(
    command: Command, problem: str, cure: str, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """The output of a program that has to succeed."""
    result = capture(command, cwd=cwd, env=env)
    if not result.ok:
        raise BackendError(f"{problem}\n{result.tail}", cure)
    return result.stdout


def attached(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> int:
    """Run a program on this process's own streams, and return its exit status as a shell would."""
    with subprocess.Popen(command, cwd=cwd, env=env) as child:
        # Ctrl-C reaches it from the terminal. Any other request to stop reaches only us.
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            code = child.wait()
        except KeyboardInterrupt:
            child.terminate()
            code = child.wait()
        finally:
            signal.signal(signal.SIGINT, before)
    return code if code >= 0 else 128 - code


def logged(
    command: Command, log: Path, *, cwd: Path, env: Mapping[str, str], timeout: float, stopping: threading.Event
) -> int | None:
    """Run a program into a log, and leave none of its children behind. None means that it was cut short."""
    deadline = time.monotonic() + timeout
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        ) as child,
        _cleaning_up_if_we_die(child.pid, None),
    ):
        while child.poll() is None and time.monotonic() < deadline and not stopping.wait(0.05):
            pass
        code = child.poll()
        _signal_group(child, forcibly=True)
    return code


def stream(
    command: Command,
    on_line: Callable[[str], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    scratch: Path | None = None,
) -> int:
    """Run a long program, handing over each line.

    If this process is killed meanwhile, the program is still asked to stop, and its `scratch` folder is deleted.
    """
    # In a group of its own, the program hears each interrupt exactly once: from us.
    if sys.platform == "win32":
        flags, session = subprocess.CREATE_NEW_PROCESS_GROUP, False
    else:
        flags, session = 0, True
    with (
        subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=flags,
            start_new_session=session,
        ) as child,
        _cleaning_up_if_we_die(child.pid, scratch),
    ):
        assert child.stdout is not None
        try:
            while line := child.stdout.readline(_LONGEST_LINE):
                on_line(line)
            return child.wait()
        except BaseException:
            _stop(child, child.stdout)
            raise


def _stop(child: subprocess.Popen[str], output: IO[str]) -> None:
    """Stop a program by interrupts, and kill it only at the last: a killed Bazel client leaves its server building."""
    threading.Thread(target=output.read, daemon=True).start()
    for seconds in _SECONDS_AFTER_EACH_INTERRUPT:
        _signal_group(child, forcibly=False)
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            child.wait(seconds)
            break
    _signal_group(child, forcibly=True)
    child.wait()


def _signal_group(child: subprocess.Popen[Any], *, forcibly: bool) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            child.send_signal(signal.SIGTERM if forcibly else signal.CTRL_BREAK_EVENT)
        else:
            os.killpg(child.pid, signal.SIGKILL if forcibly else signal.SIGINT)


@contextlib.contextmanager
def _cleaning_up_if_we_die(group: int, scratch: Path | None) -> Iterator[None]:
    """Interrupt a process group and delete a folder even if this process is killed, as frontends do after Ctrl-C.

    A tiny shell waits for a line from us. If the pipe closes without one, it does both.
    """
    if os.name == "nt":
        yield
        return
    script = 'read -r done || { kill -s INT -- "-$0"; rm -rf -- "$@"; }'
    watch = ["/bin/sh", "-c", script, str(group), *([str(scratch)] if scratch else [])]
    silent = subprocess.DEVNULL
    guard = subprocess.Popen(watch, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True)
    try:
        yield
    finally:
        guard.communicate(b"\n")
