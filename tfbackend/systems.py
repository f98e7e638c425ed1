"""One spelling for each operating system and architecture."""

from __future__ import annotations

import platform
import sys
from typing import Literal, cast

System = Literal["linux", "macos", "windows"]

SYSTEMS: dict[str, System] = {
    "linux": "linux",
    "macos": "macos",
    "darwin": "macos",
    "windows": "windows",
    "win32": "windows",
}
ARCHITECTURES = {
    "x86_64": "x86_64",
    "amd64": "x86_64",
    "aarch64": "aarch64",
    "arm64": "aarch64",
    "ppc64le": "ppc64le",
    "s390x": "s390x",
    "riscv64": "riscv64",
}


def this_system() -> System:
    return SYSTEMS.get(sys.platform, cast(System, sys.platform))  # An unsupported one equals none of the three.


def this_architecture() -> str:
    machine = platform.machine().lower()
    return ARCHITECTURES.get(machine, machine)


def this_machine() -> str:
    """This machine's name. The nodes of a cluster share a state folder, but not their cores or compilers."""
    return platform.node()
