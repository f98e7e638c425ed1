"""The SDK: TensorFlow's C and C++ libraries and headers under a prefix, with a CMake package and a pkg-config file."""

from __future__ import annotations

import functools
import io
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

from tfbackend import console
from tfbackend.bazel.events import Output
from tfbackend.bazel.features import BazelFeatures
from tfbackend.errors import BackendError
from tfbackend.files import check_writable, entries_below, write_if_changed
from tfbackend.ownership import ManagedFiles
from tfbackend.plan.model import Plan
from tfbackend.products.sdk_packages import NEEDS_LIBCXX, CppLibrary, package_files, short_name
from tfbackend.products.wheelfile import Wheel, open_wheel
from tfbackend.tree.dependencies import plain_name
from tfbackend.tree.recipe import build_file, declared_targets

_FILE_NAMES = {"linux": "lib{}.so", "macos": "lib{}.dylib", "windows": "{}.dll"}
_IMPORT_LIBRARIES = ("tensorflow_dll_import_lib", "tensorflow_cc_dll_import_lib")
_HEADERS = "install_headers"  # A genrule that makes a folder.
Sources = Mapping[str, Callable[[], IO[bytes]]]  # By path below the prefix.

MANIFEST = "share/tfbackend/sdk.json"
_LIBRARY = re.compile(r"(lib[\w-]+\.(so[.\d]*|[.\d]*dylib))|[\w-]+\.(dll|lib)")
_VERSIONED = re.compile(r"(lib/lib[\w-]+)(\.so)?\.(\d+)[.\d]*?(\.dylib)?")
_LINK_ORDER = ("tensorflow_cc", "tensorflow", "tensorflow_framework")
_SPECIAL_CHARACTERS = {
    ":": "ends a folder in a search path",
    ",": "ends an option for the linker",
    ";": "ends an item in a CMake list",
    "$": "starts a variable for the loader and for make",
    **dict.fromkeys("\"'\\\n", "pkg-config does not pass on"),
}

# Recent wheels have these only in their repositories' folders, though TensorFlow's headers include them from the top.
_HOISTED = re.compile(r"third_party/utf8_range/(utf8_\w+\.h)|(ml_dtypes/include/\w+\.h)")
_HOISTED_FROM = ("protobuf", "com_google_protobuf", "ml_dtypes_py")
# Protobuf's own messages, such as any.pb.h, are at the top only in a wheel whose gRPC was built from source.
_GENERATED_BY_PROTOBUF = re.compile(r"include/google/protobuf/_virtual_imports/\w+/(google/protobuf/\w+\.pb\.h)")


def library_flags(bazel: BazelFeatures) -> list[str]:
    return ["--noincompatible_disallow_unsound_directory_outputs"] if bazel.objects_to_folder_outputs else []


def library_targets(plan: Plan, declared: Container[str], *, has_openmp: bool) -> list[str]:
    """The targets, or none where the tree cannot build them. `declared` are the names in tensorflow/BUILD."""
    host = plan.facts.host
    uses_pywrap = plan.options.variables.get("USE_PYWRAP_RULES")
    if uses_pywrap or _HEADERS not in declared or not plan.facts.bazel.allows_folder_outputs:
        return []
    libraries = ["tensorflow", "tensorflow_cc"]
    if not plan.options.has_config("monolithic"):
        libraries.append("tensorflow_framework")
    file_name = _FILE_NAMES.get(host.system, "lib{}.so").format
    names = []
    for library in libraries:
        if library in declared:
            names.append(library)
        elif file_name(library) in declared:
            names.append(file_name(library))
    if not names:
        return []
    if host.system == "windows":
        names += [name for name in _IMPORT_LIBRARIES if name in declared]
    targets = [f"//tensorflow:{name}" for name in (*names, _HEADERS)]
    if plan.facts.settings.mkl and has_openmp and host.architecture == "x86_64":
        openmp = "libiomp5md" if host.system == "windows" else "iomp5"
        targets.append(f"@llvm_openmp//:{file_name(openmp)}")
    return targets


def sdk_from_wheel(path: Path, prefix: Path) -> None:
    with open_wheel(path) as wheel:
        write_sdk(wheel_sources(wheel), str(wheel.version), prefix)


def own_targets(plan: Plan) -> list[str]:
    """The tree's targets for the libraries. Where it has none, they are taken from its wheel."""
    root = plan.facts.tree.root
    declared = declared_targets(build_file(root / "tensorflow"))
    return library_targets(plan, declared, has_openmp=(root / "third_party/llvm_openmp").is_dir())


def sdk_from_outputs(outputs: Sequence[Output], version: str | None, prefix: Path) -> None:
    write_sdk(built_sources([*outputs, *_header_folders(outputs)]), version or "0", prefix)


def _header_folders(outputs: Sequence[Output]) -> list[Output]:
    """The `include` folder beside the libraries. Bazel 7's events leave it out, as it is declared as a file."""
    folders = {output.path.with_name("include") for output in outputs if output.name.startswith("tensorflow/")}
    return [Output(folder, "include") for folder in folders if folder.is_dir()]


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
    return {hoisted: sources[name] for name in sources if (hoisted := _hoisted(name))} | sources


def _hoisted(name: str) -> str | None:
    if generated := _GENERATED_BY_PROTOBUF.fullmatch(name):
        return f"include/{generated[1]}"
    repository, _, below = name.removeprefix("include/external/").partition("/")
    found = _HOISTED.fullmatch(below) if plain_name(repository) in _HOISTED_FROM else None
    return f"include/{found[1] or found[2]}" if found else None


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
    libraries = linked_libraries(sources)
    if not libraries or not any(destination.startswith("include/") for destination in sources):
        raise BackendError(
            "There are no TensorFlow headers and libraries to lay out.",
            "Use a wheel that holds include/ and libtensorflow_cc, as official ones do from 2.12.",
        )
    check_destination(prefix)
    cpp_library = _cpp_library(sources, libraries)
    texts = package_files(libraries, version, cpp_library)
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
    if cpp_library == "libc++" and ".so" in libraries[0]:
        console.warn(NEEDS_LIBCXX)


def check_destination(prefix: Path) -> None:
    """Refuse now, and not after hours of building, a prefix that cannot take an SDK."""
    check_writable(prefix)
    check_prefix(prefix)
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


def _cpp_library(sources: Sources, libraries: list[str]) -> CppLibrary:
    """The C++ library that TensorFlow was built with, which shows in the names of its symbols."""
    with sources[libraries[-1]]() as stream:
        previous = b""
        while block := stream.read(1 << 20):
            if found := re.search(rb"St3__1|__cxx11", previous[-8:] + block):
                return "libc++" if found[0] == b"St3__1" else "libstdc++"
            previous = block
    return "old libstdc++"


def check_prefix(prefix: Path) -> None:
    """Refuse a prefix that the tools which read these files would not take as one path."""
    path = Path(os.path.abspath(prefix))
    for character in path.as_posix().removeprefix(path.drive):
        if meaning := _SPECIAL_CHARACTERS.get(character):
            raise BackendError(f"The prefix {path} holds {character!r}, which {meaning}.", "Choose another folder.")


def linked_libraries(names: Iterable[str]) -> list[str]:
    """One file for each of TensorFlow's libraries, in the order in which they are linked."""
    found = {short_name(name): name for name in sorted(names, key=len) if name.startswith("lib/")}
    return [found[name] for name in _LINK_ORDER if name in found]
