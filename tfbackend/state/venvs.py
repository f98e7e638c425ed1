"""Creates cached virtual environments, which outlive a frontend's, and runs pip in them."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfbackend import process
from tfbackend.errors import BackendError
from tfbackend.files import remove, short_hash
from tfbackend.process import without_frontend
from tfbackend.settings.model import Settings
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.layout import State
from tfbackend.state.locks import lock

INDEX_CURE = "Check the network, and the index's address and login in pip's configuration, or try again later."
_COMPLETE = ".tfbackend-complete"


def finished_venv(folder: Path) -> Path | None:
    """The interpreter of a virtual environment that `ensure_venv` has made."""
    return _interpreter_of(folder) if (folder / _COMPLETE).exists() and _interpreter_of(folder).exists() else None


def _interpreter_of(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def ensure_venv(folder: Path, python: str, settings: Settings, packages: Sequence[str | Path] = ()) -> Path:
    """The interpreter of a virtual environment with these packages, made unless it is there already."""
    interpreter = _interpreter_of(folder)
    with lock(Path(f"{folder}.lock"), f"that is making {folder}"):
        if not finished_venv(folder):
            remove(folder)
            process.require(
                [python, "-I", "-m", "venv", folder],
                f"{python} cannot make a virtual environment.",
                "Install its venv module (on Debian: python3-venv). For Python 2, install the build's packages "
                "in it and name it in `python`.",
                env=without_frontend(os.environ),
            )
            if packages:
                problem = f"pip could not install {', '.join(map(str, packages))}."
                pip(interpreter, ["install", *packages], settings, problem)
            (folder / _COMPLETE).touch()
    return interpreter


def python_with_pip(python: str, settings: Settings, state: State) -> Path:
    state.create()
    return ensure_venv(state.pythons / f"pip-{short_hash(python)}", python, settings)


def with_uvs_sources(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment with uv's index and find-links as fallbacks for pip's."""
    from_uv = {
        "PIP_INDEX_URL": environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL"),
        "PIP_FIND_LINKS": environ.get("UV_FIND_LINKS", "").replace(",", " "),
    }
    return {name: value for name, value in from_uv.items() if value} | dict(environ)


def pip(
    python: Path, arguments: Sequence[str | Path], settings: Settings, problem: str, *, missing_ok: bool = False
) -> str:
    """Run pip, within what `offline` allows, and return its debug log. `problem` is what to say if it fails.

    Unlike its output, the log names an index that failed, and holds nothing that a `sitecustomize` printed.
    """
    command = [python, "-I", "-m", "pip", "--disable-pip-version-check", *arguments]
    cure = "Check the names, the network and pip's configuration."
    if settings.offline:
        command.append("--no-index")
        cure = "Run `tfbackend prefetch` again."
    if bundle := offline_bundle(settings):
        command += ["--find-links", bundle.packages]
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        path = Path(scratch, "pip.log")
        result = process.capture([*command, f"--log={path}"], env=with_uvs_sources(without_frontend(os.environ)))
        log = path.read_text("utf-8", "replace") if path.exists() else ""
    if result.ok or (missing_ok and "No matching distribution" in log):
        return log
    # pip crashes at its login prompt. --no-input would prevent that, but it also turns off the keyring.
    if prompt := re.search(r"User for (\S+): ", result.stdout):
        raise BackendError(f"{problem} The index at {prompt[1]} asks for a login (HTTP 401).", INDEX_CURE)
    raise BackendError(f"{problem}\n{result.tail}{index_errors(log)}", cure)


def index_errors(log: str) -> str:
    """An indented line for each index page that pip failed to fetch. A 404 only means that a package is absent."""
    return "".join(f"\n    {line}" for line in re.findall(r"(Could not fetch URL \S+ (?!404).*) - skipping", log))
