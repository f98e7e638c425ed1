"""One spelling for each operating system and architecture."""

from __future__ import annotations

import platform
import sys

SYSTEMS = {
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


def this_system() -> str:
    return SYSTEMS.get(sys.platform, sys.platform)


def this_architecture() -> str:
    machine = platform.machine().lower()
    return ARCHITECTURES.get(machine, machine)


def this_machine() -> str:
    """This machine's name. The nodes of a cluster share a state folder, but not their cores or compilers."""
    return platform.node()
