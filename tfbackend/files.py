"""Reading files within limits, and writing them so that no half of one is ever seen."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from tfbackend.errors import BackendError

MAX_TEXT_BYTES = 8 << 20
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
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
def scratch_name(beside: Path) -> Iterator[Path]:
    """A free name for a file or a folder, which is gone after the block."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    scratch = beside.with_name(f".{beside.name}.{os.getpid()}{_PARTIAL}")
    remove(scratch)  # Left by a killed process that had our number, as each in a container has.
    try:
        yield scratch
    finally:
        remove(scratch)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch name, for a file or a new folder, that becomes `path` only if the block succeeds."""
    with scratch_name(path) as scratch:
        yield scratch
        os.replace(scratch, path)


@contextlib.contextmanager
def atomically_named(path: Path) -> Iterator[Path]:
    """Like `atomically`, for a writer that needs the file's real name: the scratch file has it, in a scratch folder."""
    with scratch_name(path) as folder:
        folder.mkdir()
        yield folder / path.name
        os.replace(folder / path.name, path)


def is_partial(path: Path) -> bool:
    return path.name.endswith(_PARTIAL)


def writer_of(partial: Path) -> int | None:
    """The number of the process that made a scratch file."""
    number = partial.name.removesuffix(_PARTIAL).rpartition(".")[2]
    return int(number) if number.isdecimal() else None


def write_if_changed(path: Path, content: str | bytes, *, mode: int | None = None) -> None:
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    with contextlib.suppress(PermissionError):  # Another user's, in a shared folder, can still be replaced.
        if path.is_file() and path.read_bytes() == data:
            return
    with atomically(path) as scratch:
        if mode:
            scratch.touch(mode)
        scratch.write_bytes(data)


def share_like_its_folder(path: Path) -> None:
    """Open a file of ours to all who can use its folder, whatever our umask."""
    with contextlib.suppress(OSError):  # It is another user's, or the file system has no modes.
        path.chmod(path.parent.stat().st_mode & 0o666)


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


def remove_ours(folder: Path, ours: Iterable[Path]) -> None:
    """Delete these paths, and then each folder from theirs up to `folder` that this leaves empty."""
    for path in list(ours):
        remove(path)
        with contextlib.suppress(OSError):
            for parent in itertools.takewhile(lambda parent: parent != folder.parent, path.parents):
                parent.rmdir()


def entries_below(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each file and link below a folder. Other builds may delete some meanwhile."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                path = os.path.join(parent, name)
                yield path, os.lstat(path)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def digest_of(path: str | Path) -> str:
    """A file's SHA-256, or an empty text if it cannot be read."""
    try:
        return sha256(Path(path))
    except OSError:
        return ""


def file_signature(path: str | Path) -> tuple[object, ...]:
    """A value that changes whenever the file does, found without reading it."""
    status = os.stat(path)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def files_signature(paths: Iterable[str | Path]) -> str:
    """A value that changes whenever one of these files or folders does, or comes or goes."""
    signatures = []
    for path in paths:
        with contextlib.suppress(OSError):
            signatures.append(file_signature(path))
    return short_hash(signatures)


def last_changed(path: str | Path) -> float:
    """When a file was last written on this machine, or the present time if it is missing.

    Its modification time would not do: that may come from an archive.
    """
    try:
        status = os.stat(path)
    except OSError:
        return time.time()
    return status.st_mtime if os.name == "nt" else status.st_ctime  # On Windows the latter is its creation.


def short_hash(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogateescape")).hexdigest()[:16]


def stays_inside(member: str) -> bool:
    """Whether an archive member lands inside the folder it is unpacked into, on every system."""
    windows = PureWindowsPath(member)
    return not ("\0" in member or windows.anchor or PurePosixPath(member).is_absolute() or ".." in windows.parts)


def is_writable(folder: Path) -> bool:
    """Whether a folder can be written, or made."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written, now and not after hours of building."""
    if not is_writable(folder):
        raise BackendError(f"Nothing can be written to {folder}.", "Choose another folder.")


class NewerFormat(BackendError):
    """Each JSON document that we store names its format, and one from a later release is refused."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was written by a newer tfbackend, and is left as it is.", "Upgrade tfbackend.")


def read_stored(path: Path, newest_format: int, fields: Mapping[str, type | tuple[type, ...]]) -> dict[str, Any] | None:
    """A stored document, or None if it is missing, unreadable, or damaged so that it lacks one of these `fields`."""
    try:
        stored = json.loads(read_text(path))
    except (ValueError, RecursionError, BackendError, PermissionError):
        return None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        return None
    if stored["format"] > newest_format:
        raise NewerFormat(path)
    return stored if all(isinstance(stored.get(name), kind) for name, kind in fields.items()) else None
