"""The changes in a checkout that only a compile could bring into its install."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from tfbackend import console
from tfbackend.products.wheelfile import Wheel
from tfbackend.tree.git import ancestor, files_unlike, fork_point

_COMPILED = re.compile(r"\.(c|cc|cpp|cu|cuh|h|hpp|inc|proto|td|fbs|pyx)$|/api_def_\w+\.pbtxt$")
_NOT_IN_A_WHEEL = re.compile(r"_test\.\w+$|/testdata/")
_HEADERS = "tensorflow/include/"


def base_commit(root: Path, version: Version) -> str | None:
    """The commit that a prebuilt wheel stands for: its release's tag, or else where the branch began."""
    candidate = f"-rc{version.pre[1]}" if version.pre else ""
    tagged = None if version.is_devrelease else ancestor(root, f"v{version.base_version}{candidate}")
    base = tagged or fork_point(root)
    return base.commit if base else None


def changed_since(root: Path, base: str | None) -> set[str]:
    return set() if base is None else files_unlike(root, base)


def warn_of_compiled(changed: Iterable[str]) -> None:
    if names := sorted(filter(_is_compiled_in, changed)):
        console.warn(
            f"The prebuilt wheel cannot reflect your changes to C++, op or proto files: {console.short_list(names)}. "
            "To try those, install without `prebuilt`."
        )


def differing_headers(wheel: Wheel, root: Path) -> list[str]:
    """The C++ headers and protos that the wheel has otherwise. They show how far off it is where git cannot."""
    differing = []
    for member in wheel.members():
        name = member.filename.removeprefix(_HEADERS)
        if member.filename.startswith(f"{_HEADERS}tensorflow/") and (root / name).is_file():
            packed, source = wheel.archive.read(member), (root / name).read_bytes()
            if packed.replace(b"\r\n", b"\n") != source.replace(b"\r\n", b"\n"):
                differing.append(name)
    return differing


def _is_compiled_in(name: str) -> bool:
    return bool(_COMPILED.search(name)) and not _NOT_IN_A_WHEEL.search(name)
