"""Checks that an editable wheel can be imported, since a checkout may be too far from its prebuilt wheel."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfbackend import console, process
from tfbackend.diagnose.preflight import IMPORT
from tfbackend.errors import BackendError
from tfbackend.files import short_hash, write_if_changed
from tfbackend.host.python import running_python
from tfbackend.products.editable.finder import QUIET
from tfbackend.products.editable.packing import FINDER_PREFIX, Contents
from tfbackend.products.editable.prebuilt import Unfit
from tfbackend.products.wheelfile import Wheel, parse_record
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import ensure_venv

_TIMEOUT_SECONDS = 600
_LIST_PACKAGES = """
import importlib.metadata
answer = {str(each.metadata["Name"]): each.version for each in importlib.metadata.distributions()}
"""
_IMPORT = f"""
import importlib, runpy, sys
sys.meta_path[:] = [each for each in sys.meta_path if not type(each).__module__.startswith("{FINDER_PREFIX}")]
finder = runpy.run_path(sys.argv[1])
for package in sys.argv[2:]:
    importlib.import_module(package)
"""


class Earlier(NamedTuple):
    """An install that is being refreshed, whose Python and files spare the trial most of its work."""

    python: str
    files: Mapping[str, Path]  # By their hashes, as RECORD has them.


def check_imports(contents: Contents, settings: Settings, state: State, earlier: Earlier | None) -> None:
    """Import the packages in a child process, from a temporary install."""
    wheel, overlay = contents.renaming.wheel, contents.overlay
    python = _python_with(wheel, earlier.python if earlier else sys.executable, settings, state)
    hashes = parse_record(wheel.text("RECORD"))
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        site = Path(scratch)
        for name, member in contents.copied().items():
            if "/include/" in name:
                continue
            same = earlier.files.get(hashes.get(member.filename, [""])[0]) if earlier else None
            if same and same.exists():
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                (site / name).symlink_to(same)
            else:
                wheel.archive.extract(member, site)
        for name, content in contents.added.items():
            write_if_changed(site / name, content)
        command = [str(python), "-c", _IMPORT, str(site / contents.finder_file), *overlay.packages]
        result = process.capture(command, cwd=site, env=_environment(), timeout=_TIMEOUT_SECONDS)
    if not result.ok:
        raise Unfit(
            f"`import {overlay.packages[0]}` would fail with this checkout over {wheel.path.name}, "
            f"from which {len(overlay.edited):,} of its Python files differ:\n{result.tail}",
            "If that is a mistake in a file of yours, fix it. Otherwise the wheel is from too different a commit: "
            'set prebuilt = "auto" or name a nearer one, or build without it. '
            f"(To install anyway: -C skip_checks={IMPORT})",
        )


def _requirements(wheel: Wheel) -> list[Requirement]:
    return [each for each in wheel.requirements() if each.marker is None or each.marker.evaluate({"extra": ""})]


def installed_versions(python: str) -> dict[str, str]:
    installed: dict[str, str] = process.ask_python(python, _LIST_PACKAGES, env=_environment()) or {}
    return {canonicalize_name(name): version for name, version in installed.items()}


def unmet_requirements(wheel: Wheel, python: str) -> list[Requirement]:
    versions = installed_versions(python)

    def is_met(requirement: Requirement) -> bool:
        version = versions.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    return [each for each in _requirements(wheel) if not is_met(each)]


def _python_with(wheel: Wheel, installers: str, settings: Settings, state: State) -> Path:
    """The installer's interpreter, if an earlier install left it the requirements, or else one of our own."""
    if not unmet_requirements(wheel, installers):
        return Path(installers)
    python, packages = running_python(), sorted(map(str, _requirements(wheel)))
    folder = state.pythons / f"{python.abi}-{short_hash(python.executable, *packages)}"
    if not folder.exists():
        console.announce("Installing the wheel's requirements in the state folder, once, to try the import.")
    state.create()
    try:
        return ensure_venv(folder, python.executable, settings, ["--no-compile", *packages])
    except BackendError as error:
        raise BackendError(error.problem, f"{error.cure} (To install untried: -C skip_checks={IMPORT})") from None


def _environment() -> dict[str, str]:
    return process.without_frontend(os.environ) | {"TF_CPP_MIN_LOG_LEVEL": "2", QUIET: "1"}
