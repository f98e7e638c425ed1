"""Redoes the compiles that read a system header, such as zlib.h, once it has changed, vanished or been shadowed.

Bazel does not track these headers, and no key can: only a compile shows which of them matter, and hashing them all
would make any new package cost a whole build. So each place that stores compiles has a ledger of the headers that
they read. When one changes, its readers are deleted from that place.
"""

from __future__ import annotations

import contextlib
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
from tfbackend.files import digest_of, last_changed, read_stored, share_like_its_folder, short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache

FORMAT = 1
LEDGER_IN_DISK_CACHE = "tfbackend-headers-{}.json"  # There it travels with the cache, as between the runs of a CI job.
_UNKNOWN = "changed before it could be read"
_INCLUDE_FLAG = re.compile(r"(?:-I|-isystem|-idirafter)?(/.*)")


class _Ledger:
    """The hash of each header as it was when read. A path that had no file has an empty one."""

    def __init__(self, path: Path, fallback: Path) -> None:
        self._path = path
        stored = _read_digests(path)
        self.is_damaged = stored is None and os.path.exists(path)
        self.digests = stored or _read_digests(fallback) or {}

    def changed(self, cache: Cache) -> dict[str, str]:
        """Today's hash of each header that is no longer as it was."""
        paths = sorted(self.digests)
        return {path: digest for path, digest in zip(paths, cache.digests(paths)) if digest != self.digests[path]}

    def add(self, digests: Mapping[str, str]) -> None:
        """Add what more compiles have read. Where they read another text than the earlier ones, some are stale."""
        for path, digest in digests.items():
            self.digests[path] = digest if self.digests.get(path, digest) == digest else _UNKNOWN

    def save(self) -> None:
        if self.digests or self.is_damaged:
            added_by_other_builds = _read_digests(self._path) or {}
            text = json.dumps({"format": FORMAT, "headers": added_by_other_builds | self.digests})
            write_if_changed(self._path, text)
            share_like_its_folder(self._path)


def _read_digests(path: Path) -> dict[str, str] | None:
    stored = read_stored(path, FORMAT, {"headers": dict})
    return {name: digest for name, digest in stored["headers"].items() if "\0" not in name} if stored else None


def bypass_disk_cache(folder: Path | None, changed_names: str, error: OSError) -> list[str]:
    """Warn that stale compiles cannot be evicted, and return the flags for a build without the cache."""
    console.warn(
        f"{changed_names} changed, and what read it cannot be deleted from {folder} ({error.strerror}). "
        "This build goes without that disk cache. Have its owner build, or set `disk_cache` to your own folder."
    )
    return ["--disk_cache="]


