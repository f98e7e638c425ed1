"""The goals that a command can name: what each builds, and how its result is delivered."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfbackend.building.container import build_in_container
from tfbackend.building.job import Job
from tfbackend.products.sdk.build import make_libraries, own_targets
from tfbackend.products.wheel.build import make_wheel, wheel_recipe
from tfbackend.products.xla import ALL_OF_XLA, build_xla, xla_workspace
from tfbackend.tree.project import XLA


class Destinations(NamedTuple):
    out: Path
    prefix: Path | None


class Goal(abc.ABC):
    name: ClassVar[str]
    takes_targets: ClassVar[bool] = False
    takes_prefix: ClassVar[bool] = False

    def __init__(self, named_targets: Sequence[str] = ()) -> None:
        self.named_targets = list(named_targets)

    @property
    def words(self) -> list[str]:
        """The goal as it is typed, for the same command inside a container."""
        return [self.name, *self.named_targets]

    def workspace(self, checkout: Path) -> Path:
        """The folder that Bazel runs in."""
        return checkout

    @abc.abstractmethod
    def targets(self, job: Job) -> list[str]:
        """What Bazel is asked to build."""

    @abc.abstractmethod
    def build(self, job: Job, to: Destinations) -> Path | None:
        """Build and deliver. Return the result's path where the user cannot know it."""


class Wheel(Goal):
    name = "wheel"

    def targets(self, job: Job) -> list[str]:
        return [wheel_recipe(job).target]

    def build(self, job: Job, to: Destinations) -> Path:
        return make_wheel(job, to.out)


class Xla(Goal):
    name = "xla"
    takes_targets = True

    def workspace(self, checkout: Path) -> Path:
        return xla_workspace(checkout)

    def targets(self, job: Job) -> list[str]:
        return self.named_targets or [ALL_OF_XLA]

    def build(self, job: Job, to: Destinations) -> None:
        if job.settings.container:
            build_in_container(job, ["build", *self.words], [])
        else:
            build_xla(job, self.targets(job))


class Libraries(Goal):
    name = "libtensorflow"
    takes_prefix = True

    def targets(self, job: Job) -> list[str]:
        return own_targets(job.plan) or Wheel().targets(job)

    def build(self, job: Job, to: Destinations) -> None:
        assert to.prefix is not None
        if job.settings.container:
            build_in_container(job, ["build", f"--prefix={to.prefix}", *self.words], [to.prefix])
        else:
            make_libraries(job, to.prefix)


GOALS: dict[str, type[Goal]] = {goal.name: goal for goal in (Wheel, Xla, Libraries)}


def default_goal(job: Job) -> Goal:
    has_no_wheel = job.tree.project is XLA and not job.recipe
    return Xla() if has_no_wheel else Wheel()
