"""Metadata for an installer, in seconds wherever the tree allows."""

from __future__ import annotations

import os
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import write_if_changed
from tfbackend.host.python import named_python, running_python
from tfbackend.plan.identity import identifying_options, identity_as_built
from tfbackend.plan.platforms import wheel_tag
from tfbackend.products.metadata.predict import Unpredictable, predict
from tfbackend.products.wheelfile.reading import open_wheel
from tfbackend.products.wheelfile.renaming import with_field
from tfbackend.settings.model import Settings
from tfbackend.systems import this_architecture, this_system
from tfbackend.tree.frozen import with_label


def prepare_metadata(job: Job, folder: Path) -> str:
    refuse_other_python(job.settings, job.checkout)
    try:
        files = predicted(job)
    except Unpredictable as why:
        console.announce(f"Only a build can tell the metadata, because {why}")
        return built_metadata(job, folder)
    tag = wheel_tag(job.settings, running_python(), this_system(), this_architecture())
    files["WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tfbackend\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    name = f"{job.identity.name}-{job.identity.version}.dist-info"
    for path, content in files.items():
        write_if_changed(folder / name / path, content)
    return name


def predicted(job: Job) -> dict[str, bytes]:
    """The files of the .dist-info folder, unless they are Unpredictable."""
    name, version, _ = identity_as_built(job.settings, job.tree, job.recipe, this_system(), job.today)
    script = job.recipe.setup_script if job.recipe else None
    if not (script and name and version):
        raise Unpredictable("the target has no setup script that tfbackend knows.")
    variables = identifying_options(job.settings, job.tree, this_system(), job.today).variables
    if variables.get("WHEEL_COLLAB") or os.environ.get("WHEEL_COLLAB"):
        raise Unpredictable("WHEEL_COLLAB changes the dependencies.")
    cuda_version = variables.get("HERMETIC_CUDA_VERSION", "")
    if job.settings.cuda and job.settings.cuda_version:
        cuda_version = job.settings.cuda_version
    files = predict(job.tree.root, script, name, version, cuda_version, dict(os.environ))
    if job.identity.label:
        files["METADATA"] = with_field(files["METADATA"], "Version", with_label(version, job.identity.label))
    return files


def built_metadata(job: Job, folder: Path) -> str:
    from tfbackend.products.wheel.build import built_wheel

    with built_wheel(job) as built, open_wheel(built) as wheel:
        return wheel.extract_dist_info(folder)


def refuse_other_python(settings: Settings, checkout: Path) -> None:
    """Refuse now a `python` whose wheel the installer would turn down hours later."""
    if not settings.python or settings.container:
        return
    named = named_python(settings.python, checkout, ())
    running = running_python()
    if named.abi != running.abi:
        raise BackendError(
            f"`python` from {settings.origins['python']} is {named.hermetic_name}, but the installer runs on "
            f"{running.hermetic_name} and would refuse the wheel.",
            "Use that Python's own pip, or run `tfbackend build`.",
        )
