"""Writes an editable wheel (PEP 660): a wheel's files, with a finder in place of those that are live.

Type checkers run no finder. For them the checkout goes on sys.path, and some __init__.py files are left out or given
stubs: pyright joins the two halves of a package only if each has a folder with no __init__.py on the way to it.
"""

from __future__ import annotations

import ast
import contextlib
import posixpath
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tfbackend.products.editable.finder import FRESHNESS_PREFIX, Finder
from tfbackend.products.editable.freshness import Snapshot, exports_in
from tfbackend.products.editable.overlay import MOVED, SWITCH_MODULES, Overlay
from tfbackend.products.renaming import Renaming
from tfbackend.products.wheelfile import Wheel, writing_wheel

FINDER_PREFIX = "_tfbackend_editable_"
NOT_LIVE = "not-live.txt"
_COARSEST_FILE_TIMES = 2  # Seconds by which a file may seem older than it is.


class Origin(NamedTuple):
    """When and how an install was made. `Snapshot` and `Finder` describe the fields."""

    time: float
    commit: str | None
    branch: str | None
    changed_modules: list[str]  # By the branch. Some are new, and so not among the wheel's files.
    base: str | None
    built_edits: dict[str, str]
    is_prebuilt: bool
    config: dict[str, list[str]]
    not_kept: dict[str, str]


class Contents(NamedTuple):
    """An install's files. It holds every one that is not live, so that pruning a cache cannot break it."""

    renaming: Renaming
    overlay: Overlay
    left_out: set[str]  # Of the wheel's members.
    added: dict[str, bytes]
    has_new_api: bool
    finder_file: str
    freshness_file: str

    def copied(self) -> dict[str, zipfile.ZipInfo]:
        """The wheel's members that are installed as they are, by their installed names."""
        wheel = self.renaming.wheel
        members = (
            each for each in wheel.members() if each.filename not in self.left_out and each.filename != wheel.record
        )
        return {self.renaming.member(each.filename): each for each in members}


def contents_of(
    renaming: Renaming, overlay: Overlay, regenerated: Mapping[str, bytes | None], origin: Origin
) -> Contents:
    """`regenerated` files take the place of the wheel's, and None removes one."""
    name = renaming.path_name.partition("-")[0].lower().replace(".", "_")
    module = FINDER_PREFIX + name
    aliases = MOVED if "tensorflow" in overlay.packages else {}
    listing = [f"{name}\tchanged by the build" for name in overlay.changed_by_the_build]
    listing += [f"{name}\tgenerated" for name in overlay.generated]
    bare = _bare_packages(renaming.wheel, overlay)
    members = renaming.wheel.archive.namelist()
    finder = Finder(
        checkout=str(overlay.checkout),
        packages=overlay.packages,
        bare_packages=bare,
        hidden=[name for name in SWITCH_MODULES if f"{name.replace('.', '/')}.py" not in members],
        base=origin.base,
        built_edits=origin.built_edits,
        is_prebuilt=origin.is_prebuilt,
        config=origin.config,
        not_kept=origin.not_kept,
        name=name,
    )
    exports = {name: exports_in(str(overlay.checkout / name)) for name in (*overlay.live, *origin.changed_modules)}
    snapshot = Snapshot(
        origin.time - _COARSEST_FILE_TIMES, origin.commit, origin.branch, exports, [*origin.built_edits]
    )
    finder_file, freshness_file = f"{module}.py", f"{FRESHNESS_PREFIX}{name}.py"
    texts = {
        finder_file: f"{_source('finder.py')}\n\ninstall(Finder(**{vars(finder)!a}), Aliases({aliases!a}))\n",
        freshness_file: f"{_source('freshness.py')}\n\nSNAPSHOT = {snapshot!a}\n",
        f"{module}.pth": f"import {module}\n{_path_line(overlay.checkout)}",
        f"{renaming.dist_info}/{NOT_LIVE}": "".join(f"{line}\n" for line in listing),
    }
    texts |= {name: text for name, text in _package_stubs(overlay, members).items() if name not in members}
    renamed = renaming.changed()
    added = {name: content for name, content in regenerated.items() if content is not None}
    added |= {renaming.member(name): content for name, content in renamed.items()}
    added |= {name: text.encode() for name, text in texts.items()}
    left_out = {*overlay.live, *overlay.deleted, *regenerated, *renamed}
    left_out |= {f"{package.replace('.', '/')}/__init__.py" for package in bare}
    return Contents(renaming, overlay, left_out, added, bool(regenerated), finder_file, freshness_file)


def write_editable(contents: Contents, path: Path) -> None:
    # Uncompressed, since the installer unpacks it at once.
    with writing_wheel(path, contents.renaming.dist_info, compressed=False) as editable:
        for name, member in contents.copied().items():
            editable.copy(contents.renaming.wheel, member, name)
        for name, content in contents.added.items():
            editable.add(name, content)


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _path_line(checkout: Path) -> str:
    """The line of a .pth file that puts the checkout last on sys.path.

    A plain path has to be in the locale's encoding, so any other is added by code.
    """
    plain = f"{checkout}\n"
    is_plain = plain.isascii() and plain.count("\n") == 1
    return plain if is_plain else f"import sys; sys.path.append({str(checkout)!a})\n"


def _bare_packages(wheel: Wheel, overlay: Overlay) -> list[str]:
    """The packages such as `tensorflow.core`, whose __init__.py is only an empty one that the packing step added."""
    names = [name for name in overlay.generated if name.count("/") == 2 and name.endswith("/__init__.py")]
    folders = [posixpath.dirname(name) for name in names if not wheel.archive.getinfo(name).file_size]
    return [folder.replace("/", ".") for folder in folders if (overlay.checkout / folder).is_dir()]


def _package_stubs(overlay: Overlay, members: Iterable[str]) -> dict[str, str]:
    """A stub that names the checkout's modules, for each deeper package with an __init__.py and installed files."""
    live = set(overlay.live)
    folders = {posixpath.dirname(name) for name in members if name not in live}
    installed = {each.as_posix() for folder in folders for each in (Path(folder), *Path(folder).parents)}
    stubs = {}
    for name in live:
        folder, file = posixpath.split(name)
        is_deep_package = file == "__init__.py" and folder.count("/") > 1
        if is_deep_package and folder in installed and _defines_nothing(overlay.checkout / name):
            paths = (overlay.checkout / folder).glob("*.py")
            modules = sorted(path.stem for path in paths if _is_public_module(path.stem))
            imports = "".join(f"import {folder.replace('/', '.')}.{module} as {module}\n" for module in modules)
            stubs[f"{name}i"] = f"{imports}\n__all__ = {modules!r}\n"
    return stubs


def _is_public_module(name: str) -> bool:
    return name.isidentifier() and name != "__init__" and not name.endswith("_test")


def _defines_nothing(path: Path) -> bool:
    """Whether a stub in its place would hide no public name."""
    with contextlib.suppress(SyntaxError, ValueError):
        statements = [each for each in ast.parse(path.read_bytes()).body if not isinstance(each, ast.Expr)]
        return all(isinstance(each, ast.Assign) and ast.unparse(each).startswith("_") for each in statements)
    return False
