"""Reads Linux binaries as the dynamic loader does: the libraries that they need, where those are, and their symbols."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_ST_INFO_BIND, ENUM_ST_SHNDX

from tfbackend import process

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
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")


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
        candidates += [folder / name for folder in self._folders_by_architecture]
        candidates += [path for path in self._in_loader_cache if path.name == name]
        return (path for path in dict.fromkeys(candidates) if self._is_usable(path, binary))

    def _is_usable(self, path: Path, binary: Binary) -> bool:
        if not path.is_absolute() or not self._temporary_folders.isdisjoint(path.resolve().parents):
            return False
        library = read_binary(path)
        return library is not None and library.machine == binary.machine

    @cached_property
    def _folders_by_architecture(self) -> list[Path]:
        """Debian's loader looks in these even where an image has no /etc/ld.so.cache."""
        return [folder for parent in ("/lib", "/usr/lib") for folder in Path(parent).glob("*-linux-gnu*")]

    @cached_property
    def _in_loader_cache(self) -> list[Path]:
        listing = process.capture(["ldconfig", "-p"], env={"PATH": "/sbin:/usr/sbin:/bin:/usr/bin"}).stdout
        return [Path(path) for path in re.findall(r" => (/.*)", listing)]
