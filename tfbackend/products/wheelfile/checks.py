"""Checks a wheel against what was planned, and against its own RECORD."""

from __future__ import annotations

import csv

from packaging.tags import compatible_tags, cpython_tags, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version
from wheel.wheelfile import WheelError, WheelFile

from tfbackend.errors import BackendError
from tfbackend.products.wheelfile.reading import Wheel
from tfbackend.tree.frozen import Identity


def check_identity(wheel: Wheel, expected: Identity) -> None:
    _check_claim(wheel, "its METADATA says", wheel.field("Name"), wheel.field("Version"))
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
    listed = {row[0] for row in csv.reader(wheel.text("RECORD").splitlines()) if row}
    if missing := listed - set(wheel.archive.namelist()):
        raise ValueError(f"RECORD lists {min(missing)}, which is missing")
    try:
        with WheelFile(wheel.path) as checking:
            for member in members:
                _read_through(checking, member.filename)
    except WheelError as error:
        raise ValueError(error) from None
    return len(members)


def _read_through(checking: WheelFile, name: str) -> None:
    """Read a member to its end, which is where WheelFile compares the hash."""
    try:
        stream = checking.open(name)
    except WheelError:
        raise ValueError(f"{name} has no hash in RECORD") from None
    try:
        with stream:
            while stream.read(1 << 20):
                pass
    except WheelError:
        raise ValueError(f"{name} does not match its hash in RECORD") from None
