"""Gives a wheel another name, version or platform, in its file name and wherever it repeats them."""

from __future__ import annotations

import itertools
import re
import shutil
import zipfile
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import atomically
from tfbackend.products.wheelfile import Wheel, WheelWriter, parse_record


class Renaming(NamedTuple):
    wheel: Wheel
    path_name: str  # The new file name.

    @property
    def dist_info(self) -> str:
        return f"{self._stem}.dist-info"

    def member(self, name: str) -> str:
        """A member's new path."""
        old = self.wheel.dist_info.removesuffix(".dist-info")
        is_named_after_it = name.partition("/")[0] in (self.wheel.dist_info, f"{old}.data")
        return self._stem + name.removeprefix(old) if is_named_after_it else name

    def changed(self) -> dict[str, bytes]:
        """The new contents of the members that say something else now, by their old paths."""
        old_name, old_version, *_, old_platform = self.wheel.path.stem.split("-")
        name, version, *_, python, abi, platform = self.path_name.removesuffix(".whl").split("-")
        metadata, tags = (self.wheel.text(file).encode() for file in ("METADATA", "WHEEL"))
        if name != old_name:
            metadata = with_field(metadata, "Name", name)
        if version != old_version:
            metadata = with_field(metadata, "Version", version)
        if platform != old_platform:
            tags = with_field(tags, "Tag", f"{python}-{abi}-{platform}")
        return {f"{self.wheel.dist_info}/METADATA": metadata, f"{self.wheel.dist_info}/WHEEL": tags}

    @property
    def _stem(self) -> str:
        if self.path_name == self.wheel.path.name:  # Its folders may be spelled unlike its file.
            return self.wheel.dist_info.removesuffix(".dist-info")
        return "-".join(self.path_name.split("-")[:2])


def with_field(text: bytes, name: str, value: str) -> bytes:
    """METADATA or WHEEL with one header changed, and no other byte."""
    return re.sub(rf"(?m)^{name}:[^\r\n]*".encode(), f"{name}: {value}".encode(), text, count=1)


def write_renamed(renaming: Renaming, path: Path) -> None:
    """Write a wheel under its new name.

    Compressing TensorFlow takes a minute. So the file is copied as it is, up to the first member that changes, which
    is normally in the .dist-info folder at its end.
    """
    wheel, changed = renaming.wheel, renaming.changed()
    rows = parse_record(wheel.text("RECORD"))

    def stays(member: zipfile.ZipInfo) -> bool:
        name = member.filename
        is_recorded = name in rows and bool(rows[name][0]) and not member.is_dir()
        return is_recorded and renaming.member(name) == name and name not in changed

    members = sorted(wheel.members(), key=lambda member: member.header_offset)
    in_order = sorted(wheel.archive.infolist(), key=lambda member: member.header_offset)
    kept = list(itertools.takewhile(stays, in_order))
    with atomically(path) as scratch:
        shutil.copyfile(wheel.path, scratch)
        with scratch.open("r+b") as file:
            file.truncate(file.seek(in_order[len(kept)].header_offset))
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.filelist += kept  # It lists them when it is closed.
                writer = WheelWriter(archive, [(member.filename, *rows[member.filename]) for member in kept])
                for member in members[len(kept) :]:
                    if member.filename in changed:
                        writer.add(renaming.member(member.filename), changed[member.filename])
                    elif member.filename != wheel.record:
                        writer.copy(wheel, member, renaming.member(member.filename))
                writer.add_record(f"{renaming.dist_info}/RECORD")
