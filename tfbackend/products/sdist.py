"""Makes the source distribution, whose bytes depend only on the files in it."""

from __future__ import annotations

import gzip
import io
import os
import posixpath
import re
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from tfbackend import console, rc_syntax
from tfbackend.building.job import Job, source_date
from tfbackend.errors import BackendError, raise_all
from tfbackend.files import atomically, read_text, stays_inside
from tfbackend.products.metadata import Unpredictable, built_metadata, predicted
from tfbackend.products.wheelfile import core_metadata
from tfbackend.secrets import holds_secret, without_secrets
from tfbackend.settings.pyproject import read_pyproject
from tfbackend.settings.sources import keys_with_secrets
from tfbackend.state.layout import State
from tfbackend.tree.git import tracked_files, untracked_files, walk_files
from tfbackend.tree.identity import SDIST_FILE, Identity, to_json
from tfbackend.tree.model import Tree, secret_flags_in

# Without SOURCE_DATE_EPOCH: early 2020, which is safely after the 1980 where zip files begin.
_DEFAULT_TIME = 1580601600
# These can differ between wheels, by Python, platform, settings or the version of setuptools that packs them.
_DYNAMIC = (
    *("Requires-Dist", "Requires-Python", "Provides-Extra", "Summary", "Description", "Description-Content-Type"),
    *("Home-page", "Download-URL", "Project-URL", "Author", "Author-email", "Maintainer", "Maintainer-email"),
    *("License", "Keywords", "Classifier", "Platform"),
)
_COMPRESSION_LEVEL = 4  # The default, 9, takes several times as long for a few percent.


def make_sdist(job: Job, folder: Path) -> Path:
    files = _files(job.tree, job.state, folder.resolve())
    _refuse_secrets(job.tree, files)
    name, version, metadata = _name_version_and_metadata(job)
    path = folder.resolve() / f"{canonicalize_name(name).replace('-', '_')}-{version}.tar.gz"
    generated = {
        "PKG-INFO": _package_info(name, version, metadata),
        SDIST_FILE: to_json(Identity(name, version, job.identity.variables)),
    }
    epoch = source_date()
    files.pop(path.name, None)  # An earlier one, where they are written to the root.
    _write_sdist(path, job.tree.root, files, generated, _DEFAULT_TIME if epoch is None else epoch)
    return path


def _name_version_and_metadata(job: Job) -> tuple[str, str, str]:
    name, version = job.identity.name, job.identity.version
    if name and version:
        try:
            return name, version, predicted(job, as_planned=False)["METADATA"].decode()
        except Unpredictable:
            return name, version, ""
    console.announce("Only a build can tell the name and version for the sdist.")
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        metadata = read_text(Path(scratch, built_metadata(job, Path(scratch)), "METADATA"))
    said = core_metadata(metadata)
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
        return dict.fromkeys(walk_files(root, root, skipped, strict=True), False)
    files = dict.fromkeys(_written_by_init(root, skipped), False) | tracked

    def may_be_needed(name: str) -> bool:
        return not name.startswith(("bazel-", ".tf_configure", "dist/")) and skipped.isdisjoint((root / name).parents)

    if untracked := [name for name in untracked_files(root) if name not in files and may_be_needed(name)]:
        console.warn(
            f"The sdist leaves out untracked files: {console.short_list(untracked)}. `git add` any that are needed."
        )
    return files


def _written_by_init(root: Path, skipped: set[Path]) -> list[str]:
    """The files of `tfbackend init`, which are needed whether or not they have been committed."""
    names = ["pyproject.toml"]
    for folder in read_pyproject(root).get("build-system", {}).get("backend-path", []):
        if (root / folder / "tfbackend").is_dir():
            names += walk_files(root, root / folder / "tfbackend", skipped, strict=True)
            if (root / folder / "pyproject.toml").is_file():
                names.append(Path(folder, "pyproject.toml").as_posix())
    return names


