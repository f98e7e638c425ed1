"""Counts the compiles before a build that may take hours, for the listeners that come after it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend.building.listeners import Build, Listener
from tfbackend.progress.analysis import Compile, ask_bazel
from tfbackend.progress.cost import FinishedWork
from tfbackend.progress.history import History


class Count(NamedTuple):
    needed: list[Compile]
    to_run: list[Compile]
    execution_root: Path


class Counter(Listener):
    def __init__(self) -> None:
        self.count: Count | None = None

    def on_build_start(self, build: Build) -> None:
        self.count = None
        facts = build.plan.facts
        if not facts.tree.features.full_size or not facts.bazel.describes_actions_in_json:
            return
        history = History(build.plan)
        # The build's own analysis comes first, so that its downloads are in the log. The build then reuses it.
        if not history.expects_long_build(build.targets, build.commit) or not build.analyse():
            return
        analysis = ask_bazel(build.plan, build.bazel, build.targets)
        if to_run := FinishedWork(facts, analysis, history, build.targets).to_run():
            self.count = Count(analysis.compiles, to_run, analysis.execution_root)
