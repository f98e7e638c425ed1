"""The goals of one command, which share one run of Bazel."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.building.container import build_in_container
from tfbackend.building.job import Job
from tfbackend.building.session import build_session
from tfbackend.errors import did_you_mean
from tfbackend.files import check_writable
from tfbackend.products.goals import GOALS, Destinations, Goal, WheelGoal, XlaGoal
from tfbackend.products.wheel.build import check_wheel, deliver, rescued_on_failure
from tfbackend.products.wheel.repair import check_repair_tools
from tfbackend.progress.forecast import Forecaster
from tfbackend.progress.history import HistoryKeeper
from tfbackend.progress.status import StatusLine
from tfbackend.state.records import RecordFields
from tfbackend.tree.project import XLA


class Delivered(NamedTuple):
    wheel: Path | None
    record: RecordFields


class Request(NamedTuple):
    goals: Sequence[Goal]

    @classmethod
    def default(cls, job: Job) -> Request:
        has_no_wheel = job.tree.project is XLA and not job.recipe
        return cls([XlaGoal() if has_no_wheel else WheelGoal()])

    @classmethod
    def parse(cls, words: Sequence[str]) -> Request:
        """The goals and labels that were typed. Raises ValueError for anything else."""
        first, *rest = words
        if first in GOALS and GOALS[first].has_own_workspace and GOALS.keys().isdisjoint(rest):
            return cls([GOALS[first](rest)])
        labels = [word for word in words if word.removeprefix("-").startswith(("//", "@", ":"))]
        for word in words:
            if word not in GOALS and word not in labels:
                raise ValueError(
                    f"{word!r} is not a goal, or a label such as //package:name. {did_you_mean(word, GOALS)}"
                )
            if word in GOALS and GOALS[word].has_own_workspace:
                raise ValueError(f"{word} has a workspace of its own, so only its targets can follow it, and no goal")
        goals = [goal() for name, goal in GOALS.items() if name in words]
        return cls([*goals, Goal(labels)] if labels else goals)

    @property
    def words(self) -> list[str]:
        return [word for goal in self.goals for word in goal.words]

    @property
    def takes_prefix(self) -> bool:
        return any(goal.takes_prefix for goal in self.goals)

    def workspace(self, checkout: Path) -> Path:
        return self.goals[0].workspace(checkout)

    def targets(self, job: Job) -> list[str]:
        return list(dict.fromkeys(target for goal in self.goals for target in goal.targets(job)))

    def check_tools(self, job: Job) -> None:
        """Refuse if this machine lacks a tool that is run only after the build."""
        if job.settings.repair and any(goal.packs_wheel(job) for goal in self.goals):
            check_repair_tools()

    def build(self, job: Job, to: Destinations) -> Delivered:
        for goal in self.goals:
            goal.check(job, to)
        record = self._build_in_container(job, to) if job.settings.container else self._build_here(job, to)
        return Delivered(to.out / record["result"] if self._has_wheel else None, record)

    @property
    def _has_wheel(self) -> bool:
        return isinstance(self.goals[0], WheelGoal)

    def _build_here(self, job: Job, to: Destinations) -> RecordFields:
        self.check_tools(job)
        title = ", ".join(goal.title(job) for goal in self.goals)
        with build_session(job, title, [StatusLine(), HistoryKeeper(), Forecaster()]) as runner:
            built = runner.build(self.targets(job), *(flag for goal in self.goals for flag in goal.flags(job)))
            results = []
            for goal in self.goals:
                its_own = built if len(self.goals) == 1 else built.of(goal.targets(job))
                results.append(goal.deliver(job, runner, its_own, to))
            runner.finish(*results)
        return runner.record.fields

    def _build_in_container(self, job: Job, to: Destinations) -> RecordFields:
        folders = {"out": to.out if self._has_wheel else None, "prefix": to.prefix}
        used = {name: folder for name, folder in folders.items() if folder}
        arguments = ["build", *(f"--{name}={folder}" for name, folder in used.items()), *self.words]
        return build_in_container(job, arguments, list(used.values()))


def make_wheel(job: Job, folder: Path) -> Path:
    """Build the wheel for a frontend."""
    if not job.settings.container:
        return _build_wheel(job, folder)
    check_writable(folder)
    with staged_wheel(job) as wheel:
        return deliver(wheel, folder)


@contextlib.contextmanager
def staged_wheel(job: Job) -> Iterator[Path]:
    """Build the wheel into a temporary folder. If the block fails, the wheel is rescued."""
    job.state.create()
    with tempfile.TemporaryDirectory(prefix="wheel-", dir=job.state.root) as folder:
        wheel = _build_wheel(job, Path(folder))
        with rescued_on_failure(wheel, job.state, job.tree):
            if job.settings.container:  # Inside it, nothing is known of what the frontend was promised.
                check_wheel(wheel, job, tag=None)
            yield wheel


def _build_wheel(job: Job, folder: Path) -> Path:
    wheel = Request([WheelGoal()]).build(job, Destinations(folder.resolve(), prefix=None)).wheel
    assert wheel is not None
    return wheel
