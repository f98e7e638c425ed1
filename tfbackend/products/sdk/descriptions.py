"""Writes the text of an SDK's CMake package and pkg-config file. Both use relative paths, so the SDK can move."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from tfbackend.errors import BackendError
from tfbackend.versions import dotted, numbers

_LINK_ORDER = ("tensorflow_cc", "tensorflow", "tensorflow_framework")
_SPECIAL_CHARACTERS = {
    ":": "ends a folder in a search path",
    ",": "ends an option for the linker",
    ";": "ends an item in a CMake list",
    "$": "starts a variable for the loader and for make",
    **dict.fromkeys("\"'\\\n", "pkg-config does not pass on"),
}

_CMAKE = """\
get_filename_component(TensorFlow_PREFIX "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET TensorFlow::TensorFlow)
  add_library(TensorFlow::TensorFlow INTERFACE IMPORTED)
  set_target_properties(TensorFlow::TensorFlow PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "{definitions}"
    INTERFACE_COMPILE_FEATURES cxx_std_17
    INTERFACE_INCLUDE_DIRECTORIES "${{TensorFlow_PREFIX}}/include"
    INTERFACE_LINK_LIBRARIES "{libraries}")
endif()
"""
_CMAKE_VERSION = """\
set(PACKAGE_VERSION "{version}")
if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""
_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: TensorFlow
Description: TensorFlow's C and C++ libraries
Version: {version}
Cflags: -I${{includedir}} {definitions}
Libs: {libraries}
"""


def check_prefix(prefix: Path) -> None:
    """Refuse a prefix that the tools which read these files would not take as one path."""
    path = Path(os.path.abspath(prefix))
    for character in path.as_posix().removeprefix(path.drive):
        if meaning := _SPECIAL_CHARACTERS.get(character):
            raise BackendError(f"The prefix {path} holds {character!r}, which {meaning}.", "Choose another folder.")


def linked_libraries(names: Iterable[str]) -> list[str]:
    """One file for each of TensorFlow's libraries, in the order in which they are linked."""
    found = {_short_name(name): name for name in sorted(names, key=len) if name.startswith("lib/")}
    return [found[name] for name in _LINK_ORDER if name in found]


def package_files(libraries: list[str], version: str, *, new_abi: bool) -> dict[str, str]:
    """The text of each CMake and pkg-config file, by its path below the prefix."""
    definitions = ["EIGEN_MAX_ALIGN_BYTES=64"]
    flags = [f"-l{_short_name(name)}" for name in libraries]
    files = [f"${{TensorFlow_PREFIX}}/{name}" for name in libraries]
    if ".so" in libraries[0]:
        definitions.append(f"_GLIBCXX_USE_CXX11_ABI={int(new_abi)}")
        # Sessions and kernels register themselves on load, so a library matters even if no symbol of it is used.
        flags, files = (["-Wl,--push-state,--no-as-needed", *each, "-Wl,--pop-state"] for each in (flags, files))
    flags.insert(0, "-L${libdir}")
    if libraries[0].endswith(".lib"):
        definitions.append("NOMINMAX")
    else:
        flags.insert(0, "-Wl,-rpath,${libdir}")  # Beside another -Wl flag, pkgconf would not escape its spaces.
    release = dotted(numbers(version))
    return {
        "lib/cmake/TensorFlow/TensorFlowConfig.cmake": _CMAKE.format(
            definitions=";".join(definitions), libraries=";".join(files)
        ),
        "lib/cmake/TensorFlow/TensorFlowConfigVersion.cmake": _CMAKE_VERSION.format(version=release),
        "lib/pkgconfig/tensorflow.pc": _PKG_CONFIG.format(
            version=release, definitions=" ".join(f"-D{each}" for each in definitions), libraries=" ".join(flags)
        ),
    }


def _short_name(name: str) -> str:
    return re.sub(r"^lib|\..*", "", posixpath.basename(name))
