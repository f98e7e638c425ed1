"""Tells the files that a build may read from the others in a checkout, such as notes and logs."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Container
from pathlib import Path

from tfbackend.files import last_changed
from tfbackend.tree.git import ignored_files, walk_files

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".C", ".cu", ".S", ".s", ".asm", ".m", ".mm")  # Each has a compile.
_BUILD_FILE = re.compile(r"(^|[/.])(BUILD|WORKSPACE|bazel|bzl|patch|tpl)$")
_CPP_SOURCE = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|ipp|tcc|def|s|S|asm|m|mm|proto|td|fbs|mlir|pyx|lds)(\.in|\.cmake)?$"
)
_SCRIPT = re.compile(r"\.(py|pyi|sh)$")
_OF_AN_EDITOR = re.compile(r"(^|/)[.#][^/]*$|~$")


def is_build_file(name: str) -> bool:
    return bool(_BUILD_FILE.search(name))


def can_affect_compiles(name: str) -> bool:
    return is_build_file(name) or bool(_CPP_SOURCE.search(name))


def sources_written_since(root: Path, moment: float, skipped: Container[Path]) -> list[str]:
    """The sources that git does not ignore and that have been written since then, even if only to undo an edit."""
    written = [name for name in walk_files(root, root, skipped) if last_changed(root / name) >= moment]
    sources = [name for name in written if os.path.exists(root / name) and _is_source(root, name)]
    return sorted(set(sources) - ignored_files(root)) if sources else []


def _is_source(root: Path, name: str) -> bool:
    if _OF_AN_EDITOR.search(name):
        return False
    return can_affect_compiles(name) or bool(_SCRIPT.search(name)) or _is_named_by_package(root, Path(name))


def _is_named_by_package(root: Path, path: Path) -> bool:
    """Whether the nearest BUILD file names a file or has a pattern for it, or a .bzl file beside it names it."""
    for package in path.parents:
        folder, name = root / package, path.relative_to(package).as_posix()
        if build_files := [each for each in (folder / "BUILD.bazel", folder / "BUILD") if each.is_file()]:
            patterns = (text.replace("**/", "*") for text in _quoted_names(build_files[0]))
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                return True
            return any(name in _quoted_names(each) for each in folder.glob("*.bzl"))
    return False


def _quoted_names(starlark_file: Path) -> list[str]:
    """The quoted words in a file. Of a label such as `//package:name`, that is the name."""
    words = re.findall(r"""["']([^"'\s]+)["']""", starlark_file.read_text("utf-8", "replace"))
    return [word.rpartition(":")[2] for word in words]
