"""The system's headers that builds have read beyond the standard ones, such as zlib.h.

They cannot be in a key from the start, since only a compile shows which of them matter, and hashing them all would
make any new package cost a whole build. So each is noted when first read, and joins the keys once it has changed.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from tfbackend.files import last_changed, write_if_changed
from tfbackend.formats import read_stored
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State

FORMAT = 1
_UNKNOWN = "changed before it could be read"


class SystemHeaders:
    def __init__(self, state: State, toolchain: str, cache: Cache) -> None:
        """`toolchain` is the hash of the compiler and its standard headers. A new one starts a new list."""
        self._path = state.generated / f"headers-{toolchain}.json"
        self._cache = cache
        stored = read_stored(self._path, FORMAT, {"headers": dict})
        self._as_first_read: dict[str, str] = stored["headers"] if stored else {}

    def changed(self) -> dict[str, str]:
        """Today's hash of each header that is not as it was first read. One that is gone can reach no compile."""
        paths = sorted(self._as_first_read)
        today = dict(zip(paths, self._cache.digests(paths))) if paths else {}
        return {path: digest for path, digest in today.items() if digest and digest != self._as_first_read[path]}

    def note(self, paths: Iterable[str], read_after: float) -> None:
        new = sorted(set(paths) - self._as_first_read.keys())
        if not new:
            return
        for path, digest in zip(new, self._cache.digests(new)):
            self._as_first_read[path] = digest if last_changed(path) < read_after else _UNKNOWN
        write_if_changed(self._path, json.dumps({"format": FORMAT, "headers": self._as_first_read}))