class SystemHeaders:
    def __init__(self, plan: Plan, cache: Cache) -> None:
        self._plan = plan
        self._cache = cache
        self._toolchain = plan.facts.host.toolchain_hashes
        generated, checkout = plan.facts.state.generated, short_hash(plan.facts.tree.state_key)
        self._last_scan = generated / f"scanned-{checkout}"  # Only its time matters.
        toolchain = self._toolchain.compiling  # A new one has new keys, and so starts new ledgers.
        legacy = generated / f"headers-{toolchain}.json"  # 0.2.0 had one for the whole state folder.
        self._outputs_ledger = _Ledger(generated / f"headers-{toolchain}-{checkout}.json", legacy)
        self._ledgers = [self._outputs_ledger]
        if plan.disk_cache:
            self._cache_ledger = _Ledger(plan.disk_cache / LEDGER_IN_DISK_CACHE.format(toolchain), legacy)
            self._ledgers.append(self._cache_ledger)

    def scan_other_builds(self) -> bool:
        """Catch up with Bazel typed by hand, and with a build that was killed. Return whether there was one."""
        locks = [folder.parents[2] / "lock" for folder in output_folders(self._plan)]  # Every command rewrites it.
        has_run = any(last_changed(lock) >= self._scanned_until() for lock in locks)
        if has_run:
            self._scan(math.inf)
        return has_run

    def changed(self) -> dict[str, str]:
        """Today's hash of each header that has changed since a compile read it."""
        return {path: digest for ledger in self._ledgers for path, digest in ledger.changed(self._cache).items()}

    def stale_outputs(self) -> set[Path]:
        """The outputs of this checkout's compiles that read a header which has changed since."""
        stale = self._with_shadowing_paths(self.changed())
        return outputs.of_readers(output_folders(self._plan), stale) if stale else set()

    def invalidate(self) -> list[str]:
        """Before a build, delete the compiles that are stale. Return the flags that keep a cache from restoring one."""
        if self.scan_other_builds():
            self._save()
        changed = self.changed()
        if not changed:
            return []
        names = console.short_list(sorted(changed))
        stale = self.stale_outputs()
        outputs.delete(stale)
        flags = []
        try:
            evicted = self._evict_readers(changed)
        except OSError as error:  # The ledgers stay as they are, so each build tries again.
            evicted = 0
            flags += bypass_disk_cache(self._plan.disk_cache, names, error)
        else:
            self._outputs_ledger.digests |= changed
            self._outputs_ledger.save()
        if stale or evicted:
            console.announce(f"{names} changed, so the compiles that read it will be redone.")
        if self._plan.options.last("remote_cache") or self._plan.options.last("remote_executor"):
            console.warn(
                f"{names} changed, and a remote cache cannot tell. It may hold compiles that read the earlier text. "
                "Clear it, or give `remote_instance_name` a new value."
            )
            if stale or evicted:  # It would hand back what has just been deleted.
                flags.append("--noremote_accept_cached")
        return flags

    def record(self, build_started: float, *, did_work: bool) -> None:
        """After a build, add to the ledgers what its compiles read."""
        if did_work:
            self._scan(build_started)
        self._save()

    def _evict_readers(self, changed: Mapping[str, str]) -> int:
        """Evict from the disk cache the readers of these headers, unless another checkout has. Return their number."""
        if self._plan.disk_cache is None:
            return 0
        ledger = self._cache_ledger
        headers = [path for path, digest in changed.items() if ledger.digests.get(path) != digest]
        if not headers:
            return 0
        evicted = disk_cache.evict_readers(self._plan.disk_cache, self._with_shadowing_paths(headers))
        ledger.digests |= changed
        ledger.save()
        return evicted

    def _save(self) -> None:
        """Store the ledgers, and that every compile so far is in them."""
        if not self._toolchain.compiling:
            return
        self._outputs_ledger.save()
        if self._plan.disk_cache:
            with contextlib.suppress(OSError):  # A read-only cache has gained no compile either.
                self._cache_ledger.save()
        self._last_scan.unlink(missing_ok=True)  # It may be another user's, which cannot be touched.
        write_if_changed(self._last_scan, "")

    def _scanned_until(self) -> float:
        is_recorded = self._last_scan.exists() and not self._outputs_ledger.is_damaged
        return last_changed(self._last_scan) if is_recorded else 0

    def _scan(self, build_started: float) -> None:
        if not self._toolchain.compiling:  # A hermetic toolchain brings its own headers, which Bazel tracks.
            return
        facts = self._plan.facts
        first_read: dict[str, float] = {}
        for file in sorted(self._dependency_files(self._scanned_until()), key=last_changed, reverse=True):
            first_read |= dict.fromkeys(outputs.files_read(file), min(build_started, last_changed(file)))
        tracked_by_bazel = (f"{facts.tree.root}/", f"{facts.state.outputs}/", "/proc/")
        digests = {}
        for header in first_read.keys() - self._toolchain.standard_headers:
            if header.startswith("/") and not header.startswith(tracked_by_bazel):
                for path in self._with_shadowing_paths([header]):
                    is_known = last_changed(path) < first_read[header] or (path != header and not os.path.exists(path))
                    digests[path] = digest_of(path) if is_known else _UNKNOWN
        for ledger in self._ledgers:
            ledger.add(digests)

    def _dependency_files(self, since: float) -> list[Path]:
        written = (path for folder in output_folders(self._plan) for path in outputs.written_since(folder, since))
        return list(filter(outputs.is_dependency_file, written))

    def _with_shadowing_paths(self, headers: Iterable[str]) -> set[str]:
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
