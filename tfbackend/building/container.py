"""Runs this same program inside an image, so that the plan is made from the image's Python and compiler."""

from __future__ import annotations

import calendar
import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import about, console, process
from tfbackend.building.job import Job, portable_bazel
from tfbackend.building.time_limit import stopping_at_limit
from tfbackend.errors import BackendError, OutOfTime
from tfbackend.files import atomically, short_hash, write_if_changed
from tfbackend.host import hardware
from tfbackend.host.programs import AUDITWHEEL, PATCHELF, find_program
from tfbackend.host.python import running_python
from tfbackend.plan.passthrough import passthrough_variables
from tfbackend.settings.conditions import variables_named
from tfbackend.settings.configure import VARIABLES
from tfbackend.settings.model import Settings
from tfbackend.settings.pyproject import read_pyproject, settings_table
from tfbackend.settings.sources import PREFIX, ConfigSettings, canonical
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.layout import State
from tfbackend.state.locks import machine_lock
from tfbackend.state.records import RecordFields, read_records
from tfbackend.state.venvs import pip, python_with_pip
from tfbackend.systems import this_machine
from tfbackend.tree.recipe import Recipe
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
# Prints the first of the interpreters named that the image has, with what must be known about it.
_QUERY = """
for name in "$@"; do
  command -v "$name" >/dev/null || continue
  exec "$name" -c 'import json, platform, shutil, sys
has_bazel = bool(shutil.which("bazel") or shutil.which("bazelisk"))
print(json.dumps([sys.executable, sys.version_info[:2], platform.machine(), has_bazel]))'
done
"""
OUTER_PROCESS = "_TFBACKEND_OUTER_PROCESS"  # Tells a build inside which process a user should stop.
START_SCRIPT = "start.py"  # `python -m tfbackend` would put the checkout on sys.path.


