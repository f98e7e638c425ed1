"""Looks into `bazel-out`: finds the files that each compile read, and deletes outputs so that Bazel redoes them."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tfbackend.files import last_changed

_WORD_OF_MAKEFILE = re.compile(r"(?:\\ |[^\s\\])+")
_HOLDS_NO_OWN_HEADER = re.compile(r"external|_objs|_virtual_includes|.*\.runfiles")


def workspace_of(output_base: Path) -> Path | None:
    """The checkout that an output base belongs to, as Bazel has noted it."""
    with contextlib.suppress(OSError):
        return Path((output_base / "DO_NOT_BUILD_HERE").read_text("utf-8", "surrogateescape"))
    return None


def written_since(bazel_out: Path, moment: float) -> Iterator[Path]:
    """The files that actions have made since then. Links, and the trees of them that Bazel keeps, are left out."""
    for folder, folders, names in os.walk(bazel_out):
        folders[:] = [name for name in folders if not name.endswith(".runfiles") and name != "_tmp"]
        paths = (Path(folder, name) for name in names)
        yield from (path for path in paths if not path.is_symlink() and last_changed(path) >= moment)


def generated_headers(bazel_bin: Path) -> Iterator[str]:
    """The headers that the checkout's own rules have made, by the names with which they are included."""
    for folder, folders, names in os.walk(bazel_bin):
        folders[:] = [name for name in folders if not _HOLDS_NO_OWN_HEADER.fullmatch(name)]
        paths = (Path(folder, name) for name in names if name.endswith((".h", ".hpp", ".inc")))
        yield from (path.relative_to(bazel_bin).as_posix() for path in paths)


def is_dependency_file(path: Path) -> bool:
    """Whether this is the `.d` file in which a compiler lists what it read."""
    return path.suffix == ".d" and "_objs" in path.parts


def outputs_of_compile(dependency_file: Path) -> set[Path]:
    return {dependency_file, dependency_file.with_suffix(".o")}


def of_readers(output_folders: Iterable[Path], headers: set[str]) -> set[Path]:
    """The outputs of the compiles that read one of these headers."""
    lists = (path for folder in output_folders for path in written_since(folder, 0) if is_dependency_file(path))
    return {output for path in lists if headers & files_read(path) for output in outputs_of_compile(path)}


def files_read(dependency_file: Path) -> set[str]:
    """The source and the headers in a `.d` file: absolute, or relative to the execution root."""
    rule = dependency_file.read_text("utf-8", "surrogateescape").partition(": ")[2]
    words = _WORD_OF_MAKEFILE.findall(rule) if "\\ " in rule else rule.split()
    return {word.replace("\\ ", " ") for word in words}


def resolve_input(path: str, workspace: Path, execution_root: Path) -> str:
    """The file behind a path that starts at the execution root. Its links are not used: each build replaces them."""
    top = os.path.normpath(path).partition(os.sep)[0]
    starts = {"external": execution_root.parent.parent, "bazel-out": execution_root}
    return os.path.realpath(starts.get(top, workspace) / path)


def delete(outputs: Collection[Path]) -> None:
    """Delete outputs, so that Bazel makes them again or restores them from a cache."""
    for path in outputs:
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IWUSR)
        with contextlib.suppress(FileNotFoundError):
            path.chmod(stat.S_IRWXU)  # Windows keeps a read-only file.
            path.unlink()
    # Bazel knows a folder that was declared as a file only by its time.
    for folder in {folder for path in outputs for folder in path.parents if "bazel-out" in folder.parent.parts}:
        os.utime(folder)