def _refuse_secrets(tree: Tree, packed: Iterable[str]) -> None:
    """Raise an error for each credential in pyproject.toml or in an rc file that is among `packed`."""
    imported = {rc_syntax.imported(line, tree.root) for line in tree.rc}
    in_table = "Move that setting to a variable, such as TFBUILD_REMOTE_HEADERS."
    in_rc = "Move that line to ~/.bazelrc, or stop git from tracking the file."
    leaks = _leaks(tree.root, "pyproject.toml", keys_with_secrets(tree.root), in_table)
    for name in packed:
        if "bazelrc" in name or (tree.root / name) in imported:
            flags = [flag for line in rc_syntax.parse(read_text(tree.root / name)) for flag in secret_flags_in(line)]
            leaks += _leaks(tree.root, name, [without_secrets(flag) for flag in flags], in_rc)
    raise_all(leaks)


def _leaks(root: Path, name: str, places: list[str], cure: str) -> list[BackendError]:
    """An error for each known place of a secret in a file, or else for any in a comment or another tool's table."""
    if not places:
        lines = enumerate(read_text(root / name).splitlines(), start=1)
        places = [f"line {number}, {without_secrets(line).strip():.80}" for number, line in lines if holds_secret(line)]
        cure = "Take it out of the file."
    problem = f"{name} holds a credential, and the sdist would publish it"
    return [BackendError(f"{problem}: {place}.", cure) for place in places]


def _package_info(name: str, version: str, metadata: str) -> str:
    """The text of PKG-INFO. All but name and version is shown as it is here, and marked as dynamic (PEP 643)."""
    shown = re.findall(
        r"^(?:Summary|Requires-Python|Requires-Dist|Provides-Extra): .*", metadata.partition("\n\n")[0], re.MULTILINE
    )
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}", *shown]
    return "\n".join([*lines, *(f"Dynamic: {field}" for field in _DYNAMIC)]) + "\n"


def _write_sdist(path: Path, root: Path, files: Mapping[str, bool], generated: Mapping[str, str], mtime: int) -> None:
    """Pack `files` and the `generated` texts. Each file comes with whether it must be executable."""
    top = path.name.removesuffix(".tar.gz")

    def member(name: str) -> tarfile.TarInfo:
        info = tarfile.TarInfo(f"{top}/{name}")
        info.mtime = mtime
        return info

    with (
        atomically(path) as scratch,
        scratch.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=_COMPRESSION_LEVEL, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive,
    ):
        for name, text in generated.items():
            info = member(name)
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
        absent = []
        for name in sorted(files.keys() - generated.keys()):
            try:
                _add_file(archive, member(name), root, name, executable=files[name])
            except (FileNotFoundError, NotADirectoryError):
                absent.append(name)
    if absent:
        console.warn(
            f"The sdist lacks tracked files that are deleted or not checked out: {console.short_list(absent)}."
        )


def _add_file(archive: tarfile.TarFile, info: tarfile.TarInfo, root: Path, name: str, *, executable: bool) -> None:
    """Add a file or a link. Installers refuse a link that leads out of the archive, so its content goes in instead."""
    path = root / name
    is_link = stat.S_ISLNK(path.lstat().st_mode)
    if is_link and (target := _inward_link(root, name)):
        info.type, info.linkname = tarfile.SYMTYPE, target
        archive.addfile(info)
    elif os.path.isfile(path):
        with path.open("rb") as content:
            status = os.fstat(content.fileno())
            info.size = status.st_size
            if executable or (os.name != "nt" and status.st_mode & stat.S_IXUSR):
                info.mode = 0o755
            try:
                archive.addfile(info, content)
            except OSError as error:
                if error.errno:  # tarfile gives none for a file that has shrunk.
                    raise
                raise BackendError(f"{path} changed while it was being read.", "Build again.") from None
    elif is_link:
        console.warn(f"The sdist leaves out {name}, a link to a place outside the checkout.")


def _inward_link(root: Path, name: str) -> str | None:
    """A link's target as a relative path, if it lies in the checkout."""
    target = Path(os.path.relpath(os.path.realpath(root / name), root)).as_posix()
    return posixpath.relpath(target, posixpath.dirname(name) or ".") if stays_inside(target) else None
