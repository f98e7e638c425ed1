"""Writes a wheel again, with the libraries that its wheel rule left out."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from tfbackend import process
from tfbackend.products.wheel.linkage import Linkage
from tfbackend.products.wheelfile.reading import Wheel
from tfbackend.products.wheelfile.writing import writing_wheel


def write_completed(wheel: Wheel, linkage: Linkage, path: Path, patchelf: str | None) -> None:
    """Write the completed wheel to `path`. `patchelf` is needed only if there are binaries to redirect."""
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        replacements = dict(linkage.to_add)
        for number, member in enumerate(linkage.to_redirect):
            if member in linkage.to_add:
                copy = Path(shutil.copyfile(linkage.to_add[member], Path(scratch, str(number))))
            else:
                copy = Path(wheel.archive.extract(member, scratch))
            _redirect(copy, member, linkage, patchelf or "patchelf")
            replacements[member] = copy
        with writing_wheel(path, wheel.dist_info, compressed=True) as completed:
            for member, file in replacements.items():
                completed.add_program(member, file)
            for entry in wheel.members():
                if entry.filename not in replacements and entry.filename != wheel.record:
                    completed.copy(wheel, entry)


def _redirect(copy: Path, member: str, linkage: Linkage, patchelf: str) -> None:
    binary = linkage.binaries[member]
    search_path = ":".join(dict.fromkeys([*linkage.to_redirect[member], *binary.search_path]))
    style = ["--force-rpath"] if binary.has_old_style_path else []
    process.require(
        [patchelf, *style, "--set-rpath", search_path, copy],
        f"patchelf could not point {member} at the libraries that were added to the wheel.",
        "Install a newer patchelf.",
    )
