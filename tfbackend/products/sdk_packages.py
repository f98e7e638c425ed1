"""The CMake package and the pkg-config file of an SDK."""

from __future__ import annotations

import posixpath
import re
from typing import Literal

from tfbackend.versions import dotted, numbers

CppLibrary = Literal["libc++", "libstdc++", "old libstdc++"]  # The last has the strings from before C++11.
NEEDS_LIBCXX = (
    "This TensorFlow was built with libc++, so a C++ program that uses it needs Clang, libc++ and C++20 "
    "(on Debian: clang, libc++-dev and libc++abi-dev). A C program can use any compiler."
)

_CMAKE = """\
get_filename_component(TensorFlow_PREFIX "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET TensorFlow::TensorFlow)
  add_library(TensorFlow::TensorFlow INTERFACE IMPORTED)
  set_target_properties(TensorFlow::TensorFlow PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "{definitions}"
    INTERFACE_COMPILE_FEATURES cxx_std_{dialect}
    INTERFACE_INCLUDE_DIRECTORIES "${{TensorFlow_PREFIX}}/include"
    INTERFACE_LINK_LIBRARIES "{libraries}")
endif()
"""
_CMAKE_FOR_LIBCXX = f"""\
set_target_properties(TensorFlow::TensorFlow PROPERTIES
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:-stdlib=libc++>"
  INTERFACE_LINK_OPTIONS "$<$<CXX_COMPILER_ID:Clang>:-stdlib=libc++>")
if(CMAKE_CXX_COMPILER_ID AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(WARNING "{NEEDS_LIBCXX}")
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
cxxflags={cxxflags}

Name: TensorFlow
Description: TensorFlow's C and C++ libraries
Version: {version}
Cflags: -I${{includedir}} {definitions}
Libs: {libraries}
"""


def package_files(libraries: list[str], version: str, cpp_library: CppLibrary) -> dict[str, str]:
    """The text of each CMake and pkg-config file, by its path below the prefix."""
    is_for_linux = ".so" in libraries[0]
    needs_libcxx = is_for_linux and cpp_library == "libc++"
    definitions = ["EIGEN_MAX_ALIGN_BYTES=64"]
    flags = [f"-l{short_name(name)}" for name in libraries]
    files = [f"${{TensorFlow_PREFIX}}/{name}" for name in libraries]
    if is_for_linux:
        # Sessions and kernels register themselves on load, so a library matters even if no symbol of it is used.
        flags, files = (["-Wl,--push-state,--no-as-needed", *each, "-Wl,--pop-state"] for each in (flags, files))
    if is_for_linux and not needs_libcxx:
        definitions.append(f"_GLIBCXX_USE_CXX11_ABI={int(cpp_library == 'libstdc++')}")
    flags.insert(0, "-L${libdir}")
    if libraries[0].endswith(".lib"):
        definitions.append("NOMINMAX")
    else:
        flags.insert(0, "-Wl,-rpath,${libdir}")  # Beside another -Wl flag, pkgconf would not escape its spaces.
    release = dotted(numbers(version))
    dialect = 20 if needs_libcxx else 17  # TensorFlow moved to the two together.
    cmake = _CMAKE.format(definitions=";".join(definitions), dialect=dialect, libraries=";".join(files))
    return {
        "lib/cmake/TensorFlow/TensorFlowConfig.cmake": cmake + (_CMAKE_FOR_LIBCXX if needs_libcxx else ""),
        "lib/cmake/TensorFlow/TensorFlowConfigVersion.cmake": _CMAKE_VERSION.format(version=release),
        "lib/pkgconfig/tensorflow.pc": _PKG_CONFIG.format(
            version=release,
            cxxflags=f"-std=c++{dialect}{' -stdlib=libc++' if needs_libcxx else ''}",
            definitions=" ".join(f"-D{each}" for each in definitions),
            libraries=" ".join(flags),
        ),
    }


def short_name(name: str) -> str:
    return re.sub(r"^lib|\..*", "", posixpath.basename(name))
