"""Works out where each library that a Linux wheel needs will come from, and adds those that its rule left out."""

from __future__ import annotations

import collections
import os
import posixpath
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from tfbackend import process
from tfbackend.host.elf import MAGIC, Binary, SystemLibraries, read_binary
from tfbackend.products.wheel.libraries.symbols import SymbolTable, read_symbols
from tfbackend.products.wheelfile import Wheel, writing_wheel

# Bazel links each binary against links in such a folder of bazel-bin, and names it in the binary's search path.
_BAZELS_LINKS = "_solib_"
_DRIVER = re.compile(r"lib(cuda|nvidia-[\w-]+)\.so[.\d]*")
# Libraries whose package is not named after them, by the start of their own name.
_PACKAGED_AS = {
    "cublas": "cublas",
    "cudart": "cuda-runtime",
    "cufft": "cufft",
    "cupti": "cuda-cupti",
    "cusolver": "cusolver",
    "iomp5": "intel-openmp",
    "nvinfer": "tensorrt",
    "nvperf": "cuda-cupti",
    "nvrtc": "cuda-nvrtc",
    "nvtoolsext": "nvtx",
}


class Linkage(NamedTuple):
    """A wheel's binaries and the libraries that they need. Keys are paths in the wheel, except those of `missing`."""

    binaries: dict[str, Binary]  # Those that are to be added, too.
    symbols: dict[str, SymbolTable]
    to_add: dict[str, Path]  # Libraries that Bazel has and the wheel rule left out.
    to_redirect: dict[str, list[str]]  # What each binary's search path lacks, for it to find them.
    from_system: set[Path]
    missing: dict[str, list[str]]  # For each library that nothing supplies, the binaries that need it.


def trace(wheel: Wheel, bazel_bin: Path | None, system: SystemLibraries) -> Linkage:
    return _Tracer(wheel, bazel_bin, system).trace()


