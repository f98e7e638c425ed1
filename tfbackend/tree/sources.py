"""Tells the files that a build may read from the others in a checkout, such as notes and logs."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Container
from pathlib import Path

from tfbackend.files import last_changed
from tfbackend.tree.git import ignored_files, walk_files

_BUILD_FILE = re.compile(r"(^|[/.])(BUILD|WORKSPACE|bazel|bzl|patch|tpl)$")
_CPP_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|def|S|m|mm|proto|td|fbs|mlir|pyx|lds)$")
_SCRIPT = re.compile(r"\.(py|pyi|sh)$")
_OF_AN_EDITOR = re.compile(r"(^|/)[.#][^/]*$|~$")


def is_build_file(name: str) -> bool:
    return bool(_BUILD_FILE.search(name))


def can_affect_compiles(name: str) -> bool:
    return is_build_file(name) or bool(_CPP_SOURCE.search(name))


def sources_written_since(root: Path, moment: float, skipped: Container[Path]) -> list[str]:
    """The sources that git does not ignore and that have been written since then, even if only to undo an edit."""
    written = [name for name in walk_files(root, root, skipped) if last_changed(root / name) >= moment]
    sources = [name for name in written if (root / name).exists() and _is_source(root, name)]
    return sorted(set(sources) - ignored_files(root)) if sources else []


def _is_source(root: Path, name: str) -> bool:
    if _OF_AN_EDITOR.search(name):
        return False
    return can_affect_compiles(name) or bool(_SCRIPT.search(name)) or _is_named_by_package(root, Path(name))


def _is_named_by_package(root: Path, path: Path) -> bool:
    """Whether the nearest BUILD file names a file, by itself or by a pattern."""
    for package in path.parents:
        for build_file in (root / package / "BUILD.bazel", root / package / "BUILD"):
            if build_file.is_file():
                texts = re.findall(r"""["']:?([^"'\s]+)["']""", build_file.read_text("utf-8", "replace"))
                name = path.relative_to(package).as_posix()
                return any(fnmatch.fnmatchcase(name, text.replace("**/", "*")) for text in texts)
    return False
