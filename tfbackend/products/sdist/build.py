"""Decides what goes into the sdist, and under which name."""

from __future__ import annotations

import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name

from tfbackend import console
from tfbackend.building.job import Job, source_date
from tfbackend.files import read_text
from tfbackend.products.metadata.compare import essentials
from tfbackend.products.metadata.predict import Unpredictable
from tfbackend.products.metadata.prepare import built_metadata, predicted
from tfbackend.products.sdist.archive import DEFAULT_TIME, package_info, write_sdist
from tfbackend.products.sdist.leaks import refuse_secrets
from tfbackend.settings.pyproject import read_pyproject
from tfbackend.state.layout import State
from tfbackend.tree import frozen
from tfbackend.tree.listing import tracked_files, untracked_files, walk_files
from tfbackend.tree.model import Tree


def make_sdist(job: Job, folder: Path) -> Path:
    files = _files(job.tree, job.state, folder.resolve())
    refuse_secrets(job.tree, files)
    name, version, metadata = _name_version_and_metadata(job)
    path = folder.resolve() / f"{canonicalize_name(name).replace('-', '_')}-{version}.tar.gz"
    generated = {
        "PKG-INFO": package_info(name, version, metadata),
        frozen.FILE: frozen.to_json(frozen.Identity(name, version, job.identity.variables)),
    }
    epoch = source_date()
    files.pop(path.name, None)  # An earlier one, where they are written to the root.
    write_sdist(path, job.tree.root, files, generated, DEFAULT_TIME if epoch is None else epoch)
    return path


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


def _files(tree: Tree, state: State, destination: Path) -> dict[str, bool]:
    """The files to pack, each with whether git says that it is executable."""
    root = tree.root
    skipped = {folder for folder in (state.root, destination) if root in folder.parents}
    tracked = tracked_files(tree)
    if (root / ".bazelrc.user").exists() and ".bazelrc.user" not in (tracked or ()):
        console.warn(
            "The sdist leaves out .bazelrc.user, so a wheel built from it lacks those options. See `bazel_flags`."
        )
    if tracked is None:
        return dict.fromkeys(walk_files(root, root, skipped), False)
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
