"""The builds that have finished in a checkout, so that the next one can say what it will redo and why."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfbackend import console
from tfbackend.bazel import disk_cache
from tfbackend.files import short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.plan.shaping import Shaping, shaping_of
from tfbackend.tree.changes import Snapshot, take_snapshot, tracked_changes

FORMAT = 1
_KEPT = 20


class PastBuild(NamedTuple):
    targets: list[str]
    shaping: Shaping
    sources: Snapshot
    disk_cache: str | None  # The one that got all its results.
    finished: float


class History:
    def __init__(self, plan: Plan) -> None:
        self.shaping = shaping_of(plan)
        self.builds: list[PastBuild] = []  # Newest first.
        self._plan = plan
        self._cache = plan.disk_cache
        name = short_hash(plan.facts.tree.state_key)
        self._path = plan.facts.state.generated / f"history-{FORMAT}-{name}.json"
        with contextlib.suppress(OSError, ValueError, TypeError):  # A damaged file costs only an explanation.
            self.builds = [
                PastBuild(targets, Shaping(*shaping), Snapshot(*sources), cache_path, finished)
                for targets, shaping, sources, cache_path, finished in json.loads(self._path.read_bytes())
            ]

    def restorable(self, targets: Sequence[str]) -> list[PastBuild]:
        """The builds of these targets, with today's options, whose every result the disk cache still has."""
        alike = (build for build in self.builds if build.shaping.options == self.shaping.options)
        return [build for build in alike if build.targets == list(targets) and self._is_all_cached(build)]

    def expects_long_build(self, targets: Sequence[str], commit: str | None) -> bool:
        """Whether much may have to be compiled, as far as that shows with no look at the files."""
        last = [] if self._outputs_are_gone() else self.builds[:1]
        alike = (build for build in last if build.shaping.options == self.shaping.options)
        just_built = any(build.targets == list(targets) and build.sources.commit == commit for build in alike)
        return not just_built and not any(build.sources.commit == commit for build in self.restorable(targets))

    @contextlib.contextmanager
    def following(self, targets: Sequence[str], commit: str | None) -> Iterator[None]:
        """Say why the build in the block will redo finished work, and remember it if it succeeds."""
        snapshots = []
        outputs_gone = self._outputs_are_gone()

        def look() -> None:
            snapshots.append(take_snapshot(self._plan.facts.tree.root, commit))
            if reasons := self._reasons_to_redo(targets, snapshots[0], outputs_gone=outputs_gone):
                console.announce(f"Finished work will be redone, because {'; '.join(reasons)}.")

        looking = threading.Thread(target=look)  # Beside Bazel, so that a warm build does not wait for git.
        looking.start()
        try:
            yield
        finally:
            looking.join()
        # Bazel does not put into the cache what it finds among its outputs.
        all_cached = self._cache and (outputs_gone or not self.builds or self._is_all_cached(self.builds[0]))
        cache = str(self._cache) if all_cached else None
        if snapshots:
            self._remember(PastBuild(list(targets), self.shaping, snapshots[0], cache, time.time()))

    def _outputs_are_gone(self) -> bool:
        return bool(self._plan.output_base and not (self._plan.output_base / "execroot").exists())

    def _is_all_cached(self, build: PastBuild) -> bool:
        if self._cache is None or build.disk_cache != str(self._cache):
            return False
        return build.finished > disk_cache.last_trimmed(self._cache)

    def _reasons_to_redo(self, targets: Sequence[str], now: Snapshot, *, outputs_gone: bool) -> list[str]:
        root = self._plan.facts.tree.root
        if not self.builds or any(build.sources.has_same_files(now) for build in self.restorable(targets)):
            return []
        last = self.builds[0]
        reasons = self.shaping.changes_since(last.shaping)
        if files := tracked_changes(root, last.sources, now):
            reasons.append(f"{console.short_list(sorted(files))} changed")
        if outputs_gone and not reasons and not self.restorable(targets):
            reasons.append("the last build's outputs have been deleted")
        return reasons

    def _remember(self, build: PastBuild) -> None:
        def repeats(earlier: PastBuild) -> bool:
            same_work = (earlier.targets, earlier.shaping.options) == (build.targets, build.shaping.options)
            return same_work and earlier.sources.has_same_files(build.sources)

        builds = [build, *(earlier for earlier in self.builds if not repeats(earlier))]
        with contextlib.suppress(OSError):
            write_if_changed(self._path, json.dumps(builds[:_KEPT]))
