"""The goals that a command can name: what each builds, and how its result is delivered."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfbackend.bazel.events import Built
from tfbackend.building.job import Job
from tfbackend.building.runner import Runner
from tfbackend.errors import BackendError
from tfbackend.products.sdk.build import own_targets, sdk_from_outputs, sdk_from_wheel
from tfbackend.products.sdk.layout import check_destination
from tfbackend.products.sdk.targets import library_flags
from tfbackend.products.wheel.build import check_possible, deliver, finished_wheel, wheel_recipe
from tfbackend.tree.model import VENDORED_XLA, Tree, workspace_file_in
from tfbackend.tree.project import XLA

ALL_OF_XLA = "//xla/..."


class Destinations(NamedTuple):
    out: Path
    prefix: Path | None


class Goal:
    """By itself, labels whose outputs stay where Bazel puts them. Each named goal changes what it needs to."""

    name: ClassVar[str] = ""
    takes_prefix: ClassVar[bool] = False
    has_own_workspace: ClassVar[bool] = False  # So every word after it is its own target, and no goal can join it.

    def __init__(self, named_targets: Sequence[str] = ()) -> None:
        self.named_targets = list(named_targets)

    @property
    def words(self) -> list[str]:
        """The goal as it is typed, for the same command inside a container."""
        return [self.name, *self.named_targets] if self.name else self.named_targets

    def workspace(self, checkout: Path) -> Path:
        """The folder that Bazel runs in."""
        return checkout

    def targets(self, job: Job) -> list[str]:
        """What Bazel is asked to build."""
        return self.named_targets

    def flags(self, job: Job) -> list[str]:
        return []

    def title(self, job: Job) -> str:
        return " ".join(self.targets(job))

    def check(self, job: Job, to: Destinations) -> None:
        """Refuse before the build what could not be delivered after it."""

    def packs_wheel(self, job: Job) -> bool:
        return False

    def deliver(self, job: Job, runner: Runner, built: Built, to: Destinations) -> str:
        """Hand over the result, and return its name."""
        return self.title(job)


class WheelGoal(Goal):
    name = "wheel"

    def targets(self, job: Job) -> list[str]:
        return [wheel_recipe(job).target]

    def title(self, job: Job) -> str:
        return job.plan.wheel or super().title(job)

    def check(self, job: Job, to: Destinations) -> None:
        check_possible(job, to.out)
        wheel_recipe(job)

    def packs_wheel(self, job: Job) -> bool:
        return True

    def deliver(self, job: Job, runner: Runner, built: Built, to: Destinations) -> str:
        with finished_wheel(job, runner, built) as wheel:
            return deliver(wheel, to.out).name


class LibrariesGoal(Goal):
    name = "libtensorflow"
    takes_prefix = True

    def targets(self, job: Job) -> list[str]:
        return own_targets(job.plan) or WheelGoal().targets(job)

    def flags(self, job: Job) -> list[str]:
        return library_flags(job.plan.facts.bazel) if own_targets(job.plan) else []

    def title(self, job: Job) -> str:
        return self.name

    def check(self, job: Job, to: Destinations) -> None:
        assert to.prefix is not None
        check_destination(to.prefix)

    def packs_wheel(self, job: Job) -> bool:
        return not own_targets(job.plan)

    def deliver(self, job: Job, runner: Runner, built: Built, to: Destinations) -> str:
        assert to.prefix is not None
        if own_targets(job.plan):
            runner.begin("laying out the libraries")
            sdk_from_outputs(built.outputs, job.tree.version, to.prefix)
        else:
            with finished_wheel(job, runner, built) as wheel:
                sdk_from_wheel(wheel, to.prefix)
        return str(to.prefix)


class XlaGoal(Goal):
    name = "xla"
    has_own_workspace = True

    def workspace(self, checkout: Path) -> Path:
        return xla_workspace(checkout)

    def targets(self, job: Job) -> list[str]:
        return self.named_targets or [ALL_OF_XLA]

    def check(self, job: Job, to: Destinations) -> None:
        check_is_xla(job.tree)


# In the order of delivery. The wheel is first, so that no other goal's failure holds it back.
GOALS: dict[str, type[Goal]] = {goal.name: goal for goal in (WheelGoal, LibrariesGoal, XlaGoal)}


def xla_workspace(checkout: Path) -> Path:
    vendored = checkout / VENDORED_XLA
    return vendored if workspace_file_in(vendored) else checkout


def check_is_xla(tree: Tree) -> None:
    if tree.project is not XLA:
        raise BackendError(
            f"{tree.root} is not an XLA checkout, and has none in third_party/xla.",
            "Use an XLA checkout, or a TensorFlow whose XLA imports xla_configure.bazelrc.",
        )
