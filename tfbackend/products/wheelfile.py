"""Reads, checks and writes wheel files."""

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
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tfbackend.errors import BackendError
from tfbackend.files import atomically, stays_inside
from tfbackend.tree.identity import Identity

_MAX_METADATA_MB = 64
_BLOCK = 1 << 20
_RECORD_HASHES = ("sha256", "sha384", "sha512")
_BAD_DATA = (zipfile.BadZipFile, zlib.error, EOFError)
# zipfile raises RuntimeError for a member that is encrypted, or packed by a method that it lacks.
_BAD_HEADER = (*_BAD_DATA, KeyError, ValueError, RuntimeError)


class DamagedWheel(BackendError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path.name} is not a sound wheel: {reason}.", "Build or download it again.")


class _Archive(zipfile.ZipFile):
    """A zip file that reports an unreadable member as a damaged wheel. `read` and `extract` call `open`."""

    def open(self, *arguments: Any, **options: Any) -> IO[bytes]:
        try:
            return super().open(*arguments, **options)
        except _BAD_HEADER as error:
            raise DamagedWheel(Path(str(self.filename)), error) from None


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
        with self.archive.open(f"{self.dist_info}/{name}") as stream:
            content = stream.read((_MAX_METADATA_MB << 20) + 1)
        if len(content) > _MAX_METADATA_MB << 20:
            raise DamagedWheel(self.path, f"its {name} is larger than {_MAX_METADATA_MB} MB")
        try:
            return content.decode("utf-8")
        except UnicodeDecodeError:
            raise DamagedWheel(self.path, f"its {name} is not UTF-8") from None

    def field(self, name: str) -> str:
        found = re.search(rf"^{name}:(.*)", self.text("METADATA"), re.MULTILINE)
        if not found:
            raise DamagedWheel(self.path, f"its METADATA has no {name}")
        return found[1].strip()

    def requirements(self) -> list[Requirement]:
        fields, _unparsed = parse_email(self.text("METADATA"))
        try:
            return [Requirement(text) for text in fields.get("requires_dist", [])]
        except InvalidRequirement as error:
            raise DamagedWheel(self.path, f"its METADATA has an invalid requirement: {error}") from None

    def members(self) -> list[zipfile.ZipInfo]:
        """Its files, none of which can land outside the folder that they are unpacked into."""
        files = [member for member in self.archive.infolist() if not member.filename.endswith("/")]
        for member in files:
            if not member.filename or not stays_inside(member.filename):
                reason = f"its member {member.filename!r} would be written outside the target folder"
                raise DamagedWheel(self.path, reason)
        return files

    def extract_dist_info(self, folder: Path) -> str:
        """Unpack the metadata that an installer asks for, and return the name of its folder."""
        for member in self.members():
            if member.filename.startswith(f"{self.dist_info}/") and member.filename != self.record:
                self.archive.extract(member, folder)
        return self.dist_info


@contextlib.contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    if not path.is_file():
        raise BackendError(f"There is no wheel at {path}.", "Check the path.")
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        archive = _Archive(path)
    except _BAD_HEADER as error:
        raise DamagedWheel(path, error) from None
    with archive:
        infos = [each for each in archive.namelist() if each.endswith(".dist-info/WHEEL") and each.count("/") == 1]
        if len(infos) != 1 or not stays_inside(infos[0]):
            raise DamagedWheel(path, "it should hold exactly one .dist-info folder with a WHEEL file")
        try:
            yield Wheel(path, archive, name, version, tags, infos[0].partition("/")[0])
        except _BAD_DATA as error:  # It shows only while a member is being read.
            raise DamagedWheel(path, error) from None


def check_identity(wheel: Wheel, expected: Identity) -> None:
    """Refuse a wheel whose file name disagrees with its METADATA, or with the plan."""
    try:
        _check_claim(wheel, "its METADATA says", wheel.field("Name"), wheel.field("Version"))
    except InvalidVersion as error:
        raise DamagedWheel(wheel.path, error) from None
    _check_claim(wheel, "the plan expects", expected.name, expected.version)


def _check_claim(wheel: Wheel, source: str, name: str | None, version: str | None) -> None:
    other_name = name and canonicalize_name(name) != wheel.name
    other_version = version and Version(version) != wheel.version
    if other_name or other_version:
        raise BackendError(f"The wheel is {wheel.path.name}, but {source} {name} {version or ''}".strip() + ".")


def check_tags(wheel: Wheel, planned: str) -> None:
    """Refuse a wheel that an installer on the planned Python and this machine would refuse."""
    (tag,) = parse_tag(planned)
    if tag in wheel.tags:
        return
    digits = tag.interpreter.removeprefix("cp")
    python = (int(digits[0]), int(digits[1:]))
    accepted = [*cpython_tags(python, [tag.abi]), *compatible_tags(python, tag.interpreter)]
    if wheel.tags.isdisjoint(accepted):
        raise BackendError(f"{wheel.path.name} does not fit the interpreter that it is for, which takes {planned}.")


