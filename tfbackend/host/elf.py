"""What a Linux binary asks of the dynamic loader."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

MAGIC = b"\x7fELF"
MACHINES = {
    "x86_64": "EM_X86_64",
    "i686": "EM_386",
    "aarch64": "EM_AARCH64",
    "armv7l": "EM_ARM",
    "ppc64le": "EM_PPC64",
    "s390x": "EM_S390",
    "riscv64": "EM_RISCV",
}


class Binary(NamedTuple):
    machine: str
    soname: str | None
    needed: tuple[str, ...]
    search_path: tuple[str, ...]  # As written, with $ORIGIN for the binary's own folder.
    has_old_style_path: bool  # It is an RPATH, which its libraries inherit, and not a RUNPATH.


def read_binary(path: Path) -> Binary | None:
    """The dynamic section of an ELF file, or None for any other file."""
    try:
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            machine = elf["e_machine"]
            segments = [segment for segment in elf.iter_segments() if isinstance(segment, DynamicSegment)]
            tags = [tag for segment in segments for tag in segment.iter_tags()]
    except (ELFError, OSError):
        return None

    def values(kind: str) -> list[str]:
        return [getattr(tag, kind) for tag in tags if tag["d_tag"] == f"DT_{kind.upper()}"]

    folders = ":".join(values("runpath") or values("rpath")).replace("${ORIGIN}", "$ORIGIN").split(":")
    return Binary(
        machine=machine,
        soname=next(iter(values("soname")), None),
        needed=tuple(values("needed")),
        search_path=tuple(folder for folder in folders if folder),
        has_old_style_path=bool(values("rpath")) and not values("runpath"),
    )
