"""From a job to a checked wheel in the folder that was asked for."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel.events import Built
from tfbackend.errors import BackendError
from tfbackend.files import atomically, check_writable, file_signature
from tfbackend.machine_names import this_system
from tfbackend.pipeline.building import building, summarise
from tfbackend.pipeline.job import Job
from tfbackend.pipeline.loadable import loadable
from tfbackend.pipeline.requirements import AUDITWHEEL, PATCHELF, find_patchelf
from tfbackend.pipeline.runner import Runner
from tfbackend.tree.recipe import Recipe


def make_wheel(job: Job, folder: Path) -> Path:
    if job.settings.origins.get("prebuilt") == "-C" and job.settings.prebuilt:
        raise BackendError(
            "`prebuilt` is only for editable installs, and this is a full build.", "Use `pip install -e .`."
        )
    check_writable(folder)
    with built_wheel(job) as wheel, atomically(folder / wheel.name) as scratch:
        shutil.copyfile(wheel, scratch)  # The bytes and not the mode, as Bazel's outputs are read-only.
    return folder / wheel.name


@contextlib.contextmanager
def built_wheel(job: Job) -> Iterator[Path]:
    """A checked wheel. Inside the block it is safe from other builds, and a failure says where to find it."""
    recipe = wheel_recipe(job)
    if job.settings.container:
        from tfbackend.pipeline.container import wheel_from_container

        with wheel_from_container(job) as made, _never_losing(made, job):
            _check(made, job, None)
            yield made
        return
    _refuse_impossible_repair(job)
    with (
        building(job, job.plan.wheel or recipe.target) as runner,
        tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch,
    ):
        built = runner.build([recipe.target])
        wheel = _wheel_from(built, runner, recipe, Path(scratch))
        with _never_losing(wheel, job):
            runner.progress.begin("checking the wheel's libraries")
            output_base = built.execution_root.parent.parent if built.execution_root else Path(scratch)
            wheel = loadable(job, wheel, built.bazel_bin, output_base)
        with _never_losing(wheel, job):
            if job.settings.repair:
                wheel = _repaired(runner, wheel, Path(scratch, "repaired"))
            runner.progress.begin("delivering the wheel")
            _check_once(wheel, job)
            yield wheel
        summarise(runner, wheel.name)


def wheel_recipe(job: Job) -> Recipe:
    if job.recipe is None:
        raise BackendError(
            f"{job.tree.root} has no tensorflow/tools/pip_package, so it is not clear which target yields a wheel.",
            "Run `tfbackend build xla`." if job.tree.kind == "xla" else 'Name it, as in target = "//python:wheel".',
        )
    return job.recipe


def _wheel_from(built: Built, runner: Runner, recipe: Recipe, scratch: Path) -> Path:
    if recipe.by_script:
        from tfbackend.pipeline.packing_script import pack

        wheels = pack(runner, built, scratch)
    else:
        paths = (path for output in built.outputs for path in (output.path, *_wheels_in(output.path)))
        wheels = list(dict.fromkeys(path for path in paths if path.suffix == ".whl" and not path.is_dir()))
    if len(wheels) > 1:
        wheels = [wheel for wheel in wheels if wheel.name == runner.plan.wheel] or wheels
    if len(wheels) != 1:
        made = ", ".join(str(path) for path in wheels or [output.path for output in built.outputs][:5]) or "nothing"
        raise BackendError(f"{recipe.target} should yield one wheel, but it made {made}.", "Name another `target`.")
    return wheels[0]


def _wheels_in(output: Path) -> list[Path]:
    """Bazel empties a directory output before the action that fills it, so nothing in one is stale."""
    return sorted(output.glob("*.whl")) if output.is_dir() else []


def _refuse_impossible_repair(job: Job) -> None:
    if job.settings.repair and this_system() != "linux":
        raise BackendError(
            "`repair` makes manylinux wheels, and this is not Linux.", "Set it in an override for Linux."
        )
    if job.settings.repair and importlib.util.find_spec("auditwheel") is None:
        raise BackendError("`repair` needs auditwheel.", f'Run `{sys.executable} -m pip install "{AUDITWHEEL}"`.')
    if job.settings.repair and not find_patchelf():
        raise BackendError("`repair` needs patchelf.", f"Run `{sys.executable} -m pip install {PATCHELF}`.")


def _repaired(runner: Runner, wheel: Path, folder: Path) -> Path:
    from tfbackend.artifacts.repair import repair

    runner.progress.begin("repairing the wheel")
    path = os.pathsep.join([os.path.dirname(find_patchelf() or ""), runner.plan.environment["PATH"]])
    return repair(wheel, folder, {**os.environ, "PATH": path})


def _check_once(path: Path, job: Job) -> None:
    """Listing TensorFlow's 15,000 members takes a fifth of a warm build, so an unchanged wheel is not read again."""
    question = ("wheel", *file_signature(path), job.identity, job.plan.tag, job.promised)
    job.probes.recall(question, lambda: _check(path, job, job.plan.tag))
    job.probes.save()


def _check(path: Path, job: Job, tag: str | None) -> bool:
    from tfbackend.artifacts.wheel import check_identity, check_tags, open_wheel

    with open_wheel(path) as wheel:
        check_identity(wheel, job.identity)
        if tag:
            check_tags(wheel, tag)
        if job.promised and job.promised != wheel.text("METADATA"):
            from tfbackend.artifacts.metadata import differences

            if changes := differences(job.promised, wheel.text("METADATA")):
                raise BackendError(
                    "\n    ".join(["The wheel's metadata is not what the installer was told:", *changes])
                )
    return True


@contextlib.contextmanager
def _never_losing(wheel: Path, job: Job) -> Iterator[None]:
    try:
        yield
    except (BackendError, OSError) as error:
        problem, cure = (error.problem, error.cure) if isinstance(error, BackendError) else (str(error), "")
        kept = job.state.rescued / wheel.name
        try:
            with atomically(kept) as scratch:
                shutil.copyfile(wheel, scratch)
        except OSError as full:
            lasts = "bazel-out" in wheel.parts and not job.tree.frozen
            place = f"It is at {wheel}" if lasts else "The next build makes it again from the cache."
            raise BackendError(
                f"{problem}\nThe finished wheel cannot be copied ({full.strerror}). {place}", cure
            ) from None
        raise BackendError(
            f"{problem}\nThe finished wheel is at {kept}", cure or "Install it from there if it will do."
        ) from None
