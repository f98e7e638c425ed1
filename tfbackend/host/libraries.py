"""The shared libraries that this Linux machine has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tfbackend import process
from tfbackend.host.elf import Binary, read_binary

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")


class SystemLibraries:
    """Finds libraries as the loader would, and in `more_folders`. Those under `temporary_folders` are ignored."""

    def __init__(self, more_folders: Sequence[Path], temporary_folders: Sequence[Path]) -> None:
        self._more_folders = more_folders
        self._temporary_folders = {folder.resolve() for folder in temporary_folders}

    def find(self, name: str, binary: Binary) -> Path | None:
        """The file that the loader would take for a library that `binary` needs."""
        return next(self.find_all(name, binary), None)

    def find_all(self, name: str, binary: Binary) -> Iterator[Path]:
        """Each file that it might take. Which one it does can depend on the program that is loading."""
        named = [*binary.search_path, *os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_DEFAULT_FOLDERS]
        candidates = [folder / name for folder in (*map(Path, named), *self._more_folders)]
        candidates += [path for path in self._in_loader_cache if path.name == name]
        return (path for path in dict.fromkeys(candidates) if self._is_usable(path, binary))

    def _is_usable(self, path: Path, binary: Binary) -> bool:
        if not path.is_absolute() or not self._temporary_folders.isdisjoint(path.resolve().parents):
            return False
        library = read_binary(path)
        return library is not None and library.machine == binary.machine

    @cached_property
    def _in_loader_cache(self) -> list[Path]:
        listing = process.capture(["ldconfig", "-p"], env={"PATH": "/sbin:/usr/sbin:/bin:/usr/bin"}).stdout
        return [Path(path) for path in re.findall(r" => (/.*)", listing)]
