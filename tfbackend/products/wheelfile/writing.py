"""Writes a wheel. The `wheel` package hashes each member and writes RECORD."""

from __future__ import annotations

import contextlib
import mmap
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO

from wheel.wheelfile import WheelFile

from tfbackend.files import atomically_named
from tfbackend.products.wheelfile.reading import Wheel
from tfbackend.products.wheelfile.renaming import Renaming

_LARGE = 16 << 20


class WheelWriter:
    def __init__(self, archive: WheelFile) -> None:
        self._archive = archive

    def add(self, name: str, content: bytes) -> None:
        self._archive.writestr(self._entry(name, 0o644), content)

    def add_program(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            self._add_mapped(self._entry(name, 0o755), file)

    def copy(self, wheel: Wheel, member: zipfile.ZipInfo, name: str | None = None) -> None:
        """Add another wheel's member, with its date and its mode, and perhaps a new name."""
        entry = self._entry(name or member.filename, 0o644)
        entry.date_time = member.date_time
        entry.external_attr = member.external_attr
        if member.file_size < _LARGE:
            self._archive.writestr(entry, wheel.archive.read(member))
            return
        with wheel.archive.open(member) as source, tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(source, unpacked)
            unpacked.flush()
            self._add_mapped(entry, unpacked)

    def copy_all(self, renaming: Renaming, left_out: Container[str] = ()) -> None:
        """Add another wheel's members, under its new name."""
        wheel, changed = renaming.wheel, renaming.changed()
        for member in wheel.members():
            name = member.filename
            if name in changed:
                self.add(renaming.member(name), changed[name])
            elif name != wheel.record and name not in left_out:
                self.copy(wheel, member, renaming.member(name))

    def _add_mapped(self, entry: zipfile.ZipInfo, file: IO[bytes]) -> None:
        """Add a file without reading it into memory. WheelFile takes a member whole, and one can be a gigabyte."""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            self._archive.writestr(entry, content)

    def _entry(self, name: str, mode: int) -> zipfile.ZipInfo:
        entry = zipfile.ZipInfo(name)
        entry.external_attr = (stat.S_IFREG | mode) << 16
        entry.compress_type = self._archive.compression
        return entry


@contextlib.contextmanager
def writing_wheel(path: Path, dist_info: str, *, compressed: bool) -> Iterator[WheelWriter]:
    """Write a new wheel, which gets its RECORD and appears at `path` when the block ends."""
    compression = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with atomically_named(path) as scratch, WheelFile(scratch, "w", compression) as archive:
        archive.record_path = f"{dist_info}/RECORD"  # The folder may be spelled unlike the file's name.
        yield WheelWriter(archive)
