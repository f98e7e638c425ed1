"""Gets an image ready for a build: finds Docker or Podman, examines the image, and installs tfbackend for it."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from tfbackend import about, console, process
from tfbackend.errors import BackendError
from tfbackend.files import atomically, short_hash, write_if_changed
from tfbackend.host.programs import AUDITWHEEL, PATCHELF, find_program
from tfbackend.host.python import running_python
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import pip, python_with_pip
from tfbackend.tree.recipe import Recipe
from tfbackend.versions import dotted

# Prints the first of the interpreters named that the image has, with what must be known about it.
_QUERY = """
for name in "$@"; do
  command -v "$name" >/dev/null || continue
  exec "$name" -c 'import json, platform, shutil, sys
has_bazel = bool(shutil.which("bazel") or shutil.which("bazelisk"))
print(json.dumps([sys.executable, sys.version_info[:2], platform.machine(), has_bazel]))'
done
"""
START_SCRIPT = "start.py"  # `python -m tfbackend` would put the checkout on sys.path.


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
