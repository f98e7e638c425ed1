"""Virtual environments of our own, which outlive a frontend's and always have pip."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfbackend import process
from tfbackend.files import remove, short_hash
from tfbackend.process import without_frontend
from tfbackend.settings.model import Settings
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.layout import State
from tfbackend.state.locks import lock

_COMPLETE = ".tfbackend-complete"


def ensure_venv(folder: Path, python: str, settings: Settings, packages: Sequence[str | Path] = ()) -> Path:
    """The interpreter of a virtual environment with these packages, made unless it is there already."""
    inner = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with lock(Path(f"{folder}.lock"), f"that is making {folder}"):
        if not ((folder / _COMPLETE).exists() and inner.exists()):
            remove(folder)
            process.require(
                [python, "-I", "-m", "venv", folder],
                f"{python} cannot make a virtual environment.",
                "Install its venv module (on Debian: python3-venv). For Python 2, install the build's packages "
                "in it and name it in `python`.",
                env=without_frontend(os.environ),
            )
            if packages:
                pip(inner, ["install", *packages], settings, f"pip could not install {', '.join(map(str, packages))}.")
            (folder / _COMPLETE).touch()
    return inner


def python_with_pip(python: str, settings: Settings, state: State) -> Path:
    state.create()
    return ensure_venv(state.pythons / f"pip-{short_hash(python)}", python, settings)


def with_uvs_sources(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment with the places that uv is told to look for packages, for a pip that is told none."""
    from_uv = {
        "PIP_INDEX_URL": environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL"),
        "PIP_FIND_LINKS": environ.get("UV_FIND_LINKS", "").replace(",", " "),
    }
    return {name: value for name, value in from_uv.items() if value} | dict(environ)


def pip(python: Path, arguments: Sequence[str | Path], settings: Settings, problem: str) -> str:
    """Run pip, within what `offline` allows, and return its output. `problem` is what to say if it fails."""
    command = [python, "-I", "-m", "pip", "--disable-pip-version-check", *arguments]
    cure = "Check the names, the network and pip's configuration."
    if settings.offline:
        command.append("--no-index")
        cure = "Run `tfbackend prefetch` again."
    if bundle := offline_bundle(settings):
        command += ["--find-links", bundle.packages]
    return process.require(command, problem, cure, env=with_uvs_sources(without_frontend(os.environ)))
