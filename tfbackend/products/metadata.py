"""A wheel's metadata, which installers ask for before the wheel. The tree's setup script gives it with no compile."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from tfbackend import console, process, rc_syntax
from tfbackend.building.container import ask_in_container
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import read_text, write_if_changed
from tfbackend.host.python import named_python, running_python
from tfbackend.plan.naming import identifying_options, identity_as_built
from tfbackend.plan.options import EffectiveOptions
from tfbackend.plan.platforms import wheel_tag
from tfbackend.products.goals import staged_wheel
from tfbackend.products.renaming import with_field
from tfbackend.products.wheelfile import core_metadata, open_wheel
from tfbackend.settings.model import Settings
from tfbackend.systems import this_architecture, this_system
from tfbackend.tree.identity import with_label
from tfbackend.tree.model import VENDORED_XLA

_NVIDIA_PINS = "ci/official/requirements_updater/nvidia-requirements.txt"
_FILLER = "modify_setup_py.py"
_CUDA_WHEN_NONE = "12"
_PLACEHOLDER = re.compile(r"""^_VERSION\s*=\s*['"]0\.0\.0['"]""", re.MULTILINE)


def prepare_metadata(job: Job, folder: Path) -> str:
    refuse_other_python(job.settings, job.checkout)
    try:
        files = predicted(job, as_planned=True)
    except Unpredictable as why:
        console.announce(f"Only a build can tell the metadata, because {why}")
        return built_metadata(job, folder)
    tag = wheel_tag(job.settings, running_python(), this_system(), this_architecture())
    files["WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tfbackend\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    name = f"{job.identity.name}-{job.identity.version}.dist-info"
    for path, content in files.items():
        write_if_changed(folder / name / path, content)
    return name


def predicted(job: Job, *, as_planned: bool) -> dict[str, bytes]:
    """The files of the .dist-info folder, unless they are Unpredictable.

    `as_planned` is for the wheel that this machine will build, whose CUDA may follow from its GPUs or its toolkit.
    """
    name, version, _ = identity_as_built(job.settings, job.tree, job.recipe, this_system(), job.today)
    script = job.recipe.setup_script if job.recipe else None
    if not (script and name and version):
        raise Unpredictable("the target has no setup script that tfbackend knows.")
    variables = identifying_options(job.settings, job.tree, this_system(), job.today).variables
    if variables.get("WHEEL_COLLAB") or os.environ.get("WHEEL_COLLAB"):
        raise Unpredictable("WHEEL_COLLAB changes the dependencies.")
    if as_planned and job.settings.cuda and script.with_name(_FILLER).is_file():
        # Metadata is also asked for where nothing can be built, and there no wheel can disagree with it.
        with contextlib.suppress(BackendError):
            variables = _planned_variables(job)
    files = predict(job.tree.root, script, name, version, variables.get("HERMETIC_CUDA_VERSION", ""), dict(os.environ))
    if job.identity.label:
        files["METADATA"] = with_field(files["METADATA"], "Version", with_label(version, job.identity.label))
    return files


def _planned_variables(job: Job) -> dict[str, str]:
    if not job.settings.container:
        return job.plan.options.variables
    answer = ask_in_container(job, ["plan", "--json"])
    if not answer.ok:
        raise BackendError(answer.tail)
    generated = rc_syntax.parse(json.loads(answer.stdout)["bazelrc"])
    return EffectiveOptions(rc_syntax.expand(job.tree.rc_with(generated), "linux")).variables


def built_metadata(job: Job, folder: Path) -> str:
    with staged_wheel(job) as built, open_wheel(built) as wheel:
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


class Unpredictable(Exception):
    """Only a build can tell the metadata. The message says why."""


def predict(
    root: Path, script: Path, name: str, version: str, cuda_version: str, environ: dict[str, str]
) -> dict[str, bytes]:
    """The files of the .dist-info folder that setuptools will write."""
    # The script lists its working folder for packages and headers, so it is given an empty one.
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        folder = Path(scratch)
        text = _filled_in(root, script, folder, version, cuda_version, environ)
        if "_tpu" in name and "datetime" in text:
            raise Unpredictable("its TPU dependency depends on the time of the build")
        (folder / "setup.py").write_text(text, encoding="utf-8")
        for source, copy in ((root / "LICENSE", "LICENSE"), (script.with_name("README"), "README.md")):
            if source.is_file():
                (folder / copy).write_bytes(source.read_bytes())
        arguments = ["--project_name", name] if "--project_name" in text else []
        dist_info = _run_setup(script, folder, arguments, environ | {"project_name": name})
        written = [path for path in dist_info.rglob("*") if path.is_file()]
        files = {path.relative_to(dist_info).as_posix(): path.read_bytes() for path in written}
    said = core_metadata(files["METADATA"].decode())
    if said["Name"] != canonicalize_name(name) or said["Version"] != Version(version):
        raise Unpredictable(f"{script.name} by itself gives {said['Name']} {said['Version']}")
    return files


def _run_setup(script: Path, folder: Path, arguments: list[str], environ: dict[str, str]) -> Path:
    """Run the copy of `script` that is in `folder`, and return the .dist-info folder that it makes."""
    command = [sys.executable, "setup.py", "dist_info", "--output-dir", str(folder), *arguments]
    environ = {key: value for key, value in environ.items() if key != "collaborator_build"}
    result = process.capture(command, cwd=folder, env=environ)
    if re.search(r"^(Syntax|Indentation|Tab)Error", result.stderr, re.MULTILINE):
        raise BackendError(
            f"{script} is not valid Python, so the build would fail at its end.\n{result.tail}", "Mend it."
        )
    made = list(folder.glob("*.dist-info"))
    if not result.ok or len(made) != 1:
        raise Unpredictable(f"{script.name} does not run by itself:\n{result.tail}")
    return made[0]


def _filled_in(root: Path, script: Path, folder: Path, version: str, cuda_version: str, environ: dict[str, str]) -> str:
    """The script as the build will see it. Recent trees fill their template with a program of their own."""
    filler = script.with_name(_FILLER)
    if not filler.is_file():
        return _PLACEHOLDER.sub(f"_VERSION = {version!r}", read_text(script))
    command = [sys.executable, "-B", str(filler), "--template_file", str(script), "--output_file", "setup.py"]
    command += ["--nvidia_wheel_versions_data", read_text(root / _NVIDIA_PINS), "--tf_version", version]
    command += ["--cuda_version", cuda_version.partition(".")[0] or _CUDA_WHEN_NONE]
    result = process.capture(command, cwd=folder, env=environ | {"PYTHONPATH": str(root / VENDORED_XLA)})
    if not result.ok:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise Unpredictable(f"{filler.name} does not run by itself: {last_line}")
    return read_text(folder / "setup.py")
