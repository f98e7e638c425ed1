"""Redoes the compiles that read a system header, such as zlib.h, once it has changed, vanished or been shadowed.

Bazel does not track these headers, and no key can: only a compile shows which of them matter, and hashing them all
would make any new package cost a whole build. So each place that stores compiles has a ledger of the headers that
they read. When one changes, its readers are deleted from that place.
"""

from __future__ import annotations

import functools
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfbackend import console
from tfbackend.bazel import disk_cache, outputs
from tfbackend.building.configure import output_folders
from tfbackend.files import digest_of, last_changed, read_stored, short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache

FORMAT = 1
LEDGERS_IN_DISK_CACHE = "tfbackend-headers"  # There they travel with it, as between the runs of a CI job.
_UNKNOWN = "changed before it could be read"
_INCLUDE_FLAG = re.compile(r"(?:-I|-isystem|-idirafter)?(/.*)")


class _Ledger:
    """The hash of each header as it was when read. A path that had no file has an empty one."""

    def __init__(self, path: Path, inherited: Path) -> None:
        self._path = path
        stored = read_stored(path, FORMAT, {"headers": dict}) or read_stored(inherited, FORMAT, {"headers": dict})
        headers = stored["headers"] if stored else {}
        self.digests: dict[str, str] = {name: digest for name, digest in headers.items() if "\0" not in name}

    def changed(self, cache: Cache) -> dict[str, str]:
        """Today's hash of each header that is no longer as it was."""
        paths = sorted(self.digests)
        return {path: digest for path, digest in zip(paths, cache.digests(paths)) if digest != self.digests[path]}

    def update(self, digests: Mapping[str, str]) -> None:
        if digests:
            self.digests.update(digests)
            write_if_changed(self._path, json.dumps({"format": FORMAT, "headers": self.digests}))


class SystemHeaders:
    def __init__(self, plan: Plan, cache: Cache) -> None:
        self._plan = plan
        self._cache = cache
        self._toolchain = plan.facts.host.toolchain_hashes
        generated, checkout = plan.facts.state.generated, short_hash(plan.facts.tree.state_key)
        self._last_scan = generated / f"scanned-{checkout}"  # Only its time matters.
        name = f"headers-{self._toolchain.compiling}"  # A new toolchain has new keys, and so starts new ledgers.
        of_0_2_0 = generated / f"{name}.json"  # That release had one for the whole state folder.
        self._of_outputs = _Ledger(generated / f"{name}-{checkout}.json", of_0_2_0)
        self._ledgers = [self._of_outputs]
        if plan.disk_cache:
            self._of_disk_cache = _Ledger(plan.disk_cache / LEDGERS_IN_DISK_CACHE / f"{name}.json", of_0_2_0)
            self._ledgers.append(self._of_disk_cache)

    @property
    def has_remote_cache(self) -> bool:
        return bool(self._plan.options.last("remote_cache") or self._plan.options.last("remote_executor"))

    def changed(self) -> list[str]:
        return sorted({path for ledger in self._ledgers for path in ledger.changed(self._cache)})

    def stale_outputs(self) -> set[Path]:
        """The outputs of this checkout's compiles that read a header which has changed since."""
        stale = self._with_namesakes(self.changed())
        files = self._dependency_files(since=0) if stale else []
        readers = (path for path in files if stale & outputs.files_read(path))
        return {output for reader in readers for output in outputs.outputs_of_compile(reader)}

    def invalidate(self) -> bool:
        """Before a build, delete the compiles that are stale. Return whether there were any."""
        self._record_other_builds()
        changed = self.changed()
        if not changed:
            return False
        stale = self.stale_outputs()
        outputs.delete(stale)
        evicted = 0
        if self._plan.disk_cache and (headers := self._of_disk_cache.changed(self._cache)):
            evicted = disk_cache.evict_readers(self._plan.disk_cache, self._with_namesakes(headers))
        names = console.short_list(changed)
        if stale or evicted:
            console.announce(f"{names} changed, so the compiles that read it will be redone.")
        if self.has_remote_cache:
            console.warn(
                f"{names} changed, and a remote cache cannot tell. It may hold compiles that read the earlier text. "
                "Clear it, or give `remote_instance_name` a new value."
            )
        for ledger in self._ledgers:
            ledger.update(ledger.changed(self._cache))
        return bool(stale or evicted)

    def record(self, build_started: float, *, did_work: bool) -> None:
        """After a build, add to the ledgers what its compiles read."""
        if not self._toolchain.compiling:  # A hermetic toolchain brings its own headers, which Bazel tracks.
            return
        if did_work:
            self._scan(build_started)
        self._last_scan.unlink(missing_ok=True)  # It may be another user's, which cannot be touched.
        write_if_changed(self._last_scan, "")

    def _record_other_builds(self) -> None:
        """Catch up with Bazel typed by hand, and with a build that was killed. Every command rewrites Bazel's lock."""
        locks = [folder.parents[2] / "lock" for folder in output_folders(self._plan)]
        if any(last_changed(lock) >= self._scanned_until() for lock in locks):
            self.record(math.inf, did_work=True)

    def _scanned_until(self) -> float:
        return last_changed(self._last_scan) if self._last_scan.exists() else 0

    def _scan(self, build_started: float) -> None:
        facts = self._plan.facts
        first_read: dict[str, float] = {}
        for file in sorted(self._dependency_files(self._scanned_until()), key=last_changed, reverse=True):
            first_read |= dict.fromkeys(outputs.files_read(file), min(build_started, last_changed(file)))
        tracked_by_bazel = (f"{facts.tree.root}/", f"{facts.state.outputs}/", "/proc/")
        digests = {}
        for header in first_read.keys() - self._toolchain.standard_headers:
            if header.startswith("/") and not header.startswith(tracked_by_bazel):
                for path in self._with_namesakes([header]):
                    is_known = last_changed(path) < first_read[header] or (path != header and not os.path.exists(path))
                    digests[path] = digest_of(path) if is_known else _UNKNOWN
        for ledger in self._ledgers:
            ledger.update({path: digest for path, digest in digests.items() if path not in ledger.digests})

    def _dependency_files(self, since: float) -> list[Path]:
        written = (path for folder in output_folders(self._plan) for path in outputs.written_since(folder, since))
        return list(filter(outputs.is_dependency_file, written))

    def _with_namesakes(self, headers: Iterable[str]) -> set[str]:
        """These headers, and each path at which the same `#include` could find another."""
        paths = set(headers)
        for header in list(paths):
            for name in [header.removeprefix(folder) for folder in self._include_folders if header.startswith(folder)]:
                paths.update(folder + name for folder in self._include_folders)
        return paths

    @functools.cached_property
    def _include_folders(self) -> set[str]:
        flags = [*self._plan.options.values("copt"), *self._plan.options.values("cxxopt")]
        named = [found[1] for found in map(_INCLUDE_FLAG.fullmatch, flags) if found]
        return {f"{folder.rstrip('/')}/" for folder in (*named, *self._toolchain.include_folders)}
