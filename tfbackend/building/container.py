"""Runs this same program inside an image, so that the plan is made from the image's Python and compiler."""

from __future__ import annotations

import calendar
import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import console, process
from tfbackend.building.container_image import START_SCRIPT, Engine, Image, examine_image, find_engine, install_runtime
from tfbackend.building.job import Job
from tfbackend.building.obtain_bazel import portable_bazel
from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.host import gpus
from tfbackend.host.programs import find_program
from tfbackend.host.python import running_python
from tfbackend.plan.passthrough import passthrough_variables
from tfbackend.settings.conditions import variables_named
from tfbackend.settings.configure_variables import VARIABLES
from tfbackend.settings.model import Settings
from tfbackend.settings.pyproject import read_pyproject, settings_table
from tfbackend.settings.sources import PREFIX, ConfigSettings, canonical
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.locks import machine_lock
from tfbackend.state.records import RecordFields, read_records
from tfbackend.versions import dotted

_PASSED = (
    "CI",
    "NO_COLOR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "BAZELISK_BASE_URL",
    "TF_CUDA_CLANG",
    "TF_NEED_CLANG",
)
# Keeps the image's own PATH, and adds the tools that were installed beside this program.
_START = 'PATH="$PATH:$PYTHONPATH/bin" exec "$@"'


