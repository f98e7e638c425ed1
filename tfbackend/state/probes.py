"""Remembers the answers to slow questions about the machine."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tfbackend.about import VERSION
from tfbackend.files import file_signature, files_signature, sha256, short_hash, write_if_changed

_MOST_KEPT = 300


class Probes:
    """Remembered answers, by question.

    Nothing reaches the disk before `save`, so that `plan` changes nothing. The file starts with a hash of the rest,
    so damage to it only costs time.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._answers: dict[str, Any] = {}
        self._learned = False
        if path:
            with contextlib.suppress(OSError, ValueError):
                seal, _, text = path.read_text("ascii").partition("\n")
                if seal == short_hash(text):
                    self._answers = json.loads(text)

    def recall(
        self, question: tuple[object, ...], ask: Callable[[], Any], *, holds: Callable[[Any], bool] = bool
    ) -> Any:
        """The remembered answer if it still `holds`, or else a new one.

        Only true answers are kept: a failure is asked about again, as the user may have mended it.
        """
        key = short_hash(VERSION, *question)
        answer = self._answers.get(key)
        if answer and holds(answer):
            return answer
        answer = ask()
        if answer:
            self._answers[key] = answer
            self._learned = True
        return answer

    def resting_on_files(self, question: tuple[object, ...], ask: Callable[[], tuple[Any, Sequence[str]]]) -> Any:
        """An answer that holds until one of the files or folders that `ask` returns with it changes."""

        def ask_and_sign() -> list[Any]:
            answer, paths = ask()
            return [answer, list(paths), files_signature(paths)]

        answer, *_ = self.recall(question, ask_and_sign, holds=lambda known: known[2] == files_signature(known[1]))
        return answer

    def digests(self, paths: Sequence[str]) -> list[str]:
        """Each file's SHA-256, or an empty text for one that is missing."""
        known: list[str] = self.resting_on_files(("digests", *paths), lambda: (list(map(_digest, paths)), paths))
        return known

    def about_program(self, program: str, question: tuple[object, ...], ask: Callable[[], Any]) -> Any:
        """An answer about a program, remembered only for a binary: a script's can change while the script does not."""
        return self.recall((*file_signature(program), *question), ask) if _is_binary(program) else ask()

    def save(self) -> None:
        if self._path and self._learned:
            text = json.dumps(dict(list(self._answers.items())[-_MOST_KEPT:]))
            write_if_changed(self._path, f"{short_hash(text)}\n{text}")
            self._learned = False


def _is_binary(program: str) -> bool:
    with contextlib.suppress(OSError), open(program, "rb") as stream:
        return stream.read(4) == b"\x7fELF"
    return False


def _digest(path: str) -> str:
    try:
        return sha256(Path(path))
    except OSError:
        return ""
