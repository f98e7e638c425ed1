"""One ordinary gzip stream, compressed on every core. Its bytes do not depend on how many there are."""

from __future__ import annotations

import collections
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

_LEVEL = 4
_CHUNK = 1 << 20
_WINDOW = 1 << 15
_MOST_THREADS = 16
_HEADER_WITHOUT_TIME_OR_NAME = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_EMPTY_LAST_BLOCK = b"\x03\x00"


def write_gzip(pieces: Iterable[bytes], file: IO[bytes]) -> None:
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    waiting: collections.deque[Future[bytes]] = collections.deque()
    checksum = length = 0
    history = b""
    file.write(_HEADER_WITHOUT_TIME_OR_NAME)
    with ThreadPoolExecutor(threads) as pool:
        for chunk in _chunks(pieces):
            waiting.append(pool.submit(_deflate, chunk, history))
            checksum, length, history = zlib.crc32(chunk, checksum), length + len(chunk), chunk[-_WINDOW:]
            if len(waiting) > 2 * threads:
                file.write(waiting.popleft().result())
        file.writelines(future.result() for future in waiting)
    file.write(_EMPTY_LAST_BLOCK + struct.pack("<II", checksum, length & 0xFFFFFFFF))


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= _CHUNK:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def _deflate(chunk: bytes, history: bytes) -> bytes:
    """A sync flush ends on a byte boundary without ending the stream, so the results can simply be joined."""
    compressor = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS, zdict=history)
    return compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH)
