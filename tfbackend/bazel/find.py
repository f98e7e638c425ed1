"""Finds the Bazel that a tree asks for among those already on this machine."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.bazel import conda
from tfbackend.errors import BackendError
from tfbackend.host.programs import find_program
from tfbackend.settings.model import Origin, Settings
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.tree.model import Tree
from tfbackend.tree.releases import tested_configuration

# Where nothing else names a version: the newest that reads WORKSPACE files unasked.
FALLBACK_VERSION = "7.7.1"
PROGRAM = "bazel.exe" if os.name == "nt" else "bazel"
INSTALL_IT_YOURSELF = "install that version yourself and name it in `bazel`."
OFFICIAL_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "arm64"}  # With their names in Bazel's releases.
_SECONDS_FOR_BAZELISK_TO_DOWNLOAD = 600


class Bazel(NamedTuple):
    program: Path
    version: str
    startup: tuple[str, ...]
    environment: dict[str, str]

    @property
    def command(self) -> list[str]:
        return [str(self.program), *self.startup]


def version_to_get(tree: Tree) -> str:
    """The version that the tree asks for or, if any will do, the one that its release was tested with."""
    if tree.bazel_version:
        return tree.bazel_version
    tested = tested_configuration(tree.release, "linux")
    return tested.bazel if tested else FALLBACK_VERSION


def is_exact(wanted: str | None) -> bool:
    return bool(re.fullmatch(r"\d+\.\d+\.\d+(rc\d+)?", wanted or ""))


def satisfies(version: str, wanted: str | None) -> bool:
    """Whether a Bazel's version is the one wanted. For `latest` or a fork only Bazelisk can judge, so any is."""
    if wanted and (series := re.fullmatch(r"(\d+\.)[x*]", wanted)):
        return version.startswith(series[1])
    return version == wanted or not is_exact(wanted)


def find_bazel(settings: Settings, tree: Tree, state: State, cache: Cache) -> Bazel | None:
    if settings.bazel:
        return _named(settings.bazel, settings.origins["bazel"], tree, cache)
    found = (examine(program, tree, cache) for program in _candidates(settings, tree, state))
    return next((bazel for bazel in found if bazel and satisfies(bazel.version, tree.bazel_version)), None)


def download_refusal(version: str, settings: Settings, architecture: str) -> BackendError | None:
    """Why this version cannot be downloaded, if that is known beforehand."""
    missing = f"This tree needs Bazel {version}, which is not installed"
    if settings.offline:
        return BackendError(
            f"{missing}, and `offline` is on.", f"Run `tfbackend prefetch` again, or {INSTALL_IT_YOURSELF}"
        )
    if settings.bazel_download == "never":
        return BackendError(
            f'{missing}, and `bazel_download` is "never".', f"Allow the download, or {INSTALL_IT_YOURSELF}"
        )
    if not is_exact(version):
        return BackendError(f"{missing}.", "Install Bazelisk, or put an exact version in .bazelversion.")
    if architecture not in OFFICIAL_ARCHITECTURES and not (architecture == "ppc64le" and tries_conda(settings)):
        conda_has_it = " conda-forge has some versions, if micromamba is on PATH." if architecture == "ppc64le" else ""
        return BackendError(
            f"{missing}, and Bazel has no release for {architecture}.",
            f"Build that version from its source, and name it in `bazel`.{conda_has_it}",
        )
    return None


def tries_conda(settings: Settings) -> bool:
    return settings.bazel_download == "conda-forge" or (settings.bazel_download == "auto" and bool(conda.client()))


def stored(folder: Path) -> Path | None:
    """The program in a folder that a download or a prefetch filled."""
    if (folder / PROGRAM).is_file():
        return folder / PROGRAM
    return conda.program_in(folder) if (folder / conda.COMPLETE).exists() else None


def examine(program: Path, tree: Tree, cache: Cache) -> Bazel | None:
    """What a program is and needs, if it is Bazel."""
    startup: tuple[str, ...] = ()
    environment = {"USE_BAZEL_VERSION": _version_for_bazelisk(tree)}
    if prefix := conda.prefix_of(program):
        program, startup = conda.program_in(prefix), conda.startup_options(prefix)
        environment["JAVA_HOME"] = str(prefix / "lib/jvm")

    def ask() -> str | None:
        timeout = _SECONDS_FOR_BAZELISK_TO_DOWNLOAD
        result = process.capture([program, "--version"], cwd=tree.root, env=os.environ | environment, timeout=timeout)
        version = re.search(r"^bazel (\d+\.\d+\.\d+(rc\d+)?)", result.stdout, re.MULTILINE)
        return version[1] if version else None

    version = cache.get_for_program(str(program), ("bazel", environment), ask)
    return Bazel(program, version, startup, environment) if version else None


def _version_for_bazelisk(tree: Tree) -> str:
    return tree.bazel_version or os.environ.get("USE_BAZEL_VERSION") or version_to_get(tree)


def _named(name: str, origin: Origin, tree: Tree, cache: Cache) -> Bazel:
    program = find_program(name, tree.root)
    if program and (bazel := examine(Path(program), tree, cache)):
        return bazel
    fault = "does not answer `--version` as Bazel does" if program else "is not a program"
    raise BackendError(
        f"`bazel` from {origin} is {name!r}, which {fault}.",
        "Give the path of Bazel or Bazelisk, or remove the setting to have one found or downloaded.",
    )


def _candidates(settings: Settings, tree: Tree, state: State) -> Iterator[Path]:
    version = version_to_get(tree)
    if bundle := offline_bundle(settings):
        yield from filter(None, map(stored, sorted(bundle.bazels.glob("*"))))
    yield from _on_path(f"bazel-{version}", "bazel")
    if downloaded := stored(state.bazels / version):
        yield downloaded
    yield from _on_path("bazelisk")  # Last, as it may have to download.


def _on_path(*names: str) -> list[Path]:
    programs = (shutil.which(name, path=folder) for name in names for folder in os.get_exec_path())
    return list(dict.fromkeys(Path(program).absolute() for program in programs if program))
