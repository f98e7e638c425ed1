"""A copy of this program and its requirements for an image's Python, which a container mounts."""

from __future__ import annotations

from pathlib import Path

from tfbackend import about
from tfbackend.building.container_engine import Image
from tfbackend.building.requirements import AUDITWHEEL, PATCHELF
from tfbackend.files import atomically, short_hash, write_if_changed
from tfbackend.host.python import running_python
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import pip, python_with_pip
from tfbackend.tree.recipe import Recipe
from tfbackend.versions import dotted

START_SCRIPT = "start.py"  # `python -m tfbackend` would put the checkout on sys.path.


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
