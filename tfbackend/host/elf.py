"""Reads what a Linux binary asks of the dynamic loader, and what it offers: libraries and symbols."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_ST_INFO_BIND, ENUM_ST_SHNDX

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
# The name, binding and section of a symbol, by the size of an address. pyelftools takes minutes over TensorFlow's.
_SYMBOL_LAYOUTS = {32: "I8xBxH", 64: "IBxH16x"}


class Symbol(NamedTuple):
    name: bytes
    is_defined: bool
    is_weak: bool  # It may stay undefined, or be defined in many binaries, as a C++ template is.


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


def dynamic_symbols(path: Path) -> Iterator[Symbol]:
    """The symbols that a binary offers to others or needs from them. One without section headers shows none."""
    with contextlib.suppress(ELFError, OSError, struct.error), path.open("rb", buffering=0) as stream:
        elf = ELFFile(stream)
        for section in elf.iter_sections("SHT_DYNSYM"):
            names = elf.get_section(section["sh_link"])["sh_offset"]
            layout = ("<" if elf.little_endian else ">") + _SYMBOL_LAYOUTS[elf.elfclass]
            for name, info, section_index in struct.iter_unpack(layout, section.data()):
                binding = info >> 4
                if binding != ENUM_ST_INFO_BIND["STB_LOCAL"]:
                    yield Symbol(
                        name=_text_at(stream, names + name),
                        is_defined=section_index != ENUM_ST_SHNDX["SHN_UNDEF"],
                        is_weak=binding != ENUM_ST_INFO_BIND["STB_GLOBAL"],
                    )


def _text_at(stream: IO[bytes], offset: int) -> bytes:
    """One name from a string table. The whole table of TensorFlow's largest library would triple our memory."""
    stream.seek(offset)
    text = b""
    while b"\0" not in text and (block := stream.read(512)):
        text += block
    return text.partition(b"\0")[0]
