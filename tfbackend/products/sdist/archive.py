"""Writes a source distribution whose bytes depend only on the files in it."""

from __future__ import annotations

import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.files import atomically, stays_inside
from tfbackend.products.sdist.parallel_gzip import write_gzip

# Without SOURCE_DATE_EPOCH: early 2020, which is safely after the 1980 where zip files begin.
DEFAULT_TIME = 1580601600
_READ = 1 << 20
# These can differ between wheels, by Python, platform, settings or the version of setuptools that packs them.
_DYNAMIC = (
    *("Requires-Dist", "Requires-Python", "Provides-Extra", "Summary", "Description", "Description-Content-Type"),
    *("Home-page", "Download-URL", "Project-URL", "Author", "Author-email", "Maintainer", "Maintainer-email"),
    *("License", "Keywords", "Classifier", "Platform"),
)


def package_info(name: str, version: str, metadata: str) -> str:
    """The text of PKG-INFO. All but name and version is shown as it is here, and marked as dynamic (PEP 643)."""
    shown = re.findall(
        r"^(?:Summary|Requires-Python|Requires-Dist|Provides-Extra): .*", metadata.partition("\n\n")[0], re.MULTILINE
    )
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}", *shown]
    return "\n".join([*lines, *(f"Dynamic: {field}" for field in _DYNAMIC)]) + "\n"


def write_sdist(path: Path, root: Path, files: Mapping[str, bool], generated: Mapping[str, str], mtime: int) -> None:
    """Pack `files` and the `generated` texts. Each file comes with whether it must be executable."""
    with atomically(path) as scratch, scratch.open("wb") as file:
        write_gzip(_tar(path.name.removesuffix(".tar.gz"), str(root), files, generated, mtime), file)


def _tar(top: str, root: str, files: Mapping[str, bool], generated: Mapping[str, str], mtime: int) -> Iterator[bytes]:
    def header(name: str, size: int, *, executable: bool = False, link: str = "") -> bytes:
        member = tarfile.TarInfo(f"{top}/{name}")
        member.size, member.mtime, member.mode = size, mtime, 0o755 if executable else 0o644
        if link:
            member.type, member.linkname = tarfile.SYMTYPE, link
        return member.tobuf(tarfile.PAX_FORMAT, "utf-8")

    for name, text in generated.items():
        content = text.encode()
        yield header(name, len(content)) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
    absent = []
    for name in sorted(files.keys() - generated.keys()):
        path = f"{root}/{name}"
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            absent.append(name)
            continue
        if stat.S_ISLNK(status.st_mode):
            if link := _inward_link(root, name):
                yield header(name, 0, link=link)
                continue
            if not os.path.isfile(path):
                console.warn(f"The sdist leaves out {name}, a link to a place outside the checkout.")
                continue
            status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            has_run_bit = os.name != "nt" and bool(status.st_mode & stat.S_IXUSR)
            yield header(name, status.st_size, executable=files[name] or has_run_bit)
            yield from _content(path, status.st_size)
    if absent:
        console.warn(f"The sdist lacks tracked files that are deleted or not checked out: {console.some(absent)}.")
    yield bytes(2 * tarfile.BLOCKSIZE)


def _inward_link(root: str, name: str) -> str | None:
    """A link's target as a relative path, if it lies in the checkout. Installers refuse any other."""
    target = Path(os.path.relpath(os.path.realpath(f"{root}/{name}"), root)).as_posix()
    return posixpath.relpath(target, posixpath.dirname(name) or ".") if stays_inside(target) else None


def _content(path: str, size: int) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as stream:
        left = size
        while left:
            block = stream.read(min(left, _READ))
            if not block:
                raise BackendError(f"{path} changed while it was being read.", "Build again.")
            left -= len(block)
            yield block
    yield bytes(-size % tarfile.BLOCKSIZE)
