"""Which project a workspace is, how that is configured, and which tfbackend its pyproject.toml asks for."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

from tfbackend.about import VERSION
from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.settings.pyproject import read_pyproject
from tfbackend.tree.recipe import Recipe


class Project(NamedTuple):
    name: str
    rc_name: str  # The file that its .bazelrc imports, and that we write.
    init_hints: tuple[str, ...]  # Settings to suggest in a new pyproject.toml.
    # It has a configure script of TensorFlow's family. So it is C++, and its rules read that script's variables.
    has_configure: bool = False
    # Its configure script is the full one, with `opt`, system libraries and workarounds for Windows.
    has_full_configure: bool = False
    default_wheel_name: str | None = None
    offers_clang_for_gpus: bool = False
    actions_run_host_python: bool = False  # Even where its Python is hermetic.


_COMMON_SETTINGS = (
    "opt = true         # For this CPU only.",
    "cuda = true        # For this machine's GPUs.",
    "jobs = 4           # `tfbackend plan` shows the default.",
)

TENSORFLOW = Project(
    "TensorFlow",
    ".tf_configure.bazelrc",
    _COMMON_SETTINGS,
    has_configure=True,
    has_full_configure=True,
    default_wheel_name="tensorflow",
    offers_clang_for_gpus=True,
)
XLA = Project("XLA", "xla_configure.bazelrc", _COMMON_SETTINGS, has_configure=True, actions_run_host_python=True)
OTHER = Project("another Bazel project", ".tf_configure.bazelrc", ('target = "//python:wheel"',))


def identify(root: Path, bazelrc: str, recipe: Recipe | None) -> Project:
    if recipe:
        return TENSORFLOW
    if (root / "xla").is_dir() and XLA.rc_name in bazelrc:
        return XLA
    return OTHER


def differing_backend_version(root: Path) -> str | None:
    """The version of tfbackend that pip would use here, or a range such as `<0.2`, if it is known not to be ours."""
    with contextlib.suppress(BackendError, OSError, AttributeError, TypeError, ValueError):  # pip reports a bad table.
        system = read_pyproject(root).get("build-system", {})
        versions = [tfbackend_version_in(root / folder) for folder in system.get("backend-path", [])]
        versions += [_required_version(Requirement(text)) for text in system.get("requires", [])]
        version = next(filter(None, versions), VERSION)
        if system.get("build-backend") == "tfbackend" and version != VERSION:
            return version
    return None


def tfbackend_version_in(folder: Path) -> str | None:
    """The version of the tfbackend package in a folder, read without importing it."""
    found = re.search(r'^VERSION = "(.+)"', read_text(folder / "tfbackend/about.py"), re.MULTILINE)
    return found[1] if found else None


def _required_version(requirement: Requirement) -> str | None:
    if requirement.name.lower() != "tfbackend" or (requirement.marker and not requirement.marker.evaluate()):
        return None
    if not requirement.url:
        allows_ours = requirement.specifier.contains(VERSION, prereleases=True)
        return VERSION if allows_ours else str(requirement.specifier).removeprefix("==")
    url = urlsplit(requirement.url)
    if url.scheme == "file" and (folder := Path(url2pathname(url.path))).is_dir():
        return tfbackend_version_in(folder)
    # A wheel, an sdist or a git tag has the version in its name.
    named = re.search(r"(?:/tfbackend-|@v?)(\d+\.[\w.+]+?)(?:-[^/]+\.whl|\.tar\.gz)?$", unquote(url.path))
    return named[1] if named else None
