"""A cache of the answers to slow questions about the machine, such as a compiler's version."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tfbackend.about import VERSION
from tfbackend.files import digest_of, file_signature, files_signature, short_hash, write_if_changed

_MOST_KEPT = 300


class Cache:
    """JSON values by key. A file that is damaged, or cannot be read or written, only costs time.

    Nothing reaches the disk before `save`, so that `plan` changes nothing.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._values: dict[str, Any] = {}
        self._is_dirty = False
        if path:
            with contextlib.suppress(OSError, ValueError):
                checksum, _, text = path.read_text("ascii").partition("\n")
                if checksum == short_hash(text):
                    self._values = json.loads(text)

    def get(
        self, key: tuple[object, ...], compute: Callable[[], Any], *, is_valid: Callable[[Any], bool] = bool
    ) -> Any:
        """The cached value if it is still valid, or else a new one.

        Only true values are cached. A failure is tried again next time, as the user may have mended it.
        """
        hashed_key = short_hash(VERSION, *key)
        value = self._values.get(hashed_key)
        if value and is_valid(value):
            return value
        value = compute()
        if value:
            self._values.pop(hashed_key, None)  # The newest go last, and so are the last to be dropped.
            self._values[hashed_key] = value
            self._is_dirty = True
        return value

    def get_until_files_change(self, key: tuple[object, ...], compute: Callable[[], tuple[Any, Sequence[str]]]) -> Any:
        """A value that is valid until one of the files or folders that `compute` returns with it changes."""

        def compute_entry() -> dict[str, Any]:
            value, paths = compute()
            return {"value": value, "paths": list(paths), "signature": files_signature(paths)}

        entry = self.get(key, compute_entry, is_valid=lambda old: old["signature"] == files_signature(old["paths"]))
        return entry["value"]

    def get_for_program(self, program: str, key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        """A fact about a program, cached only for a binary: a script may start a different one each time."""
        if _is_binary(program):
            return self.get((*file_signature(program), *key), compute)
        return compute()

    def digests(self, paths: Sequence[str]) -> list[str]:
        """Each file's SHA-256, or an empty text for one that is missing."""
        if not paths:
            return []
        known: list[str] = self.get_until_files_change(
            ("digests", *paths), lambda: (list(map(digest_of, paths)), paths)
        )
        return known

    def save(self) -> None:
        if self._path and self._is_dirty:
            text = json.dumps(dict(list(self._values.items())[-_MOST_KEPT:]))
            with contextlib.suppress(OSError):
                write_if_changed(self._path, f"{short_hash(text)}\n{text}")
            self._is_dirty = False


def _is_binary(program: str) -> bool:
    with contextlib.suppress(OSError), open(program, "rb") as stream:
        return stream.read(4) == b"\x7fELF"
    return False
