"""The builds that have finished in a checkout, so that the next one can say what it will redo and why."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from tfbackend import console
from tfbackend.bazel import disk_cache
from tfbackend.building.configure import output_folders
from tfbackend.building.listeners import Build, Listener
from tfbackend.files import short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.progress.changes import CompileOptions, Snapshot, compile_options, take_snapshot, tracked_changes
from tfbackend.settings.model import DECLARATIONS, Recompiles
from tfbackend.state.records import RecordFields, read_records

FORMAT = 2
_KEPT = 20
_COMPILED_BY_ITSELF = (".c", ".cc", ".cpp", ".cxx", ".cu")


class PastBuild(NamedTuple):
    targets: list[str]
    options: CompileOptions
    sources: Snapshot
    disk_cache: str | None  # The one that got all its results.
    finished: float

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> PastBuild:
        options, sources = CompileOptions(**fields["options"]), Snapshot(**fields["sources"])
        return cls(**fields)._replace(options=options, sources=sources)

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"options": self.options._asdict(), "sources": self.sources._asdict()}

    def repeats(self, other: PastBuild) -> bool:
        same_request = (self.targets, self.options.hashes) == (other.targets, other.options.hashes)
        return same_request and self.sources.has_same_files(other.sources)


class History:
    def __init__(self, plan: Plan) -> None:
        self.options = compile_options(plan)
        self.builds: list[PastBuild] = []  # Newest first.
        self.outputs_are_gone = bool(plan.output_base and not (plan.output_base / "execroot").exists())
        self._root = plan.facts.tree.root
        self._disk_cache = plan.disk_cache
        name = short_hash(plan.facts.tree.state_key)
        self._path = plan.facts.state.generated / f"history-{FORMAT}-{name}.json"
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # A damaged file costs only an explanation.
            self.builds = [PastBuild.from_json(fields) for fields in json.loads(self._path.read_bytes())]

    def has_same_options(self, build: PastBuild) -> bool:
        return build.options.hashes == self.options.hashes

    def restorable(self, targets: Sequence[str]) -> list[PastBuild]:
        """The builds of these targets, with today's options, whose every result the disk cache still has."""
        alike = filter(self.has_same_options, self.builds)
        return [build for build in alike if build.targets == list(targets) and self._is_all_cached(build)]

    def expects_long_build(self, targets: Sequence[str], commit: str | None) -> bool:
        """Whether much may have to be compiled, as far as that shows with no look at the files."""
        available = self.restorable(targets)
        if self.builds and not self.outputs_are_gone and self.has_same_options(self.builds[0]):
            available.append(self.builds[0])
        return not any(build.targets == list(targets) and build.sources.commit == commit for build in available)

    def reasons_to_redo(self, targets: Sequence[str], now: Snapshot) -> list[str]:
        if not self.builds or any(build.sources.has_same_files(now) for build in self.restorable(targets)):
            return []
        last = self.builds[0]
        reasons = self.options.changes_since(last.options)
        if files := tracked_changes(self._root, last.sources, now):
            reasons.append(f"{console.short_list(sorted(files))} changed")
        if self.outputs_are_gone and not reasons and not self.restorable(targets):
            reasons.append("the last build's outputs have been deleted")
        return reasons

    def add(self, targets: Sequence[str], sources: Snapshot) -> None:
        build = PastBuild(list(targets), self.options, sources, None, time.time())
        if self._disk_cache and self._has_cached_everything(build):
            build = build._replace(disk_cache=str(self._disk_cache))
        builds = [build, *(earlier for earlier in self.builds if not earlier.repeats(build))]
        write_if_changed(self._path, json.dumps([each.to_json() for each in builds[:_KEPT]]))

    def _has_cached_everything(self, build: PastBuild) -> bool:
        """Whether the disk cache has every result of a build that has just finished.

        Bazel does not store a compile that it skips. It skips one by the headers that were read, but keys the cache by
        all that are declared. So after an edit to a header, the compiles that were spared have keys with no entry.
        """
        if self.outputs_are_gone or not self.builds:
            return True
        if any(earlier.repeats(build) and self._is_all_cached(earlier) for earlier in self.builds):
            return True
        changed = tracked_changes(self._root, self.builds[0].sources, build.sources)
        spared_none = changed is not None and all(name.endswith(_COMPILED_BY_ITSELF) for name in changed)
        return spared_none and self._is_all_cached(self.builds[0])

    def _is_all_cached(self, build: PastBuild) -> bool:
        if self._disk_cache is None or build.disk_cache != str(self._disk_cache):
            return False
        return build.finished > disk_cache.last_trimmed(self._disk_cache)


def earlier_records(plan: Plan, record: RecordFields) -> Iterator[RecordFields]:
    """Those of the same checkout as this one, newest first."""
    is_unpacked_anew = plan.facts.tree.sdist_identity is not None
    for each in read_records(plan.facts.state, skip_newer=True):
        if each["log"] != record["log"] and (is_unpacked_anew or each["checkout"] == record["checkout"]):
            yield each


def resumed_build(plan: Plan, record: RecordFields) -> RecordFields | None:
    """The stopped build that the one with this record goes on with, if the same was asked of both."""
    last = next(earlier_records(plan, record), None)
    if last is None or last["state"] != "interrupted":
        return None
    cache = plan.disk_cache
    if not output_folders(plan) and not (cache and cache.is_dir() and disk_cache.last_trimmed(cache) < last["updated"]):
        return None

    def request(fields: RecordFields) -> object:
        free = {name for name, declared in DECLARATIONS.items() if declared.recompiles is Recompiles.NOTHING}
        settings = {name: value for name, value in fields.get("settings", {}).items() if name not in free}
        return settings, fields["goal"], fields.get("commit"), fields.get("compiler")

    return last if request(last) == request(record) else None


class HistoryKeeper(Listener):
    """Says why a build will redo finished work, and adds it to the history if it succeeds."""

    def on_build_start(self, build: Build) -> None:
        self._targets = build.targets
        self._history = History(build.plan)
        # Beside Bazel, so that a warm build does not wait for git.
        self._snapshot: Future[Snapshot] = ThreadPoolExecutor(1).submit(self._compare_with_last, build)

    def on_build_end(self, *, succeeded: bool) -> None:
        snapshot = self._snapshot.result()
        if succeeded:
            self._history.add(self._targets, snapshot)

    def on_bazel_command(self, plan: Plan) -> None:
        history = History(plan)
        if history.builds and not any(map(history.has_same_options, history.builds)):
            reasons = "; ".join(history.options.changes_since(history.builds[0].options))
            console.warn(f"This will not share the last build's work, because {reasons}. Give the same -C settings.")

    def _compare_with_last(self, build: Build) -> Snapshot:
        snapshot = take_snapshot(build.plan.facts.tree.root, build.commit)
        if reasons := self._history.reasons_to_redo(build.targets, snapshot):
            console.announce(f"Finished work will be redone, because {'; '.join(reasons)}.")
        return snapshot
