"""Reading files within limits, and writing them so that no half of one is ever seen."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

from tfbackend.errors import BackendError

MAX_TEXT_BYTES = 8 << 20
_PARTIAL = ".tfbackend-partial"


def read_text(path: Path) -> str:
    """A text file without its BOM and with plain line ends. A missing file is empty."""
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise BackendError(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB.", "Check that it is the right file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BackendError(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch name, for a file or a folder, that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        remove(scratch)


@contextlib.contextmanager
def atomically_named(path: Path) -> Iterator[Path]:
    """Like `atomically`, for a writer that needs the file's real name: the scratch file has it, in a scratch folder."""
    with atomically(path) as scratch:
        folder = scratch.with_name(f".folder{scratch.name}")
        folder.mkdir()
        try:
            yield folder / path.name
            os.replace(folder / path.name, scratch)
        finally:
            remove(folder)


def is_partial(path: Path) -> bool:
    return path.name.endswith(_PARTIAL)


def write_if_changed(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == data:
        return
    with atomically(path) as scratch:
        scratch.write_bytes(data)
        if executable:
            scratch.chmod(0o755)


def remove(path: Path) -> None:
    """Delete a file or a folder, never following links. Bazel leaves its folders read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for folder, folders, names in os.walk(path):
        read_only = [*folders, *names] if os.name == "nt" else folders  # Windows also keeps a read-only file.
        for name in read_only:
            child = os.path.join(folder, name)
            if not os.path.islink(child):
                os.chmod(child, stat.S_IRWXU)
    shutil.rmtree(path)


def entries_below(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each file and link below a folder. Other builds may delete some meanwhile."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                path = os.path.join(parent, name)
                yield path, os.lstat(path)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def file_signature(path: str | Path) -> tuple[object, ...]:
    """A value that changes whenever the file does, found without reading it."""
    status = os.stat(path)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def short_hash(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogateescape")).hexdigest()[:16]


def stays_inside(member: str) -> bool:
    """Whether an archive member lands inside the folder it is unpacked into, on every system."""
    windows = PureWindowsPath(member)
    return not (windows.anchor or PurePosixPath(member).is_absolute() or ".." in windows.parts)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written, now and not after hours of building."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise BackendError(f"Nothing can be written to {folder}.", "Choose another folder.")
