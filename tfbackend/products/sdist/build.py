"""Decides what goes into the sdist, and under which name."""

from __future__ import annotations

import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name

from tfbackend import console
from tfbackend.building.job import Job, source_date
from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.products.metadata.compare import essentials
from tfbackend.products.metadata.predict import Unpredictable
from tfbackend.products.metadata.prepare import built_metadata, predicted
from tfbackend.products.sdist.archive import DEFAULT_TIME, package_info, write_sdist
from tfbackend.settings.pyproject import read_pyproject, settings_table
from tfbackend.settings.secrets import table_holds_secret
from tfbackend.state.layout import State
from tfbackend.tree import frozen
from tfbackend.tree.listing import tracked_files, untracked_files, walk_files
from tfbackend.tree.model import Tree


def make_sdist(job: Job, folder: Path) -> Path:
    _refuse_stored_credentials(job.checkout)
    name, version, metadata = _name_version_and_metadata(job)
    path = folder.resolve() / f"{canonicalize_name(name).replace('-', '_')}-{version}.tar.gz"
    generated = {
        "PKG-INFO": package_info(name, version, metadata),
        frozen.FILE: frozen.to_json(frozen.Identity(name, version, job.identity.variables)),
    }
    epoch = source_date()
    write_sdist(
        path, job.tree.root, _files(job.tree, job.state, path), generated, DEFAULT_TIME if epoch is None else epoch
    )
    return path


def _refuse_stored_credentials(checkout: Path) -> None:
    if table_holds_secret(settings_table(read_pyproject(checkout))):
        raise BackendError(
            "[tool.tfbuild] holds a credential, and the sdist would publish it.",
            "Move that setting to a variable, such as TFBUILD_REMOTE_HEADERS.",
        )


def _name_version_and_metadata(job: Job) -> tuple[str, str, str]:
    name, version = job.identity.name, job.identity.version
    if name and version:
        try:
            return name, version, predicted(job)["METADATA"].decode()
        except Unpredictable:
            return name, version, ""
    console.announce("Only a build can tell the name and version for the sdist.")
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        metadata = read_text(Path(scratch, built_metadata(job, Path(scratch)), "METADATA"))
    said = essentials(metadata)
    return str(said["Name"]), str(said["Version"]), metadata


def _files(tree: Tree, state: State, sdist: Path) -> dict[str, bool]:
    """The files to pack, each with whether git says that it is executable."""
    root = tree.root
    skipped = {folder for folder in (state.root, sdist.parent) if root in folder.parents}
    if (root / ".bazelrc.user").exists():
        console.warn(
            "The sdist leaves out .bazelrc.user, so a wheel built from it lacks those options. See `bazel_flags`."
        )
    tracked = tracked_files(tree)
    if tracked is None:
        return {name: False for name in walk_files(root, root, skipped) if name != sdist.name}
    files = dict.fromkeys(_written_by_init(root, skipped), False) | tracked

    def may_be_needed(name: str) -> bool:
        return not name.startswith(("bazel-", ".tf_configure", "dist/")) and skipped.isdisjoint((root / name).parents)

    if untracked := [name for name in untracked_files(root) if name not in files and may_be_needed(name)]:
        console.warn(f"The sdist leaves out untracked files: {console.some(untracked)}. `git add` any that are needed.")
    return files


def _written_by_init(root: Path, skipped: set[Path]) -> list[str]:
    """The files of `tfbackend init`, which are needed whether or not they have been committed."""
    names = ["pyproject.toml"]
    for folder in read_pyproject(root).get("build-system", {}).get("backend-path", []):
        vendored = root / folder / "tfbackend"
        if vendored.is_dir():
            names += walk_files(root, vendored, skipped)
    return names