class _Invocation(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def build_in_container(job: Job, arguments: Sequence[str], folders: Sequence[Path]) -> RecordFields:
    """Run a command of ours that builds, relay its output and return its record. It writes to `folders`."""

    def describe() -> str:
        running = (record for record in read_records(job.state, skip_newer=True) if record["state"] == "running")
        return f"in {job.settings.container}: {next(running, RecordFields()).get('progress', 'starting')}"

    with (
        machine_lock(job.state),
        _invocation(job, arguments, folders) as invocation,
        console.live_status(describe, only_on_terminal=True),
    ):
        code = process.stream(invocation.command, console.relay, env=invocation.environment)
        if code:
            raise BackendError(f"The build in {job.settings.container} failed with exit code {code}, as said above.")
        here = str(job.tree.root)
        return next(record for record in read_records(job.state, skip_newer=True) if record["checkout"] == here)


def run_in_container(job: Job, arguments: Sequence[str]) -> int:
    """Run a command of ours on this process's own streams, and return its exit status."""
    job.state.create()
    with _invocation(job, arguments, []) as invocation:
        return process.attached(invocation.command, env=invocation.environment)


def ask_in_container(job: Job, arguments: Sequence[str]) -> process.Result:
    """Run a command of ours that answers at once."""
    job.state.create()
    with _invocation(job, arguments, []) as invocation:
        return process.capture(invocation.command, env=invocation.environment)


@contextlib.contextmanager
def _invocation(job: Job, arguments: Sequence[str], folders: Sequence[Path]) -> Iterator[_Invocation]:
    """How to run tfbackend with these arguments in the image. The container is gone when the block ends."""
    settings = job.settings
    assert settings.container is not None
    if sys.platform == "win32":
        raise BackendError(
            "`container` mounts folders at their own paths, which Windows' cannot be.", "Build in WSL 2."
        )
    engine = find_engine(settings, job.checkout)
    image = _image(engine, settings.container, settings, for_frontend=job.for_frontend)
    home = job.state.containers / short_hash(settings.container)
    runtime = install_runtime(image, settings, job.state, job.recipe)
    variables = _variables(job.checkout, job.config_settings, job.today) | _named_by_env(settings)
    variables |= {"PYTHONPATH": str(runtime), f"{PREFIX}STATE_DIR": str(home)}
    overrides = _emptied_settings(job.config_settings) | {"container": "", "state_dir": str(home)}

    writable = [job.checkout, home, *folders, *settings.mounts("writable")]
    read_only = [runtime, *settings.mounts("read-only")]
    if _needs_our_bazel(settings, job.checkout, image):
        portable = portable_bazel(job)
        read_only.append(portable.home)
        overrides["bazel"] = str(portable.bazel.program.resolve())
    for folder in writable:
        folder.mkdir(parents=True, exist_ok=True)

    name = f"tfbackend-{os.getpid()}-{time.time_ns()}"
    command = [engine.program, "run", "--rm", f"--name={name}", *engine.as_host_user(), "--security-opt=label=disable"]
    if settings.cuda and gpus.nvidia_capabilities():
        command += engine.with_gpus()
    command += [_mount(path) for path in dict.fromkeys(writable)]
    command += [f"{_mount(path)}:ro" for path in read_only]
    # Only names go on the command line, where every user of the machine can read them.
    command += [f"--env={variable}" for variable in variables]
    command += [f"--env=HOME={home}", "--env=USER=builder", f"--workdir={job.checkout}"]
    command += ["--entrypoint=/bin/sh", settings.container, "-c", _START, "sh"]
    command += [image.python, str(runtime / START_SCRIPT)]
    command += [*(f"-C{key}={value}" for key, value in overrides.items()), *arguments]
    try:
        yield _Invocation(command, os.environ | variables)
    finally:
        process.capture([engine.program, "kill", name])


def _image(engine: Engine, name: str, settings: Settings, *, for_frontend: bool) -> Image:
    here = running_python().version
    must_fit_this_python = for_frontend and not settings.python
    pythons = [f"python{dotted(here)}", "python3"] if must_fit_this_python else ["python3"]
    image = examine_image(engine, name, settings, pythons)
    if image.python_version < (3, 9):
        raise BackendError(
            f"The Python in {name} is older than 3.9.", "Use a newer image, and name the old one in `python`."
        )
    if must_fit_this_python and image.python_version != here:
        raise BackendError(
            f"{name} has Python {dotted(image.python_version)}, so its wheel would not fit this Python {dotted(here)}.",
            "Use an image with this Python, or run `tfbackend build` and install the wheel elsewhere.",
        )
    return image


def _needs_our_bazel(settings: Settings, checkout: Path, image: Image) -> bool:
    if offline_bundle(settings):  # It brings its own.
        return False
    if settings.bazel:  # One that this machine lacks is taken to be in the image.
        return bool(find_program(settings.bazel, checkout))
    return not image.has_bazel


def _variables(checkout: Path, config_settings: ConfigSettings, today: str) -> dict[str, str]:
    """The variables for inside: the settings, and whatever they may depend on."""
    wanted = set(_PASSED)
    wanted |= {name.lower() for name in _PASSED if "PROXY" in name}
    # A path to the host's Python or compiler would mean nothing inside.
    wanted |= {name for names in VARIABLES.values() for name in names if not name.endswith("_PATH")}
    wanted |= variables_named(settings_table(read_pyproject(checkout)))
    variables = {name: value for name, value in os.environ.items() if name in wanted or name.startswith(PREFIX)}
    for key, value in config_settings.items():
        values = value if isinstance(value, (list, tuple)) else [value]
        variables[PREFIX + canonical(key).upper()] = "\n".join(map(str, values))
    variables["SOURCE_DATE_EPOCH"] = str(calendar.timegm(time.strptime(today, "%Y%m%d")))
    return variables


def _named_by_env(settings: Settings) -> dict[str, str]:
    """The exported variables that `env` names, less those that say where this machine's programs and home are."""
    passed = passthrough_variables(settings, os.environ, os.pathsep)
    return {name: os.environ[name] for name in passed.keys() & os.environ.keys() - {"PATH", "HOME", "USER"}}


def _emptied_settings(config_settings: ConfigSettings) -> dict[str, str]:
    """The settings that `-C name=` resets. An empty variable could not say that."""
    return {canonical(key): "" for key, value in config_settings.items() if value in ("", [""])}


def _mount(path: Path) -> str:
    if ":" in str(path):
        raise BackendError(f"{path} has a colon, so it cannot be mounted in a container.", "Move or rename it.")
    return f"--volume={path}:{path}"