def check_record(wheel: Wheel) -> int:
    """Compare every file with RECORD, and return how many there are."""
    members = wheel.members()
    try:
        listed = {name: digest for name, digest, _size in filter(None, csv.reader(wheel.text("RECORD").splitlines()))}
    except (csv.Error, ValueError):
        raise DamagedWheel(wheel.path, "its RECORD is not a table of three columns") from None
    if missing := listed.keys() - set(wheel.archive.namelist()):
        raise DamagedWheel(wheel.path, f"RECORD lists {min(missing)}, which is missing")
    for member in members:
        name = member.filename
        if name in (wheel.record, f"{wheel.record}.jws", f"{wheel.record}.p7s"):  # It cannot list its own hash.
            continue
        algorithm = listed.get(name, "").partition("=")[0]
        if algorithm not in _RECORD_HASHES:
            raise DamagedWheel(wheel.path, f"{name} has no hash in RECORD")
        with wheel.archive.open(member) as stream:
            if record_hash(stream, algorithm) != listed[name].rstrip("="):
                raise DamagedWheel(wheel.path, f"{name} does not match its hash in RECORD")
    return len(members)


def parse_record(text: str) -> dict[str, list[str]]:
    """The hash and the size of each file in a RECORD. Either may be empty."""
    return {row[0]: [*row[1:], "", ""][:2] for row in csv.reader(text.splitlines()) if row}


def record_hash(stream: IO[bytes], algorithm: str = "sha256", copy_to: IO[bytes] | None = None) -> str:
    """A stream's hash as RECORD spells it. It is read in blocks, since one library can be a gigabyte."""
    digest = hashlib.new(algorithm)
    while block := stream.read(_BLOCK):
        digest.update(block)
        if copy_to:
            copy_to.write(block)
    return f"{algorithm}={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}"


class WheelWriter:
    """Adds members to a new wheel. Those that we make are dated 1980, so that the same input gives the same bytes."""

    def __init__(self, archive: zipfile.ZipFile, already_in_it: Iterable[Sequence[object]] = ()) -> None:
        self._archive = archive
        self._record = list(already_in_it)

    def add(self, name: str, content: bytes) -> None:
        self._write(_new_entry(name, 0o644), io.BytesIO(content), len(content))

    def add_program(self, name: str, path: Path) -> None:
        with path.open("rb") as source:
            self._write(_new_entry(name, 0o755), source, path.stat().st_size)

    def copy(self, wheel: Wheel, member: zipfile.ZipInfo, name: str | None = None) -> None:
        """Add another wheel's member, with its date and its mode, and perhaps a new name."""
        entry = zipfile.ZipInfo(name or member.filename, member.date_time)
        entry.external_attr = member.external_attr
        with wheel.archive.open(member) as source:
            self._write(entry, source, member.file_size)

    def add_record(self, name: str) -> None:
        self.add(name, record_text([*self._record, (name, "", "")]).encode())

    def _write(self, entry: zipfile.ZipInfo, source: IO[bytes], size: int) -> None:
        entry.compress_type = self._archive.compression
        entry.file_size = size  # zipfile must know beforehand whether it needs ZIP64.
        with self._archive.open(entry, "w") as target:
            self._record.append((entry.filename, record_hash(source, copy_to=target), size))


def record_text(rows: Iterable[Sequence[object]]) -> str:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(rows)
    return table.getvalue()


def _new_entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | mode) << 16
    return entry


@contextlib.contextmanager
def writing_wheel(path: Path, dist_info: str, *, compressed: bool) -> Iterator[WheelWriter]:
    """Write a new wheel, which gets its RECORD and appears at `path` when the block ends."""
    compression = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with atomically(path) as scratch, zipfile.ZipFile(scratch, "w", compression) as archive:
        writer = WheelWriter(archive)
        yield writer
        writer.add_record(f"{dist_info}/RECORD")


def core_metadata(metadata: str) -> dict[str, object]:
    """What installers act on, free of the spelling, which varies with the version of setuptools."""
    raw, _unparsed = parse_email(metadata)
    return {
        "Name": canonicalize_name(raw.get("name", "")),
        "Version": Version(raw.get("version", "0")),
        "Requires-Python": SpecifierSet(raw.get("requires_python", "")),
        "Provides-Extra": frozenset(map(canonicalize_name, raw.get("provides_extra", []))),
        "Requires-Dist": frozenset(map(_normalised, raw.get("requires_dist", []))),
    }


def metadata_differences(promised: str, actual: str) -> list[str]:
    before, after = core_metadata(promised), core_metadata(actual)
    lines = []
    for field, was in before.items():
        now = after[field]
        if isinstance(was, frozenset) and isinstance(now, frozenset) and was != now:
            lines.append(f"{field}: {', '.join(sorted(map(str, was ^ now)))}")
        elif was != now:
            lines.append(f"{field}: {now} in place of {was}")
    return lines


def _normalised(text: str) -> Requirement:
    requirement = Requirement(text)
    requirement.name = canonicalize_name(requirement.name)
    return requirement
