"""How many compiles a build would run, from Bazel's analysis and what earlier builds left behind."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from tfbackend import console
from tfbackend.bazel.outputs import resolve_input
from tfbackend.building.hiding_headers import HidingHeaders
from tfbackend.building.job import Job
from tfbackend.building.staleness import Edits
from tfbackend.building.system_headers import SystemHeaders
from tfbackend.files import last_changed
from tfbackend.plan.model import Facts
from tfbackend.progress.analysis import Analysis, Compile, analyse, is_for_tool
from tfbackend.progress.changes import all_changes, take_snapshot
from tfbackend.progress.estimate import Hours, estimate_compiles
from tfbackend.progress.history import History, PastBuild
from tfbackend.tree.git import head_commit
from tfbackend.tree.sources import is_build_file

NOT_COUNTED = (
    "Links and other actions are not counted. "
    "A remote cache, or another checkout's results in the disk cache, can make it fewer."
)


class Cost(NamedTuple):
    compiles: int
    to_run: int
    because: list[str]
    declared: int  # As `aquery` counts them, with the variants that nothing needs.
    hours: Hours | None


def estimate(job: Job, targets: Sequence[str], *, packs_wheel: bool) -> tuple[Cost, list[str]]:
    """The cost, and a warning for each reason why more compiles might run."""
    plan, history = job.plan, History(job.plan)
    analysis = analyse(job, targets)
    headers = SystemHeaders(plan, job.cache)
    headers.scan_other_builds()
    changed_headers = sorted(headers.changed())
    edited_under = Edits(plan).stale_outputs()
    work = FinishedWork(plan.facts, analysis, history, targets)
    stale = edited_under | headers.stale_outputs()
    if plan.disk_cache:
        hiding = HidingHeaders(plan, plan.disk_cache)
        changed = hiding.changed()
        changed_headers += changed
        stale |= hiding.outputs_of_readers(changed)
    redone = [each for each in analysis.compiles if analysis.execution_root / each.output in stale]
    to_run = {*work.to_run(), *redone}

    because = []
    if history.builds:
        because += history.options.changes_since(history.builds[0].options)
        if files := list(dict.fromkeys([*work.changes_since(history.builds[0]).names, *changed_headers])):
            because.append(f"{console.short_list(files)} changed")
    if redone and edited_under:
        because.append("sources were written during the last build")
    if to_run and not history.builds:
        because.append("no finished build of this checkout is on record")
    elif to_run and not because:
        because.append("neither Bazel's outputs nor the disk cache are known to hold them")

    warnings = []
    if only_cached := [each for each in analysis.compiles if each not in to_run and not work.is_in_outputs(each)]:
        warnings.append(
            f"Up to {len(only_cached):,} more compiles may run. They should be in the disk cache, "
            "but Bazel cannot be asked whether they are."
        )
    if len(to_run) < len(analysis.compiles):
        if any(is_for_tool(each.output) for each in to_run):
            warnings.append("More compiles may run. A code generator is rebuilt, and what it writes may change.")
        elif history.builds and work.changes_since(history.builds[0]).has_build_file:
            warnings.append("More compiles may run. A build file has changed, and what its rules write may change.")
    hours = estimate_compiles(plan, job.cache, to_run, packs_wheel=packs_wheel)
    return Cost(len(analysis.compiles), len(to_run), because, analysis.graph.declared, hours), warnings


class _Changes(NamedTuple):
    names: list[str]
    paths: set[str]  # The same files, with links resolved.
    has_build_file: bool  # If so, commands and downloads may differ too.


class FinishedWork:
    def __init__(self, facts: Facts, analysis: Analysis, history: History, targets: Sequence[str]) -> None:
        self._root = facts.tree.root
        self._skipped = {facts.state.root}
        self._analysis = analysis
        self._now = take_snapshot(self._root, head_commit(self._root))
        self._changes: dict[float, _Changes] = {}
        self._restorable = history.restorable(targets)
        self._last = history.builds[0] if history.builds else None
        self._same_options = self._last is not None and history.has_same_options(self._last)
        self._are_forgotten = self._last is not None and history.options.forgets_actions_of(self._last.options)
        self._real_path = functools.cache(lambda path: resolve_input(path, self._root, analysis.execution_root))
        self._last_changed = functools.cache(last_changed)

    def to_run(self) -> list[Compile]:
        compiles = self._analysis.compiles
        return [each for each in compiles if not self.is_in_outputs(each) and not self.is_in_disk_cache(each)]

    def is_in_outputs(self, needed: Compile) -> bool:
        """Whether the output base has this object, made by the same command from the same files."""
        finished = self._analysis.finished.get(needed.output)
        output = self._analysis.execution_root / needed.output
        if finished is None or self._are_forgotten or not output.exists():
            return False
        same_command = finished.key == needed.key if finished.key else self._same_options
        if not same_command:
            return False
        made = output.stat().st_mtime
        touched = {path for path in self._files_read(needed) if self._last_changed(path) > made}
        if touched and self._last and made < self._last.finished:
            return self._are_unchanged_since(self._last, touched)
        return not touched

    def is_in_disk_cache(self, needed: Compile) -> bool:
        for build in self._restorable:
            changes = self.changes_since(build)
            if not changes.names:
                return True
            headers_are_known = needed.output in self._analysis.finished
            if headers_are_known and not changes.has_build_file and changes.paths.isdisjoint(self._files_read(needed)):
                return True
        return False

    def changes_since(self, build: PastBuild) -> _Changes:
        if build.finished not in self._changes:
            names = sorted(all_changes(self._root, build.sources, self._now, self._skipped))
            paths = {os.path.realpath(self._root / name) for name in names}
            self._changes[build.finished] = _Changes(names, paths, any(map(is_build_file, names)))
        return self._changes[build.finished]

    def _are_unchanged_since(self, build: PastBuild, paths: set[str]) -> bool:
        """Whether files that have been touched still hold what they held for that build."""
        changes = self.changes_since(build)
        downloaded = (path for path in paths if not path.startswith(f"{self._root}{os.sep}"))
        if changes.has_build_file and any(self._last_changed(path) > build.finished for path in downloaded):
            return False
        return changes.paths.isdisjoint(paths)

    def _files_read(self, needed: Compile) -> set[str]:
        """The source files behind a finished compile's inputs, which may themselves be generated."""
        inputs = list(self._analysis.finished[needed.output].headers)
        if needed.source:
            inputs.append(needed.source)
        return {self._real_path(source) for each in inputs for source in self._analysis.graph.sources_of(each)}
