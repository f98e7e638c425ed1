"""Writes an editable wheel (PEP 660): a wheel's files, with a finder in place of those that are live."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tfbackend.products.editable.editors import bare_packages, package_stubs, path_line
from tfbackend.products.editable.finder import Finder
from tfbackend.products.editable.overlay import MOVED, SWITCH_MODULES, Overlay
from tfbackend.products.wheelfile import Renaming, writing_wheel

FINDER_PREFIX = "_tfbackend_editable_"
NOT_LIVE = "not-live.txt"


def write_editable(
    renaming: Renaming,
    overlay: Overlay,
    path: Path,
    *,
    regenerated: Mapping[str, bytes | None],
    base: str | None,
    built_edits: dict[str, str],
) -> None:
    """Write the editable wheel. It holds every file that is not live, so that pruning a cache cannot break it.

    `regenerated` files take the place of the wheel's, and None removes one. `Finder` describes the last two.
    """
    module = FINDER_PREFIX + renaming.path_name.partition("-")[0].lower().replace(".", "_")
    aliases = MOVED if "tensorflow" in overlay.packages else {}
    source = Path(__file__).with_name("finder.py").read_text("utf-8")
    listing = [f"{name}\tchanged by the build" for name in overlay.changed_by_the_build]
    listing += [f"{name}\tgenerated" for name in overlay.generated]
    bare = bare_packages(renaming.wheel, overlay)
    left_out = {*overlay.live, *overlay.deleted, *regenerated}
    left_out |= {f"{package.replace('.', '/')}/__init__.py" for package in bare}
    members = renaming.wheel.archive.namelist()
    hidden = [name for name in SWITCH_MODULES if f"{name.replace('.', '/')}.py" not in members]
    finder = Finder(
        checkout=str(overlay.checkout),
        packages=overlay.packages,
        bare_packages=bare,
        hidden=hidden,
        base=base,
        built_edits=built_edits,
    )
    added = {
        f"{module}.py": f"{source}\n\ninstall(Finder(**{vars(finder)!a}), Aliases({aliases!a}))\n",
        f"{module}.pth": f"import {module}\n{path_line(overlay.checkout)}",
        f"{renaming.dist_info}/{NOT_LIVE}": "".join(f"{line}\n" for line in listing),
    }
    added |= {name: text for name, text in package_stubs(overlay, members).items() if name not in members}
    # Uncompressed, since the installer unpacks it at once.
    with writing_wheel(path, renaming.dist_info, compressed=False) as editable:
        editable.copy_all(renaming, left_out)
        for name, content in regenerated.items():
            if content is not None:
                editable.add(name, content)
        for name, text in added.items():
            editable.add(name, text.encode())
