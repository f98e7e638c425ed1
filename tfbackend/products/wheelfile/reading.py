"""Reads a wheel that may be damaged."""

from __future__ import annotations

import contextlib
import csv
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from tfbackend.errors import BackendError
from tfbackend.files import stays_inside

_MAX_METADATA_MB = 64
# zipfile raises RuntimeError for a member that is encrypted, or packed by a method that it lacks.
_DAMAGE = (zipfile.BadZipFile, zlib.error, csv.Error, EOFError, KeyError, ValueError, RuntimeError)


class Wheel(NamedTuple):
    path: Path
    archive: zipfile.ZipFile
    name: str
    version: Version
    tags: frozenset[Tag]
    dist_info: str

    @property
    def record(self) -> str:
        return f"{self.dist_info}/RECORD"

    def text(self, name: str) -> str:
        """A file of the .dist-info folder."""
        member = self.archive.getinfo(f"{self.dist_info}/{name}")
        if member.file_size > _MAX_METADATA_MB << 20:
            raise ValueError(f"its {name} is larger than {_MAX_METADATA_MB} MB")
        return self.archive.read(member).decode("utf-8")

    def field(self, name: str) -> str:
        found = re.search(rf"^{name}:(.*)", self.text("METADATA"), re.MULTILINE)
        if not found:
            raise ValueError(f"its METADATA has no {name}")
        return found[1].strip()

    def members(self) -> list[zipfile.ZipInfo]:
        """Its files, none of which can land outside the folder that they are unpacked into."""
        files = [member for member in self.archive.infolist() if not member.is_dir()]
        for member in files:
            if not stays_inside(member.filename):
                raise ValueError(f"its member {member.filename!r} would be written outside the target folder")
        return files

    def extract_dist_info(self, folder: Path) -> str:
        """Unpack the metadata that an installer asks for, and return the name of its folder."""
        for member in self.members():
            if member.filename.startswith(f"{self.dist_info}/") and member.filename != self.record:
                self.archive.extract(member, folder)
        return self.dist_info


@contextlib.contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    """Open a wheel. Damage that the block comes upon, as a ValueError or the like, becomes a clear error."""
    if not path.is_file():
        raise BackendError(f"There is no wheel at {path}.", "Check the path.")
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            infos = [each for each in archive.namelist() if each.endswith(".dist-info/WHEEL") and each.count("/") == 1]
            if len(infos) != 1 or not stays_inside(infos[0]):
                raise ValueError("it should hold exactly one .dist-info folder with a WHEEL file")
            yield Wheel(path, archive, name, version, tags, infos[0].partition("/")[0])
    except _DAMAGE as error:
        raise BackendError(f"{path.name} is not a sound wheel: {error}.", "Build or download it again.") from None
