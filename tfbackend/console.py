"""Messages for the user, and a status line that reaches the terminal even when a frontend hides our output."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from tfbackend.secrets import json_without_secrets, without_secrets

_PLAIN_INTERVAL_SECONDS = 30
_REDRAW_SECONDS = 0.5
_MOST_LISTED = 5
_NARROWEST = 40
_QUOTED = "    "  # Starts a line that is another program's, or one for the user to copy.
RED, GREEN, YELLOW, _CYAN = 31, 32, 33, 36

_SAVE, _RESTORE, _ERASE, _DOWN, _INSERT_LINE = "\x1b7", "\x1b8", "\x1b[K", "\x1b[B", "\x1b[L"
_MAKE_ROOM = "\x1bD\x1b[A"  # Scrolls only when the cursor is on the last row, and keeps its column.


def relay(text: str) -> None:
    # A killed frontend takes our output pipe with it, and cleaning up matters more than the message.
    with contextlib.suppress(OSError):
        sys.stderr.write(without_secrets(text))
        sys.stderr.flush()


def show(text: object) -> None:
    """Print a command's answer."""
    print(without_secrets(str(text)), flush=True)


def show_wrapped(text: str, *, heading: str = "", indent: int = 0) -> None:
    """Print a heading and then text, whose further lines are indented. A terminal gets it wrapped between words."""
    lines = _wrapped(without_secrets(text), sys.stdout, margin=indent)
    show(heading + f"\n{' ' * indent}".join(lines))


def _wrapped(text: str, stream: TextIO, *, margin: int = 0, further_rows: str = "") -> list[str]:
    """The rows of a text, which only a terminal gets wrapped. Paths, flags and quoted output stay whole."""
    if not stream.isatty():
        return text.split("\n")
    width = max(_NARROWEST, _size(stream.fileno()).columns - margin - 1)
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent=further_rows, break_long_words=False, break_on_hyphens=False
    )
    rows = []
    for line in text.split("\n"):
        rows += [line] if line.startswith(_QUOTED) or not line else wrapper.wrap(line)
    return rows


def coloured(text: str, colour: int) -> str:
    """Text for a command's answer."""
    return _paint(text, colour, sys.stdout.isatty())


def show_json(value: object) -> None:
    print(json.dumps(json_without_secrets(value), indent=2))


def say(message: str) -> None:
    relay("\n".join(_wrapped(without_secrets(f"tfbackend: {message}"), sys.stderr, further_rows="  ")) + "\n")


def announce(message: str) -> None:
    """Say something that should be seen although pip shows a backend's output only on failure."""
    say(message)
    hidden_by_pip = "PIP_BUILD_TRACKER" in os.environ and not sys.stderr.isatty()
    if hidden_by_pip:  # uv hides it too, but redraws several rows, and would erase ours.
        with _terminal() as terminal:
            if terminal is not None:
                _draw_above_spinner(terminal, f"tfbackend: {without_secrets(message)}")


def warn(message: str) -> None:
    announce(f"{_paint('warning:', YELLOW, sys.stderr.isatty())} {message}")


def error(message: str) -> None:
    say(f"{_paint('error:', RED, sys.stderr.isatty())} {message}")


@contextlib.contextmanager
def live_status(describe: Callable[[], str], *, only_on_terminal: bool = False) -> Iterator[None]:
    """Keep `describe()` on the terminal's last row, or print it at intervals where there is no terminal."""
    finished = threading.Event()

    def refresh(terminal: int | None) -> None:
        printed = time.monotonic()
        while not finished.wait(_REDRAW_SECONDS):
            text = describe()
            if terminal is not None:
                _draw_last_row(terminal, f"tfbackend: {text}")
            unseen = terminal is None or not sys.stderr.isatty()
            if unseen and not only_on_terminal and time.monotonic() - printed >= _PLAIN_INTERVAL_SECONDS:
                say(text)
                printed = time.monotonic()
        if terminal is not None:
            _draw(terminal, f"{_SAVE}\x1b[r\x1b[{_size(terminal).lines};1H{_ERASE}{_RESTORE}")

    with _terminal() as terminal:
        if terminal is not None:
            _draw(terminal, _MAKE_ROOM)
        painter = threading.Thread(target=refresh, args=(terminal,), daemon=True)
        painter.start()
        try:
            yield
        finally:
            finished.set()
            painter.join()


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def short_list(names: Sequence[str]) -> str:
    """A list in words, cut short after the first few names."""
    listed = ", ".join(names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        return f"{listed} and {len(names) - _MOST_LISTED:,} more"
    return listed


def size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GB"


def _paint(text: str, colour: int, on_terminal: bool) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m" if on_terminal and not os.environ.get("NO_COLOR") else text


@contextlib.contextmanager
def _terminal() -> Iterator[int | None]:
    """The controlling terminal, if a person is watching one that understands cursor movement."""
    terminal = None
    with contextlib.suppress(OSError):
        if os.environ.get("CI"):
            pass
        elif os.name != "nt" and os.environ.get("TERM", "dumb") != "dumb":
            terminal = os.open("/dev/tty", os.O_RDWR)
        elif "WT_SESSION" in os.environ and sys.stderr.isatty():
            # Only Windows Terminal takes escape codes unasked, and there only the standard streams have a size.
            terminal = sys.stderr.fileno()
    try:
        yield terminal if terminal is not None and min(_size(terminal)) > 2 else None
    finally:
        if terminal is not None and terminal > 2:
            os.close(terminal)


def _draw_above_spinner(terminal: int, text: str) -> None:
    """Insert rows above pip's spinner, which keeps its line and its column."""
    width = max(1, _size(terminal).columns - 1)
    rows = [row for line in text.splitlines() for row in textwrap.wrap(line, width)]
    _draw(terminal, "".join(f"{_MAKE_ROOM}{_SAVE}{_INSERT_LINE}\r{row}{_RESTORE}{_DOWN}" for row in rows))


def _draw_last_row(terminal: int, text: str) -> None:
    """Draw the status row, and confine scrolling to the rows above so that the frontend's output stays apart."""
    columns, rows = _size(terminal)
    line = _paint(text[: columns - 1], _CYAN, on_terminal=True)
    _draw(terminal, f"{_SAVE}\x1b[r{_RESTORE}{_MAKE_ROOM}")
    _draw(terminal, f"{_SAVE}\x1b[1;{rows - 1}r\x1b[{rows};1H{line}{_ERASE}{_RESTORE}")


def _size(terminal: int) -> os.terminal_size:
    try:
        return os.get_terminal_size(terminal)
    except OSError:  # It has been closed, and the build goes on under nohup.
        return os.terminal_size((0, 0))


def _draw(terminal: int, text: str) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32" or os.tcgetpgrp(terminal) == os.getpgrp():
            os.write(terminal, text.encode(errors="replace"))
