"""Finds changes to compiled sources, which an editable install does not pick up without a build."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from tfbackend import console
from tfbackend.files import digest_of
from tfbackend.products.wheelfile import Wheel
from tfbackend.tree.git import ancestor, fork_point, uncommitted_files

_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|proto|td|fbs|pyx)$|/api_def_\w+\.pbtxt$")
_NOT_IN_A_WHEEL = re.compile(r"_test\.\w+$|/testdata/|/site-packages/")
_HEADERS = "tensorflow/include/"


def base_commit(root: Path, version: Version) -> str | None:
    """The commit that a prebuilt wheel is taken to be built from: its release's tag, or else where the branch began."""
    candidate = f"-rc{version.pre[1]}" if version.pre else ""
    tagged = None if version.is_devrelease else ancestor(root, f"v{version.base_version}{candidate}")
    base = tagged or fork_point(root)
    return base.commit if base else None


def uncommitted_digests(root: Path) -> dict[str, str]:
    """The SHA-256 of each compiled source that differs from HEAD. That of a deleted one is empty."""
    return {name: digest_of(root / name) for name in sorted(uncommitted_files(root)) if _is_compiled_in(name)}


def warn_of_compiled(changed: Iterable[str]) -> None:
    if names := sorted(filter(_is_compiled_in, changed)):
        console.warn(
            f"This install cannot reflect your changes to C++, op or proto files: {console.short_list(names)}. "
            "To compile those, install again without `prebuilt`."
        )


def differing_headers(wheel: Wheel, root: Path) -> list[str]:
    """The C++ headers and protos that differ between the wheel and the checkout, even where git knows no base."""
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
