"""Finds the wheel among Bazel's outputs, and completes, names, checks and delivers it."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel.events import Built
from tfbackend.building.job import Job
from tfbackend.building.runner import Runner
from tfbackend.errors import BackendError
from tfbackend.files import atomically, check_writable, file_signature, remove
from tfbackend.host.programs import AUDITWHEEL, PATCHELF, locate_needed
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import target_architecture
from tfbackend.products.renaming import Renaming, write_renamed
from tfbackend.products.wheel.libraries.check import contents_hash, loadable
from tfbackend.products.wheel.packing_script import pack
from tfbackend.products.wheel.repair import patchelf_for_repair, repair
from tfbackend.products.wheelfile import check_identity, check_tags, metadata_differences, open_wheel
from tfbackend.settings.model import Source
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State, rescue
from tfbackend.tree.identity import with_label
from tfbackend.tree.model import Tree
from tfbackend.tree.project import XLA
from tfbackend.tree.recipe import Recipe


def build_requirements(job: Job) -> list[str]:
    """What a frontend should install for this build, beyond tfbackend itself."""
    if job.settings.container:
        return []
    if job.settings.repair:
        return [AUDITWHEEL] if patchelf_for_repair() else [AUDITWHEEL, PATCHELF]
    folders = locate_needed(job.programs, job.checkout, job.state, sys.executable)
    patchelf_is_missing = PATCHELF in folders and not folders[PATCHELF]
    return [PATCHELF] if patchelf_is_missing else []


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


def wheel_recipe(job: Job) -> Recipe:
    if job.recipe is None:
        raise BackendError(
            f"{job.tree.root} has no tensorflow/tools/pip_package, so it is not clear which target yields a wheel.",
            "Run `tfbackend build xla`." if job.tree.project is XLA else 'Name it, as in target = "//python:wheel".',
        )
    return job.recipe


@contextlib.contextmanager
def finished_wheel(job: Job, runner: Runner, built: Built) -> Iterator[Path]:
    """The wheel among what Bazel has built: completed, named, repaired and checked."""
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        kept_in = built.output_base or Path(scratch)
        wheel = _wheel_from(built, runner, wheel_recipe(job), Path(scratch))
        with rescued_on_failure(wheel, job.state, job.tree):
            runner.begin("checking the wheel's libraries")
            wheel = loadable(wheel, job.plan, job.cache, built.bazel_bin, kept_in)
        with rescued_on_failure(wheel, job.state, job.tree):  # From here on it is the completed wheel that is rescued.
            runner.begin("naming the wheel")
            wheel = renamed(wheel, job.plan, job.cache, kept_in)
        with rescued_on_failure(wheel, job.state, job.tree):
            if job.settings.repair:
                runner.begin("repairing the wheel")
                wheel = repair(wheel, Path(scratch, "repaired"), job.plan.environment["PATH"])
            runner.begin("delivering the wheel")
            runner.record.update({"sha256": _checked_digest(wheel, job)})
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
    """Check a wheel and return its SHA-256. Both are cached, since each takes longer than a warm build."""

    def passes() -> bool:
        check_wheel(path, job, job.plan.tag)
        return True

    job.cache.get(("wheel", *file_signature(path), job.identity, job.plan.tag, job.promised_metadata), passes)
    (digest,) = job.cache.digests([str(path)])
    job.cache.save()
    return digest


def check_wheel(path: Path, job: Job, tag: str | None) -> None:
    with open_wheel(path) as wheel:
        check_identity(wheel, job.identity)
        if tag:
            check_tags(wheel, tag)
        metadata = wheel.text("METADATA")
        if job.promised_metadata and (changes := metadata_differences(job.promised_metadata, metadata)):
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


def final_name(built_name: str, plan: Plan) -> str:
    """The file name under which a wheel that the tree has named is delivered."""
    if built_name.count("-") < 4:  # The checks will say what is wrong with it.
        return built_name
    name, version, *middle, platform = built_name.removesuffix(".whl").split("-")
    # The tree takes the platform from the machine that it runs on.
    if target_architecture(plan.facts) != plan.facts.host.architecture and platform != "any":
        platform = plan.tag.rpartition("-")[2]
    return "-".join([name, with_label(version, plan.identity.label), *middle, platform]) + ".whl"


def renamed(built: Path, plan: Plan, cache: Cache, output_base: Path) -> Path:
    """The wheel as it is, or a copy under its final name. That is kept, so that it is checked only once."""
    path = output_base / "tfbackend/renamed" / final_name(built.name, plan)
    if path.name == built.name:
        return built

    def write() -> tuple[bool, list[str]]:
        remove(path.parent)
        with open_wheel(built) as wheel:
            write_renamed(Renaming(wheel, path.name), path)
        return True, [str(path)]

    cache.get_until_files_change(("renamed", contents_hash(built, cache), path), write)
    return path


def invalidate_uv_cache(checkout: Path) -> None:
    """Make the checkout look newer than it did when uv asked for this wheel.

    uv goes by the newest change time among its `cache-keys`, which a deleted file or a new compiler does not move.
    `os.utime` with the same times updates only ctime, which uv compares.
    """
    with contextlib.suppress(OSError):
        status = (checkout / "pyproject.toml").stat()
        os.utime(checkout / "pyproject.toml", ns=(status.st_atime_ns, status.st_mtime_ns))
