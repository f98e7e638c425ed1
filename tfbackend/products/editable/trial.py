"""Checks that an editable wheel can be imported, since a checkout may be too far from its prebuilt wheel."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfbackend import console, process
from tfbackend.diagnose.preflight import IMPORT
from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.host.python import running_python
from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.editable.packing import FINDER_PREFIX
from tfbackend.products.wheelfile import Wheel, open_wheel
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


def check_imports(editable: Path, prebuilt: str, overlay: Overlay, settings: Settings, state: State) -> None:
    """Import the packages of `editable` in a child process. `prebuilt` names the wheel that it was made from."""
    with open_wheel(editable) as wheel, tempfile.TemporaryDirectory(prefix="tfbackend-") as site:
        python = _python_with(_requirements(wheel), settings, state)
        wheel.archive.extractall(site, [member for member in wheel.members() if "/include/" not in member.filename])
        finder = next(Path(site).glob(f"{FINDER_PREFIX}*.py"))
        command = [str(python), "-c", _IMPORT, str(finder), *overlay.packages]
        result = process.capture(command, cwd=Path(site), env=_environment(), timeout=_TIMEOUT_SECONDS)
    if not result.ok:
        raise BackendError(
            f"`import {overlay.packages[0]}` would fail with this checkout over {prebuilt}, "
            f"from which {len(overlay.edited):,} of its Python files differ:\n{result.tail}",
            "If that is a mistake in a file of yours, fix it. Otherwise the wheel is from too different a commit: "
            'set prebuilt = "auto" or name a nearer one, or build without it. '
            f"(To install anyway: -C skip_checks={IMPORT})",
        )


def _requirements(wheel: Wheel) -> list[Requirement]:
    return [each for each in wheel.requirements() if each.marker is None or each.marker.evaluate({"extra": ""})]


def _python_with(requirements: Sequence[Requirement], settings: Settings, state: State) -> Path:
    """The installer's interpreter, if an earlier install left it the requirements, or else one of our own."""
    installed: dict[str, str] = process.ask_python(sys.executable, _LIST_PACKAGES, env=_environment()) or {}
    versions = {canonicalize_name(name): version for name, version in installed.items()}

    def is_met(requirement: Requirement) -> bool:
        version = versions.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    if all(map(is_met, requirements)):
        return Path(sys.executable)
    python, packages = running_python(), sorted(map(str, requirements))
    folder = state.pythons / f"{python.abi}-{short_hash(python.executable, *packages)}"
    if not folder.exists():
        console.announce("Installing the wheel's requirements in the state folder, once, to try the import.")
    state.create()
    try:
        return ensure_venv(folder, python.executable, settings, ["--no-compile", *packages])
    except BackendError as error:
        raise BackendError(error.problem, f"{error.cure} (To install untried: -C skip_checks={IMPORT})") from None


def _environment() -> dict[str, str]:
    return process.without_frontend(os.environ) | {"TF_CPP_MIN_LOG_LEVEL": "2"}
