"""Remembers the answers to slow questions about the machine."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfbackend.about import VERSION
from tfbackend.files import file_signature, short_hash, write_if_changed

_MOST_KEPT = 300


class Probes:
    """Remembered answers, by question.

    Nothing reaches the disk before `save`, so that `plan` changes nothing. A damaged file only costs time.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._answers: dict[str, Any] = {}
        if path:
            with contextlib.suppress(OSError, ValueError, TypeError):
                self._answers = dict(json.loads(path.read_bytes()))

    def recall(
        self, question: tuple[object, ...], ask: Callable[[], Any], *, holds: Callable[[Any], bool] = bool
    ) -> Any:
        """The remembered answer if it still `holds`, or else a new one.

        Only true answers are kept: a failure is asked about again, as the user may have mended it.
        """
        key = short_hash(VERSION, *question)
        answer = self._answers.get(key)
        if not (answer and holds(answer)):
            answer = ask()
        if answer:
            self._answers[key] = answer
        return answer

    def about_program(self, program: str, question: tuple[object, ...], ask: Callable[[], Any]) -> Any:
        """An answer about a program, remembered only for a binary: a script's can change while the script does not."""
        with open(program, "rb") as stream:
            if stream.read(4) != b"\x7fELF":
                return ask()
        return self.recall((*file_signature(program), *question), ask)

    def save(self) -> None:
        if self._path:
            newest = list(self._answers.items())[-_MOST_KEPT:]
            write_if_changed(self._path, json.dumps(dict(newest)))
