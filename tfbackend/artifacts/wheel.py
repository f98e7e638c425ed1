"""Reading a wheel, and checking it against what was promised."""

from __future__ import annotations

import base64
import contextlib
import csv
import hashlib
import io
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tfbackend.errors import BackendError
from tfbackend.files import MAX_TEXT_BYTES, atomically, stays_inside
from tfbackend.tree.frozen import Identity


class Wheel(NamedTuple):
    path: Path
    archive: zipfile.ZipFile
    name: str
    version: Version
    tags: frozenset[Tag]
    dist_info: str

    def text(self, name: str) -> str:
        """A file of the .dist-info folder."""
        member = self.archive.getinfo(f"{self.dist_info}/{name}")
        if member.file_size > 8 * MAX_TEXT_BYTES:
            raise ValueError(f"its {name} is larger than {MAX_TEXT_BYTES >> 17} MB")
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

    def record(self) -> dict[str, list[str]]:
        return {row[0]: row for row in csv.reader(self.text("RECORD").splitlines()) if row}


@contextlib.contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    if not path.is_file():
        raise BackendError(f"There is no wheel at {path}.", "Check the path.")
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            infos = [each for each in archive.namelist() if each.endswith(".dist-info/WHEEL") and each.count("/") == 1]
            if len(infos) != 1 or not stays_inside(infos[0]):
                raise ValueError("it should hold exactly one .dist-info folder with a WHEEL file")
            yield Wheel(path, archive, name, version, tags, infos[0].partition("/")[0])
    except (zipfile.BadZipFile, zlib.error, csv.Error, EOFError, KeyError, ValueError) as error:
        raise BackendError(f"{path.name} is not a sound wheel: {error}.", "Build or download it again.") from None


def check_identity(wheel: Wheel, expected: Identity) -> None:
    claims = {"its METADATA says": (wheel.field("Name"), wheel.field("Version")), "the plan expects": expected[:2]}
    for source, (name, version) in claims.items():
        if (name and canonicalize_name(name) != wheel.name) or (version and Version(version) != wheel.version):
            raise BackendError(f"The wheel is {wheel.path.name}, but {source} {name} {version or ''}".strip() + ".")


def check_tags(wheel: Wheel, planned: str) -> None:
    """Any tag will do that an installer on the planned Python and this machine accepts."""
    wanted = parse_tag(planned)
    if wheel.tags & wanted:
        return
    (tag,) = wanted
    python = (int(tag.interpreter[2]), int(tag.interpreter[3:]))
    if wheel.tags.isdisjoint([*cpython_tags(python, [tag.abi]), *compatible_tags(python, tag.interpreter)]):
        raise BackendError(f"{wheel.path.name} does not fit the interpreter that it is for, which takes {planned}.")


def check_record(wheel: Wheel) -> int:
    """Compare every file with RECORD, and return how many there are."""
    rows, members = wheel.record(), wheel.members()
    for name in sorted(rows.keys() - set(wheel.archive.namelist())):
        raise ValueError(f"RECORD lists {name}, which is missing")
    for member in members:
        if member.filename.startswith(f"{wheel.dist_info}/RECORD"):
            continue
        algorithm, _, listed = "".join(rows.get(member.filename, [])[1:2]).partition("=")
        if not listed:
            raise ValueError(f"{member.filename} has no hash in RECORD")
        digest = hashlib.new(algorithm)
        with wheel.archive.open(member) as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        if _record_digest(digest.digest()) != listed:
            raise ValueError(f"{member.filename} does not match its hash in RECORD")
    return len(members)


class WheelWriter:
    """Writes members in blocks, since one library can be a gigabyte, and lists each in RECORD."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.rows: list[tuple[str, str, int | str]] = []

    def copy(self, wheel: Wheel, member: zipfile.ZipInfo) -> None:
        entry = zipfile.ZipInfo(member.filename, member.date_time)
        entry.external_attr, entry.file_size = member.external_attr, member.file_size
        with wheel.archive.open(member) as source:
            self._write(entry, source)

    def add_program(self, name: str, path: Path) -> None:
        with path.open("rb") as source:
            self._write(_entry(name, 0o755, path.stat().st_size), source)

    def add(self, name: str, content: bytes) -> None:
        self._write(_entry(name, 0o644, len(content)), io.BytesIO(content))

    def _write(self, entry: zipfile.ZipInfo, source: IO[bytes]) -> None:
        entry.compress_type = self._archive.compression
        digest = hashlib.sha256()
        with self._archive.open(entry, "w") as target:
            while block := source.read(1 << 20):
                digest.update(block)
                target.write(block)
        self.rows.append((entry.filename, f"sha256={_record_digest(digest.digest())}", entry.file_size))


@contextlib.contextmanager
def writing_wheel(path: Path, dist_info: str, *, compressed: bool) -> Iterator[WheelWriter]:
    """A new wheel, which gets its RECORD and its name when the block ends."""
    compression = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with atomically(path) as scratch, zipfile.ZipFile(scratch, "w", compression) as archive:
        writer = WheelWriter(archive)
        yield writer
        record = io.StringIO()
        csv.writer(record, lineterminator="\n").writerows([*writer.rows, (f"{dist_info}/RECORD", "", "")])
        writer.add(f"{dist_info}/RECORD", record.getvalue().encode())


def _entry(name: str, mode: int, size: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr, entry.file_size = (stat.S_IFREG | mode) << 16, size
    return entry


def _record_digest(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def extract_dist_info(wheel: Wheel, folder: Path) -> str:
    for member in wheel.members():
        if member.filename.startswith(f"{wheel.dist_info}/") and member.filename != f"{wheel.dist_info}/RECORD":
            wheel.archive.extract(member, folder)
    return wheel.dist_info
