"""What a build has left in `bazel-out`: what its compiles read, and how to make Bazel forget some of it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from tfbackend.files import last_changed

_WORD_OF_MAKEFILE = re.compile(r"(?:\\ |[^\s\\])+")


def written_since(bazel_out: Path, moment: float) -> Iterator[Path]:
    """The files that actions have made since then. Links, and the trees of them that Bazel keeps, are left out."""
    for folder, folders, names in os.walk(bazel_out):
        folders[:] = [name for name in folders if not name.endswith(".runfiles") and name != "_tmp"]
        paths = (Path(folder, name) for name in names)
        yield from (path for path in paths if not path.is_symlink() and last_changed(path) >= moment)


def is_list_of_inputs(path: Path) -> bool:
    return path.suffix == ".d" and "_objs" in path.parts


def inputs_listed_in(path: Path) -> set[str]:
    """The source and the headers that a compiler noted in a `.d` file."""
    rule = path.read_text("utf-8", "surrogateescape").partition(": ")[2]
    words = _WORD_OF_MAKEFILE.findall(rule) if "\\ " in rule else rule.split()
    return {word.replace("\\ ", " ") for word in words}


def forget_made_from(sources: Collection[str], bazel_out: Path, moment: float) -> None:
    """Delete what may have been made from these sources since then, so that Bazel makes it or restores it again.

    Compiles are nearly all of the work, and each says what it read. Of any other action that is not known.
    """
    names = {os.path.basename(source) for source in sources}  # Bazel reaches a file through links of many paths.
    outputs = set(written_since(bazel_out, moment))
    for listing in list(filter(is_list_of_inputs, outputs)):
        if names.isdisjoint(map(os.path.basename, inputs_listed_in(listing))):
            outputs -= {listing, listing.with_suffix(".o")}
    for path in outputs:
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IWUSR)
        path.chmod(stat.S_IRWXU)  # Windows keeps a read-only file.
        path.unlink()
    # Bazel knows a folder that was declared as a file only by its time.
    for folder in {folder for path in outputs for folder in path.parents if bazel_out in folder.parents}:
        os.utime(folder)
