"""Lays out headers and libraries under a prefix, with a CMake package and a pkg-config file."""

from __future__ import annotations

import functools
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

from tfbackend.bazel.events import Output
from tfbackend.errors import BackendError
from tfbackend.files import check_writable, entries_below, write_if_changed
from tfbackend.ownership import ManagedFiles
from tfbackend.products.sdk import descriptions
from tfbackend.products.wheelfile import Wheel

Sources = Mapping[str, Callable[[], IO[bytes]]]  # By path below the prefix.

MANIFEST = "share/tfbackend/sdk.json"
_LIBRARY = re.compile(r"(lib[\w-]+\.(so[.\d]*|[.\d]*dylib))|[\w-]+\.(dll|lib)")
_VERSIONED = re.compile(r"(lib/lib[\w-]+)(\.so)?\.(\d+)[.\d]*?(\.dylib)?")


def wheel_sources(wheel: Wheel) -> Sources:
    sources = {}
    for member in wheel.members():
        top, _, below = member.filename.partition("/")
        name = posixpath.basename(below)
        if below.startswith("include/"):
            place = below
        elif top.endswith(".libs") or (top.startswith("_solib_") and not name.startswith("libiomp")):
            place = member.filename  # The libraries look for these in a folder beside their own.
        elif _LIBRARY.fullmatch(name) and (below == name or name.startswith("libiomp") or "tensorflow_cc." in name):
            place = _library_place(name)
        else:
            continue
        sources[place] = functools.partial(wheel.archive.open, member)
    return sources


def built_sources(outputs: Iterable[Output]) -> Sources:
    sources = {}
    for output in outputs:
        folder = output.path.is_dir()
        for path in (Path(path) for path, _ in entries_below(output.path)) if folder else [output.path]:
            name = f"/{output.name}/{path.relative_to(output.path).as_posix()}" if folder else f"/{output.name}"
            if "/include/" in name:
                sources[f"include/{name.partition('/include/')[2]}"] = functools.partial(_open, path)
            elif _LIBRARY.fullmatch(path.name) and path.stat().st_size:
                sources[_library_place(path.name)] = functools.partial(_open, path)
    return sources


def write_sdk(sources: Sources, version: str, prefix: Path) -> None:
    libraries = descriptions.linked_libraries(sources)
    if not libraries or not any(place.startswith("include/") for place in sources):
        raise BackendError(
            "There are no TensorFlow headers and libraries to lay out.",
            "Use a wheel that holds include/ and libtensorflow_cc, as official ones do from 2.12.",
        )
    check_destination(prefix)
    texts = descriptions.describe(libraries, version, _uses_new_abi(sources, libraries))
    with ManagedFiles(prefix, MANIFEST).replaced() as staging:
        for place, source in sources.items():
            (staging / place).parent.mkdir(parents=True, exist_ok=True)
            with source() as stream, (staging / place).open("wb") as target:
                shutil.copyfileobj(stream, target, 1 << 20)
            if not place.startswith("include/"):
                (staging / place).chmod(0o755)
        for place, target_name in _links(sources).items():
            (staging / place).symlink_to(target_name)
        for place, text in texts.items():
            write_if_changed(staging / place, text)


def check_destination(prefix: Path) -> None:
    """Refuse now, and not after hours of building, a prefix that cannot take an SDK."""
    check_writable(prefix)
    descriptions.check_prefix(prefix)
    ManagedFiles(prefix, MANIFEST).names()


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _library_place(name: str) -> str:
    return f"bin/{name}" if name.endswith(".dll") else f"lib/{name}"


def _links(sources: Sources) -> dict[str, str]:
    """The names that the linker and the loader look for: libx.so and libx.so.2 for libx.so.2.15.0."""
    links: dict[str, str] = {}
    for found in filter(None, map(_VERSIONED.fullmatch, sources)):
        stem, before, major, after = found.groups("")
        links |= dict.fromkeys(
            (f"{stem}{before}{after}", f"{stem}{before}.{major}{after}"), posixpath.basename(found[0])
        )
    return {place: target for place, target in links.items() if place not in sources}


def _uses_new_abi(sources: Sources, libraries: list[str]) -> bool:
    """libstdc++'s C++11 strings leave their mark in the symbol names, which lie near the start of the file."""
    with sources[libraries[-1]]() as stream:
        previous = b""
        while block := stream.read(1 << 20):
            if b"__cxx11" in previous[-8:] + block:
                return True
            previous = block
    return False
