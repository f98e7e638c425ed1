"""Checks that an editable wheel can be imported, since a checkout may be too far from its prebuilt wheel."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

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
from tfbackend.products.wheelfile import Wheel
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import ensure_venv

_TIMEOUT_SECONDS = 600
_LIST_PACKAGES = """
import importlib.metadata
answer = {str(each.metadata["Name"]): each.version for each in importlib.metadata.distributions()}
"""
_IMPORT = """
import importlib, sys
for package in sys.argv[1:]:
    importlib.import_module(package)
"""
_IMPORT_FROM = f"""
import runpy, sys
sys.meta_path[:] = [each for each in sys.meta_path if not type(each).__module__.startswith("{FINDER_PREFIX}")]
finder = runpy.run_path(sys.argv.pop(1))
{_IMPORT}"""


def check_imports(contents: Contents, settings: Settings, state: State) -> None:
    """Import the packages in a child process, from a temporary install."""
    wheel = contents.renaming.wheel
    python = _python_with(wheel, settings, state)
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as site:
        wheel.archive.extractall(
            site, [each for each in contents.copied().values() if "/include/" not in each.filename]
        )
        for name, content in contents.added.items():
            write_if_changed(Path(site, name), content)
        _check([str(python), "-c", _IMPORT_FROM, str(Path(site, contents.finder_file))], contents)


def check_installed(python: str, contents: Contents) -> None:
    _check([python, "-c", _IMPORT], contents)


def _check(command: list[str], contents: Contents) -> None:
    overlay = contents.overlay
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as elsewhere:
        result = process.capture(
            [*command, *overlay.packages], cwd=Path(elsewhere), env=_environment(), timeout=_TIMEOUT_SECONDS
        )
    if not result.ok:
        raise Unfit(
            f"`import {overlay.packages[0]}` fails with this checkout over {contents.renaming.wheel.path.name}, "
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


def _python_with(wheel: Wheel, settings: Settings, state: State) -> Path:
    """The installer's interpreter, if an earlier install left it the requirements, or else one of our own."""
    if not unmet_requirements(wheel, sys.executable):
        return Path(sys.executable)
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
