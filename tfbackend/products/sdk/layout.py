"""Lays out headers and libraries under a prefix, with a CMake package and a pkg-config file."""

from __future__ import annotations

import functools
import io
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
            destination = below
        elif top.endswith(".libs") or (top.startswith("_solib_") and not name.startswith("libiomp")):
            destination = member.filename  # The libraries look for these in a folder beside their own.
        elif _LIBRARY.fullmatch(name) and (below == name or name.startswith("libiomp") or "tensorflow_cc." in name):
            destination = _library_destination(name)
        else:
            continue
        sources[destination] = functools.partial(wheel.archive.open, member)
    return sources


def built_sources(outputs: Iterable[Output]) -> Sources:
    files: dict[str, Path] = {}
    for output in outputs:
        if output.path.is_dir():
            below = (Path(path) for path, _ in entries_below(output.path))
            files |= {f"/{output.name}/{path.relative_to(output.path).as_posix()}": path for path in below}
        else:
            files[f"/{output.name}"] = output.path
    sources = {}
    for name, path in files.items():
        if "/include/" in name:
            sources[f"include/{name.partition('/include/')[2]}"] = functools.partial(io.FileIO, path)
        elif _LIBRARY.fullmatch(path.name) and path.stat().st_size:
            sources[_library_destination(path.name)] = functools.partial(io.FileIO, path)
    return sources


def write_sdk(sources: Sources, version: str, prefix: Path) -> None:
    libraries = descriptions.linked_libraries(sources)
    if not libraries or not any(destination.startswith("include/") for destination in sources):
        raise BackendError(
            "There are no TensorFlow headers and libraries to lay out.",
            "Use a wheel that holds include/ and libtensorflow_cc, as official ones do from 2.12.",
        )
    check_destination(prefix)
    texts = descriptions.package_files(libraries, version, new_abi=_uses_new_abi(sources, libraries))
    with ManagedFiles(prefix, MANIFEST).replaced() as staging:
        for destination, source in sources.items():
            (staging / destination).parent.mkdir(parents=True, exist_ok=True)
            with source() as stream, (staging / destination).open("wb") as target:
                shutil.copyfileobj(stream, target, 1 << 20)
            if not destination.startswith("include/"):
                (staging / destination).chmod(0o755)
        for destination, target_name in _links(sources).items():
            (staging / destination).symlink_to(target_name)
        for destination, text in texts.items():
            write_if_changed(staging / destination, text)


def check_destination(prefix: Path) -> None:
    """Refuse now, and not after hours of building, a prefix that cannot take an SDK."""
    check_writable(prefix)
    descriptions.check_prefix(prefix)
    ManagedFiles(prefix, MANIFEST).names()


def _library_destination(name: str) -> str:
    return f"bin/{name}" if name.endswith(".dll") else f"lib/{name}"


def _links(sources: Sources) -> dict[str, str]:
    """The names that the linker and the loader look for: libx.so and libx.so.2 for libx.so.2.15.0."""
    links: dict[str, str] = {}
    for found in filter(None, map(_VERSIONED.fullmatch, sources)):
        stem, before, major, after = found.groups("")
        links |= dict.fromkeys(
            (f"{stem}{before}{after}", f"{stem}{before}.{major}{after}"), posixpath.basename(found[0])
        )
    return {destination: target for destination, target in links.items() if destination not in sources}


def _uses_new_abi(sources: Sources, libraries: list[str]) -> bool:
    """Whether the libraries use libstdc++'s C++11 strings, which show in the symbol names."""
    with sources[libraries[-1]]() as stream:
        previous = b""
        while block := stream.read(1 << 20):
            if b"__cxx11" in previous[-8:] + block:
                return True
            previous = block
    return False
