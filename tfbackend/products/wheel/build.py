"""From a job to a checked wheel in the folder that was asked for."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel.events import Built
from tfbackend.building.container import wheel_from_container
from tfbackend.building.job import Job
from tfbackend.building.runner import Runner
from tfbackend.building.session import build_session
from tfbackend.errors import BackendError
from tfbackend.files import atomically, check_writable, file_signature
from tfbackend.products.wheel.loadable import loadable
from tfbackend.products.wheel.packing_script import pack
from tfbackend.products.wheel.renaming import final_name, renamed
from tfbackend.products.wheel.repair import check_possible as check_repair_possible
from tfbackend.products.wheel.repair import repair
from tfbackend.products.wheelfile import check_identity, check_tags, metadata_differences, open_wheel
from tfbackend.settings.model import Settings
from tfbackend.settings.origins import Source
from tfbackend.state.layout import State
from tfbackend.state.rescued import rescue
from tfbackend.tree.identity import Identity
from tfbackend.tree.model import Tree
from tfbackend.tree.project import XLA
from tfbackend.tree.recipe import Recipe


def make_wheel(job: Job, folder: Path) -> Path:
    check_possible(job, folder)
    with built_wheel(job) as wheel:
        return deliver(wheel, folder)


def check_possible(job: Job, folder: Path) -> None:
    """Refuse before the build what could not be done after it."""
    if job.settings.prebuilt and job.settings.came_from("prebuilt", Source.COMMAND_LINE):
        raise BackendError(
            "`prebuilt` is only for editable installs, and this is a full build.", "Use `pip install -e .`."
        )
    check_writable(folder)


def deliver(wheel: Path, folder: Path) -> Path:
    with atomically(folder / wheel.name) as scratch:
        shutil.copyfile(wheel, scratch)  # The bytes and not the mode, as Bazel's outputs are read-only.
    return folder / wheel.name


def built_wheel(job: Job) -> contextlib.AbstractContextManager[Path]:
    """A checked wheel. Inside the block it is safe from other builds, and a failure says where to find it."""
    recipe = wheel_recipe(job)
    return _built_in_container(job) if job.settings.container else _built_here(job, recipe)


def wheel_recipe(job: Job) -> Recipe:
    if job.recipe is None:
        raise BackendError(
            f"{job.tree.root} has no tensorflow/tools/pip_package, so it is not clear which target yields a wheel.",
            "Run `tfbackend build xla`." if job.tree.project is XLA else 'Name it, as in target = "//python:wheel".',
        )
    return job.recipe


def check_repair(settings: Settings) -> None:
    if settings.repair:
        check_repair_possible()


@contextlib.contextmanager
def finished_wheel(job: Job, runner: Runner, built: Built) -> Iterator[Path]:
    """The wheel among what Bazel has built: completed, named, repaired and checked."""
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        kept_in = built.output_base or Path(scratch)
        wheel = _wheel_from(built, runner, wheel_recipe(job), Path(scratch))
        with rescued_on_failure(wheel, job.state, job.tree):
            runner.progress.begin("checking the wheel's libraries")
            wheel = loadable(wheel, job.plan, job.cache, built.bazel_bin, kept_in)
        with rescued_on_failure(wheel, job.state, job.tree):  # From here on it is the completed wheel that is rescued.
            runner.progress.begin("naming the wheel")
            wheel = renamed(wheel, job.plan, job.cache, kept_in)
        with rescued_on_failure(wheel, job.state, job.tree):
            if job.settings.repair:
                runner.progress.begin("repairing the wheel")
                wheel = repair(wheel, Path(scratch, "repaired"), job.plan.environment["PATH"])
            runner.progress.begin("delivering the wheel")
            runner.record.update(sha256=_checked_digest(wheel, job))
            yield wheel


@contextlib.contextmanager
def _built_here(job: Job, recipe: Recipe) -> Iterator[Path]:
    check_repair(job.settings)
    with build_session(job, job.plan.wheel or recipe.target) as runner:
        with finished_wheel(job, runner, runner.build([recipe.target])) as wheel:
            yield wheel
        runner.finish(wheel.name)


@contextlib.contextmanager
def _built_in_container(job: Job) -> Iterator[Path]:
    with wheel_from_container(job) as wheel, rescued_on_failure(wheel, job.state, job.tree):
        _check(wheel, job.identity, job.promised_metadata, tag=None)  # Its tag was checked inside.
        yield wheel


def _wheel_from(built: Built, runner: Runner, recipe: Recipe, scratch: Path) -> Path:
    if recipe.by_script:
        wheels = pack(runner, built, scratch)
    else:
        wheels = _wheels_among(built)
    planned = [wheel for wheel in wheels if final_name(wheel.name, runner.plan) == runner.plan.wheel]
    wheels = planned or wheels
    if len(wheels) != 1:
        instead = wheels or [output.path for output in built.outputs[:5]]
        made = ", ".join(map(str, instead)) or "nothing"
        raise BackendError(f"{recipe.target} should yield one wheel, but it made {made}.", "Name another `target`.")
    return wheels[0]


def _wheels_among(built: Built) -> list[Path]:
    wheels: list[Path] = []
    for output in built.outputs:
        if output.path.is_dir():  # Bazel empties it before the action that fills it, so nothing in it is stale.
            wheels += sorted(path for path in output.path.glob("*.whl") if not path.is_dir())
        elif output.path.suffix == ".whl":
            wheels.append(output.path)
    return list(dict.fromkeys(wheels))


def _checked_digest(path: Path, job: Job) -> str:
    """Check a wheel and return its SHA-256. Both are remembered, since each takes longer than a warm build."""

    def passes() -> bool:
        _check(path, job.identity, job.promised_metadata, job.plan.tag)
        return True

    job.cache.get(("wheel", *file_signature(path), job.identity, job.plan.tag, job.promised_metadata), passes)
    (digest,) = job.cache.digests([str(path)])
    job.cache.save()
    return digest


def _check(path: Path, identity: Identity, promised_metadata: str, tag: str | None) -> None:
    with open_wheel(path) as wheel:
        check_identity(wheel, identity)
        if tag:
            check_tags(wheel, tag)
        metadata = wheel.text("METADATA")
        if promised_metadata and (changes := metadata_differences(promised_metadata, metadata)):
            headline = "The wheel's metadata is not what the installer was told:"
            raise BackendError("\n    ".join([headline, *changes]))


@contextlib.contextmanager
def rescued_on_failure(wheel: Path, state: State, tree: Tree) -> Iterator[None]:
    """If the block fails, keep a copy of the wheel and say in the error where it is."""
    try:
        yield
    except (BackendError, OSError) as error:
        failure = error if isinstance(error, BackendError) else BackendError(str(error))
        try:
            kept = rescue(wheel, state)
        except OSError as no_room:
            stays_in_outputs = "bazel-out" in wheel.parts and not tree.sdist_identity
            place = f"It is at {wheel}" if stays_in_outputs else "The next build makes it again from the cache."
            raise BackendError(
                f"{failure.problem}\nThe finished wheel cannot be copied ({no_room.strerror}). {place}", failure.cure
            ) from None
        raise BackendError(
            f"{failure.problem}\nThe finished wheel is at {kept}",
            failure.cure or "Install it from there if it will do.",
        ) from None
