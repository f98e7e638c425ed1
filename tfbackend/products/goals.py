"""The goals that a command or a hook asks for: what each builds, and how its result is delivered."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfbackend.bazel.events import Built
from tfbackend.building.container import build_in_container
from tfbackend.building.job import Job
from tfbackend.building.listeners import Listener
from tfbackend.building.runner import Runner
from tfbackend.building.session import build_session
from tfbackend.building.single_compiles import flags_to_compile_only
from tfbackend.building.time_limit import stopping_at_limit
from tfbackend.errors import BackendError, did_you_mean
from tfbackend.files import check_writable
from tfbackend.products.cpp.labels import Source, source_at
from tfbackend.products.sdk import check_destination, library_flags, own_targets, sdk_from_outputs, sdk_from_wheel
from tfbackend.products.wheel.build import (
    check_possible,
    check_wheel,
    deliver,
    finished_wheel,
    rescued_on_failure,
    wheel_recipe,
)
from tfbackend.products.wheel.repair import check_repair_tools
from tfbackend.progress.counting import Counter
from tfbackend.progress.estimate import FirstBuildNotice
from tfbackend.progress.forecast import Forecaster
from tfbackend.progress.history import HistoryKeeper
from tfbackend.progress.samples import SamplesFirst
from tfbackend.progress.status import StatusLine
from tfbackend.state.records import RecordFields
from tfbackend.tree.model import VENDORED_XLA, Tree, workspace_file_in
from tfbackend.tree.project import XLA
from tfbackend.tree.sources import SOURCE_SUFFIXES

ALL_OF_XLA = "//xla/..."


class Destinations(NamedTuple):
    out: Path
    prefix: Path | None


class Goal:
    """Something to build and deliver. This base class builds Bazel labels, and leaves their outputs in place."""

    name: ClassVar[str] = ""
    takes_prefix: ClassVar[bool] = False
    has_own_workspace: ClassVar[bool] = False  # So every word after it is its own target, and no goal can join it.
    builds_whole_targets: ClassVar[bool] = True  # If not, it must not be remembered or estimated as their build.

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
            delivered = deliver(wheel, to.out)
        if not job.for_frontend:
            runner.record.update({"delivered": str(delivered)})
        return delivered.name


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


class SourcesGoal(Goal):
    """Compiles some source files as the default goal would, and builds only what they need."""

    builds_whole_targets = False

    def targets(self, job: Job) -> list[str]:
        return Request.default(job).targets(job)

    def flags(self, job: Job) -> list[str]:
        return flags_to_compile_only(job.plan, [source.name for source in self._sources(job)])

    def title(self, job: Job) -> str:
        return " ".join(self.named_targets)

    def check(self, job: Job, to: Destinations) -> None:
        self._sources(job)
        if not job.settings.container and not job.plan.facts.bazel.has_required_aspects:
            raise BackendError("Bazel before 6 cannot compile one file alone.", "Give its library's label.")

    def deliver(self, job: Job, runner: Runner, built: Built, to: Destinations) -> str:
        if others := self._not_among(job, built):  # A test, for one. Bazel finds a rule that has it.
            flags = flags_to_compile_only(job.plan, [source.name for source in others])
            with stopping_at_limit(job.settings.time_limit, job.started):
                built = runner.build([source.label for source in others], "--compile_one_dependency", *flags)
            if missing := [source.label for source in others if source in self._not_among(job, built)]:
                raise BackendError(
                    f"With these settings, no rule compiles {', '.join(missing)}.",
                    "If it is for GPUs or for another system, build with the settings for that.",
                )
        return self.title(job)

    def _sources(self, job: Job) -> list[Source]:
        for name in self.named_targets:
            if not Path(name).is_file():
                raise BackendError(f"There is no {name}.", "Give its path from the top of the checkout.")
        return [source_at(job.tree.root, Path(name).resolve()) for name in self.named_targets]

    def _not_among(self, job: Job, built: Built) -> list[Source]:
        """The sources that have no object. An object is named after its source, below its package's `_objs`."""
        objects = {(each.name.partition("_objs/")[0], each.path.stem.removesuffix(".pic")) for each in built.outputs}

        def has_object(source: Source) -> bool:
            package, _, file = source.label.partition("//")[2].partition(":")
            return any(stem == Path(file).stem and folder.rstrip("/").endswith(package) for folder, stem in objects)

        return [source for source in self._sources(job) if not has_object(source)]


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


class Delivered(NamedTuple):
    wheel: Path | None
    record: RecordFields


class Request(NamedTuple):
    """The goals of one command, which share one run of Bazel."""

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
        sources = [word for word in words if word.endswith(SOURCE_SUFFIXES) and word not in labels]
        if sources:
            if len(sources) < len(words):
                raise ValueError("source files are compiled alone, with no goal or label beside them")
            return cls([SourcesGoal(sources)])
        for word in words:
            if word not in GOALS and word not in labels:
                hint = (
                    "For a header, name a file that includes it." if word.endswith(".h") else did_you_mean(word, GOALS)
                )
                raise ValueError(f"{word!r} is not a goal, a source file, or a label such as //package:name. {hint}")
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

    def packs_wheel(self, job: Job) -> bool:
        return any(goal.packs_wheel(job) for goal in self.goals)

    def check_tools(self, job: Job) -> None:
        """Refuse if this machine lacks a tool that is run only after the build."""
        if job.settings.repair and self.packs_wheel(job):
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
        with build_session(job, title, self._listeners(job), packs_wheel=self.packs_wheel(job)) as runner:
            # Once Bazel has finished, the result is delivered whatever the time.
            with stopping_at_limit(job.settings.time_limit, job.started):
                built = runner.build(self.targets(job), *(flag for goal in self.goals for flag in goal.flags(job)))
            results = []
            for goal in self.goals:
                its_own = built if len(self.goals) == 1 else built.of(goal.targets(job))
                results.append(goal.deliver(job, runner, its_own, to))
            runner.finish(*results)
        return runner.record.fields

    def _listeners(self, job: Job) -> list[Listener]:
        if not self.goals[0].builds_whole_targets:
            return [StatusLine()]
        packs_wheel, counter = self.packs_wheel(job), Counter()
        forecaster = Forecaster(counter, job.cache, packs_wheel=packs_wheel)
        listeners = [StatusLine(), HistoryKeeper(), counter, forecaster, SamplesFirst(counter)]
        return [FirstBuildNotice(job.cache), *listeners] if packs_wheel else listeners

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
