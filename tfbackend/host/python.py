"""The interpreter that a wheel is for."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from tfbackend import process
from tfbackend.errors import BackendError
from tfbackend.host.model import Python, PythonWithBuildPackages
from tfbackend.host.programs import find_program, real_path
from tfbackend.versions import dotted

# Runs on interpreters as old as 2.7.
_QUERY = """
import json, sys, sysconfig
try:
    has = dict((name, __import__(name).__version__) for name in sys.argv[1:])
except (ImportError, AttributeError):
    has = None
flags = getattr(sys, "abiflags", "mu" if sys.maxunicode > 65535 and sys.version_info[0] == 2 else "")
base = getattr(sys, "_base_executable", sys.executable)
site = sysconfig.get_path("purelib")
print(json.dumps(dict(release=sys.version_info[:2], flags=flags, base=base, own=sys.executable, site=site, has=has)))
"""


class _Reply(NamedTuple):
    release: list[int]
    flags: str
    base: str  # The interpreter outside any virtual environment.
    own: str
    site: str
    has: dict[str, str] | None  # The version of each package, if it has them all.


def running_python() -> Python:
    flags = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    version = sys.version_info[:2]
    return Python(_outside_venv(getattr(sys, "_base_executable", sys.executable), version), version, flags)


def named_python(name: str, root: Path, packages: Sequence[str]) -> Python:
    """The interpreter that `python` names. `packages` are what the build would import from it."""
    wanted = list(map(Requirement, packages))
    modules = [each.name for each in wanted]
    program = find_program(name, root) or find_program(f"python{name}", root)
    result = process.capture([program or name, "-E", "-c", _QUERY, *modules], cwd=Path(root.anchor), timeout=60)
    try:
        reply = _Reply(**json.loads(result.stdout.splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        raise BackendError(
            f"`python` is {name!r}, which does not run as a Python interpreter.\n{result.tail}",
            "Give the name or the path of one, or unset PYTHON_BIN_PATH if the value came from there.",
        ) from None
    version = tuple(reply.release)
    python = Python(_outside_venv(reply.base, version), version, reply.flags)
    if not reply.has or not all(each.specifier.contains(reply.has[each.name], prereleases=True) for each in wanted):
        return python
    own, site = Path(reply.own).as_posix(), Path(reply.site).as_posix()
    return python._replace(with_build_packages=PythonWithBuildPackages(own, site, reply.has.get("numpy", "")))


def _outside_venv(executable: str, version: tuple[int, ...]) -> str:
    """The canonical path of an interpreter, outside any virtual environment."""
    real = Path(real_path(executable))
    config = real.parent.parent / "pyvenv.cfg"
    if config.is_file():  # Before 3.11 a virtual environment made with copies names its own interpreter as the base.
        pairs = (line.partition("=") for line in config.read_text(encoding="utf-8").splitlines())
        home = next((value.strip() for key, _, value in pairs if key.strip() == "home"), "")
        real = Path(home, real.name)
    # An installation may hold `python`, `python3` and `python3.X` as copies rather than links.
    versioned = real.with_name(f"python{dotted(version)}")
    if real.name in ("python", "python3") and os.path.exists(versioned):
        real = versioned
    return real_path(str(real))