class _Tracer:
    def __init__(self, wheel: Wheel, bazel_bin: Path | None, system: SystemLibraries) -> None:
        self._bazel_bin = bazel_bin
        self._system = system
        self._linkage = Linkage({}, {}, {}, {}, set(), {})
        for member, binary, symbols in _binaries_in(wheel):
            self._linkage.binaries[member], self._linkage.symbols[member] = binary, symbols
        self._requirements = re.findall(r"^Requires-Dist: *([\w.-]+)", wheel.text("METADATA"), re.MULTILINE)
        self._own_folders = {_installed(member.filename).partition("/")[0] for member in wheel.members()}
        self._spare_folder = f"{wheel.name.replace('-', '_')}.libs"
        # The loader takes a library that is loaded already by its soname, and TensorFlow relies on that.
        self._packed = {posixpath.basename(member.filename) for member in wheel.members()}
        self._packed |= {binary.soname for binary in self._linkage.binaries.values() if binary.soname}
        self._added: dict[str, str] = {}  # The folder of each added library.

    def trace(self) -> Linkage:
        python = read_binary(Path(sys.executable))
        # The libraries of another CPU are not on this machine.
        binaries = self._linkage.binaries
        pending = [name for name in binaries if python is None or binaries[name].machine == python.machine]
        while pending:
            pending = self._supply(pending)
        return self._linkage

    def _supply(self, members: list[str]) -> list[str]:
        """Find what these binaries need. Returns the libraries that were added, which have needs of their own."""
        users = collections.defaultdict(list)
        for member in members:
            for library in self._linkage.binaries[member].needed:
                if posixpath.basename(library) not in self._packed and not comes_with_driver(library):
                    users[library].append(member)
        added = []
        for library, its_users in users.items():
            source = None if library in self._added else self._source(library, its_users)
            if source and (binary := read_binary(source)):
                added.append(self._add(library, source, binary, its_users))
            if library in self._added:
                self._redirect(its_users, self._added[library])
        return added

    def _source(self, library: str, users: list[str]) -> Path | None:
        """The file to add for a library. Without one it comes from elsewhere, or is noted as missing."""
        binaries = [self._linkage.binaries[user] for user in users]
        linked = next((path for binary in binaries for path in self._linked_against(library, binary)), None)
        if linked and "bazel-out" in linked.parts:
            return linked  # Even if this machine has a library of that name, it is not this one.
        neighbours = {folder.partition("/")[0] for user in users for folder in self._searched(user)}
        if comes_with_requirement(library, self._requirements, neighbours):
            return None
        found = (self._system.find(library, binary) for binary in binaries)
        if installed := next(filter(None, found), None):
            self._linkage.from_system.add(installed)
            return None
        source = linked or self._anywhere_in_outputs(library)
        if source is None:
            self._linkage.missing.setdefault(library, []).extend(users)
        return source

    def _linked_against(self, library: str, binary: Binary) -> Iterator[Path]:
        for folder in binary.search_path:
            _, links, below = folder.partition(f"/{_BAZELS_LINKS}")
            if links and self._bazel_bin:
                path = self._bazel_bin / f"{_BAZELS_LINKS}{below}" / library
                if read_binary(path):
                    yield path.resolve()

    def _anywhere_in_outputs(self, library: str) -> Path | None:
        """The newest file of that name, for a binary whose search path was trimmed or written by hand."""
        if self._bazel_bin is None:
            return None
        paths = [Path(folder, library) for folder, _, names in os.walk(self._bazel_bin) if library in names]
        return max((path.resolve() for path in paths if read_binary(path)), key=os.path.getmtime, default=None)

    def _add(self, library: str, source: Path, binary: Binary, users: list[str]) -> str:
        """Choose a folder in which its users already look, so that as few as possible have to be changed."""
        votes = collections.Counter(folder for user in users for folder in set(self._searched(user)))
        usable = [folder for folder in votes if self._may_add_to(folder)]
        best_first = sorted(usable, key=lambda folder: (-votes[folder], folder.startswith(_BAZELS_LINKS), folder))
        self._added[library] = best_first[0] if best_first else self._spare_folder
        member = f"{self._added[library]}/{library}"
        self._linkage.to_add[member] = source
        self._linkage.binaries[member], self._linkage.symbols[member] = binary, read_symbols(source)
        return member

    def _may_add_to(self, folder: str) -> bool:
        top = folder.partition("/")[0]
        return ".runfiles" not in folder and (top in self._own_folders or top.startswith(_BAZELS_LINKS))

    def _redirect(self, users: list[str], folder: str) -> None:
        for user in users:
            if folder not in self._searched(user):
                entry = f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(_installed(user)) or '.')}"
                self._linkage.to_redirect.setdefault(user, []).append(entry)

    def _searched(self, member: str) -> list[str]:
        """The folders in which a binary looks for libraries, as paths from site-packages."""
        origin = posixpath.dirname(_installed(member)) or "."
        relative = [each for each in self._linkage.binaries[member].search_path if each.startswith("$ORIGIN")]
        return [posixpath.normpath(each.replace("$ORIGIN", origin, 1)) for each in relative]


def _installed(member: str) -> str:
    """A member's path from site-packages."""
    return re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member)


def _binaries_in(wheel: Wheel) -> Iterator[tuple[str, Binary, SymbolTable]]:
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        copy = Path(scratch, "binary")  # Reading ELF jumps about, and a compressed member can only be read in order.
        for member in wheel.members():
            with wheel.archive.open(member) as packed:
                if packed.read(len(MAGIC)) != MAGIC:
                    continue
                with copy.open("wb") as unpacked:
                    unpacked.write(MAGIC)
                    shutil.copyfileobj(packed, unpacked, 1 << 20)
            if binary := read_binary(copy):
                yield member.filename, binary, read_symbols(copy)


def comes_with_driver(library: str) -> bool:
    return bool(_DRIVER.fullmatch(library))


def comes_with_requirement(library: str, requirements: Collection[str], neighbours: Collection[str]) -> bool:
    """Whether a required package is named for the library, or is one of the `neighbours` in which it is looked for."""
    packages = {_without_vendor(name) for name in requirements}
    stem = re.split(r"[._-]", library.lower().removeprefix("lib"))[0]
    names = {stem, f"lib{stem}", *(package for start, package in _PACKAGED_AS.items() if stem.startswith(start))}
    # Every binary of a GPU wheel looks in tensorrt/, which supplies only what is named above.
    names |= set(map(canonicalize_name, neighbours)) - set(_PACKAGED_AS.values())
    return not packages.isdisjoint(names)


def _without_vendor(package: str) -> str:
    """`nvidia-cublas-cu12` is `cublas`."""
    return re.sub(r"^nvidia-|-cu\d+(-libs)?$", "", canonicalize_name(package))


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