class _Invocation(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def build_in_container(job: Job, arguments: Sequence[str], folders: Sequence[Path]) -> RecordFields:
    """Run a command of ours that builds, relay its output and return its record. It writes to `folders`."""

    def describe() -> str:
        running = (record for record in read_records(job.state, skip_newer=True) if record["state"] == "running")
        return f"in {job.settings.container}: {next(running, RecordFields()).get('progress', 'starting')}"

    with contextlib.ExitStack() as stack:
        with stopping_at_limit(
            job.settings.time_limit, job.started
        ):  # Once it has started, the build inside sees to it.
            stack.enter_context(machine_lock(job.state))
            invocation = stack.enter_context(_invocation(job, arguments, folders))
        stack.enter_context(console.live_status(describe, only_on_terminal=True))
        code = process.stream(invocation.command, console.relay, env=invocation.environment)
        if job.settings.time_limit and code == OutOfTime.exit_status:
            raise OutOfTime(console.duration(job.settings.time_limit))
        if code:
            raise BackendError(f"The build in {job.settings.container} failed with exit code {code}, as said above.")
        here = str(job.tree.root)
        return next(record for record in read_records(job.state, skip_newer=True) if record["checkout"] == here)


def run_in_container(job: Job, arguments: Sequence[str], folders: Sequence[Path] = ()) -> int:
    """Run a command of ours on this process's own streams, and return its exit status."""
    job.state.create()
    with _invocation(job, arguments, folders) as invocation:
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
    variables[OUTER_PROCESS] = f"{os.getpid()}@{this_machine()}"
    overrides = _emptied_settings(job.config_settings) | {"container": "", "state_dir": str(home)}

    if settings.time_limit:
        overrides["time_limit"] = f"{max(1, round(job.started + settings.time_limit - time.monotonic()))}s"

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
    if settings.cuda and hardware.nvidia_gpus().capabilities:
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


class Engine(NamedTuple):
    program: str
    is_podman: bool
    rootless: bool

    def as_host_user(self) -> list[str]:
        if self.rootless:  # There the container's root is the host's user already, unless Podman is told better.
            return ["--userns=keep-id"] if self.is_podman else ["--user=0:0"]
        if sys.platform == "win32":
            return []
        return [f"--user={os.getuid()}:{os.getgid()}"]

    def with_gpus(self) -> list[str]:
        return ["--device=nvidia.com/gpu=all"] if self.is_podman else ["--gpus=all"]


class Image(NamedTuple):
    python: str
    python_version: tuple[int, int]
    architecture: str
    has_bazel: bool


def find_engine(settings: Settings, root: Path) -> Engine:
    names = [settings.container_engine] if settings.container_engine else ["docker", "podman"]
    failures = []
    for name in names:
        program = find_program(name, root)
        if program is None:
            continue
        info = process.capture([program, "info", "--format", "{{json .}}"], timeout=60)
        # Docker's client reports a missing daemon inside a reply that otherwise looks fine.
        if info.ok and '"ServerErrors":["' not in info.stdout:
            facts = info.stdout.replace(" ", "")
            rootless = "name=rootless" in facts or '"rootless":true' in facts
            return Engine(program, is_podman="buildahVersion" in facts, rootless=rootless)
        failures.append(f"{program} does not work: {info.stderr.strip()[-300:] or 'its daemon cannot be reached'}")
    raise BackendError(
        "\n    ".join([f"`container` is set, but no working {' or '.join(names)} was found.", *failures]),
        "Install and start Docker or Podman, or name it in `container_engine`.",
    )


def examine_image(engine: Engine, name: str, settings: Settings, pythons: list[str]) -> Image:
    if not process.capture([engine.program, "image", "inspect", name]).ok:
        missing = f"The image {name} is not on this machine"
        cure = "Check its name, or pull or load it yourself."
        if settings.offline:
            raise BackendError(f"{missing}, and `offline` is on.", cure)
        console.announce(f"Pulling {name}")
        process.require([engine.program, "pull", name], f"{missing}, and could not be pulled.", cure)
    query = process.capture([engine.program, "run", "--rm", "--entrypoint=/bin/sh", name, "-c", _QUERY, "sh", *pythons])
    try:
        python, (major, minor), architecture, has_bazel = json.loads(query.stdout)
    except ValueError:
        raise BackendError(
            f"The image {name} does not start, or has no {' or '.join(pythons)}.\n{query.tail}".strip(),
            "Use an image with Python 3.9 or newer and a C++ compiler.",
        ) from None
    return Image(python, (major, minor), architecture, has_bazel)


def install_runtime(image: Image, settings: Settings, state: State, recipe: Recipe | None) -> Path:
    """Make the folder that goes on PYTHONPATH inside, and return it."""
    packages = _packages(settings, recipe)
    folder = state.containers / f"runtime-{short_hash(image.python_version, image.architecture, packages)}"
    if not folder.is_dir():
        installer = python_with_pip(running_python().executable, settings, state)
        with atomically(folder) as scratch:
            arguments = ["install", f"--target={scratch}", f"--python-version={dotted(image.python_version)}"]
            arguments += [f"--platform={tag}_{image.architecture}" for tag in ("manylinux2014", "manylinux_2_28")]
            arguments += ["--only-binary=:all:", *packages]
            pip(installer, arguments, settings, "pip could not equip the container.")
    for name, path in about.package_files().items():
        write_if_changed(folder / name, path.read_bytes())
    write_if_changed(folder / START_SCRIPT, "import tfbackend.__main__\n")
    return folder


def _packages(settings: Settings, recipe: Recipe | None) -> list[str]:
    # Without their markers, which pip would judge by this Python and not by the image's.
    packages = [requirement.partition(";")[0] for requirement in about.REQUIREMENTS]
    if settings.repair or (recipe and recipe.runs_patchelf):
        packages.append(PATCHELF)
    if settings.repair:
        packages.append(AUDITWHEEL)
    return packages
