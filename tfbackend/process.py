"""Starts and stops child processes. No other module does."""

from __future__ import annotations

import _thread
import contextlib
import json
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

import psutil

from tfbackend.about import PACKAGE
from tfbackend.errors import BackendError
from tfbackend.files import remove

Command = Sequence[Union[str, Path]]

MAX_LOG_BYTES = 10 << 20
_LONGEST_LINE = 1 << 16
_SCRATCH_VARIABLE = "_TFBACKEND_SCRATCH"  # Marks a program's descendants, even those that leave its session.
_ANSWER = "tfbackend-answer: "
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
    """Run a program and collect its output. Failing to start or timing out gives a failed result."""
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


def ask_python(python: str, script: str, *, env: Mapping[str, str] | None = None) -> Any:
    """The JSON value that a script assigns to `answer`, or None if it fails. A `sitecustomize` may print too."""
    without_cwd = "import sys; sys.path[:] = filter(None, sys.path)"
    program = f"{without_cwd}\n{script}\nimport json; print({_ANSWER!r} + json.dumps(answer))"
    found = re.search(f"{_ANSWER}(.*)", capture([python, "-c", program], env=env, timeout=60).stdout)
    return json.loads(found[1]) if found else None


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


@contextlib.contextmanager
def detached(command: Command, output: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program that outlives us and our terminal. If the block fails, it is stopped after all."""
    if sys.platform == "win32":
        flags, session = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP, False
    else:
        flags, session = 0, True
    with output.open("ab") as file:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, creationflags=flags, start_new_session=session
        )
    try:
        yield child
    except BaseException:
        child.terminate()
        raise


def interrupt_self() -> None:
    """From any thread, raise KeyboardInterrupt in the main one. See `boundary`, which handles the signal."""
    if sys.platform == "win32":  # There a signal would end us at once.
        _thread.interrupt_main()
    else:
        is_handled = signal.getsignal(signal.SIGTERM) is signal.default_int_handler
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM if is_handled else signal.SIGINT)


def logged(
    command: Command,
    log: Path,
    *,
    cwd: Path,
    env: Mapping[str, str],
    scratch: Path,
    timeout: float,
    cancelled: threading.Event,
) -> int | None:
    """Run a program into a log, then kill its descendants. Return None if it timed out or was cancelled.

    If this process is killed meanwhile, so are they all, and the program's `scratch` folder is deleted.
    """
    deadline = time.monotonic() + timeout
    env = {**env, _SCRATCH_VARIABLE: str(scratch)}
    clean_up = f'kill -s KILL -- "-$0"; cd "$1" && "$2" -m {__name__} "$3"'
    pipe, silent = subprocess.PIPE, subprocess.DEVNULL
    with (
        log.open("wb") as file,
        subprocess.Popen(
            command, cwd=cwd, env=env, stdin=silent, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True
        ) as child,
        _if_we_die(clean_up, str(child.pid), PACKAGE.parent, sys.executable, scratch),
    ):
        assert child.stdout is not None
        copier = threading.Thread(target=_copy_bounded, args=(os.dup(child.stdout.fileno()), file), daemon=True)
        copier.start()
        while child.poll() is None and time.monotonic() < deadline and not cancelled.wait(0.05):
            pass
        code = child.poll()
        _kill_descendants(scratch)
        _signal_group(child, forcibly=True)
        copier.join(5)  # A descendant that we could not find may hold the pipe open.
    return code


def _copy_bounded(pipe: int, log: IO[bytes]) -> None:
    """Copy a pipe into a log, leaving out the middle of output that is longer than MAX_LOG_BYTES."""
    half, end, dropped = MAX_LOG_BYTES // 2, bytearray(), 0
    # A failed write is raised again when the caller closes the log. ValueError means that it has already.
    with contextlib.suppress(OSError, ValueError), open(pipe, "rb", buffering=0) as output:
        while log.tell() < half and (block := output.read(_LONGEST_LINE)):
            log.write(block)
            log.flush()
        while block := output.read(_LONGEST_LINE):
            end += block
            dropped += max(0, len(end) - half)
            del end[:-half]
        if dropped:
            log.write(f"\n[tfbackend left out {dropped:,} bytes here.]\n".encode())
        log.write(end)


def _kill_descendants(scratch: Path) -> None:
    """Kill the processes that `logged` marked with this folder, and their children, until none is left."""
    for _ in range(100):  # One may start another as it is killed, or be unable to die.
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if (each := psutil.Process(pid)).environ().get(_SCRATCH_VARIABLE) == str(scratch):
                    found += [each, *each.children(recursive=True)]
        if not found:
            return
        for each in found:
            with contextlib.suppress(psutil.Error):
                each.kill()
        time.sleep(0.02)


def stream(
    command: Command,
    on_line: Callable[[str], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    scratch: Path | None = None,
) -> int:
    """Run a long program, and pass each line of its output to `on_line`.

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
        _if_we_die('kill -s INT -- "-$0"; rm -rf -- "$@"', str(child.pid), *([scratch] if scratch else [])),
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
    """Stop a program by interrupts, and kill it as a last resort: a killed Bazel client leaves its server building."""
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
def pausing() -> Iterator[Callable[[list[psutil.Process]], None]]:
    """Yield a function that pauses these processes and resumes all others. None stays paused, even if we are killed.

    A shell is told of each process before it is paused. When the pipe closes, it resumes those of the last line.
    """
    resume_at_end = "while read -r line; do paused=$line; done; kill -s CONT $paused"
    paused: set[psutil.Process] = set()
    guard: subprocess.Popen[bytes] | None = None

    def tell_guard(processes: set[psutil.Process]) -> None:
        nonlocal guard
        pipe, silent = subprocess.PIPE, subprocess.DEVNULL
        guard = guard or subprocess.Popen(
            ["/bin/sh", "-c", resume_at_end], stdin=pipe, stdout=silent, stderr=silent, start_new_session=True
        )
        assert guard.stdin is not None
        os.write(guard.stdin.fileno(), f"{' '.join(str(each.pid) for each in processes)}\n".encode())

    def resume(processes: set[psutil.Process]) -> None:
        for each in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.resume()
            paused.discard(each)

    def pause_only(processes: list[psutil.Process]) -> None:
        wanted = set(processes)
        if wanted == paused:
            return
        resume(paused - wanted)
        tell_guard(wanted)
        for each in wanted - paused:
            paused.add(each)
            with contextlib.suppress(psutil.NoSuchProcess):
                each.suspend()

    try:
        yield pause_only
    finally:
        if guard:
            guard.communicate()
        resume(set(paused))  # In case the shell has been killed.


@contextlib.contextmanager
def _if_we_die(script: str, *arguments: str | Path) -> Iterator[None]:
    """Run a shell script if this process is killed inside the block, as frontends do after Ctrl-C.

    The shell waits for a line from us, and runs the script if the pipe closes without one.
    """
    if os.name == "nt":
        yield
        return
    watch = ["/bin/sh", "-c", f"read -r done || {{ {script}; }}", *arguments]
    silent = subprocess.DEVNULL
    guard = subprocess.Popen(watch, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True)
    try:
        yield
    finally:
        guard.communicate(b"\n")


if __name__ == "__main__":  # What `logged` leaves to be run if we die.
    _kill_descendants(Path(sys.argv[1]))
    remove(Path(sys.argv[1]))
