"""Finds a checkout's editable install, and asks its finder what it was made from."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfbackend import process
from tfbackend.files import digest_of
from tfbackend.host.programs import find_program
from tfbackend.products.editable.packing import FINDER_PREFIX
from tfbackend.settings.model import Settings
from tfbackend.tree.git import ancestor, branch_start, files_unlike, walk_files
from tfbackend.tree.model import Tree

# The finder of 0.1.0 has no `base`, and that of 0.2.0 nothing after it.
_LIST_INSTALLS = f"""
import sys
answer = [
    dict(
        checkout=each.checkout,
        finder=sys.modules[each.__module__].__file__,
        base=getattr(each, "base", None),
        built_edits=getattr(each, "built_edits", dict()),
        is_prebuilt=getattr(each, "is_prebuilt", None),
        config=getattr(each, "config", dict()),
        not_kept=getattr(each, "not_kept", dict()),
        notices=each.notices(NEW_FILES) if hasattr(each, "notices") else [],
    )
    for each in sys.meta_path
    if type(each).__module__.startswith("{FINDER_PREFIX}") and hasattr(each, "checkout")
]
"""
_MOST_NEW_FILES = 200  # They go on a command line.


@dataclass(frozen=True)
class Install:
    python: str
    finder: str  # Its file, in site-packages. `Finder` describes the rest.
    checkout: str
    base: str | None
    built_edits: dict[str, str]
    is_prebuilt: bool | None = None  # None if an earlier release made it.
    config: dict[str, list[str]] = field(default_factory=dict)
    not_kept: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def changed_files(self, tree: Tree, skipped: list[Path]) -> list[str]:
        """The files that the user has changed, and the binaries do not reflect. Without a commit, go by their times."""
        root = tree.root
        base = branch_start(tree) if self.is_prebuilt else self.base
        if base is None or ancestor(root, base) is None:
            installed_at = os.path.getmtime(self.finder)
            return [name for name in walk_files(root, root, skipped) if (root / name).lstat().st_mtime > installed_at]
        undone_or_edited = [name for name, digest in self.built_edits.items() if digest_of(root / name) != digest]
        return [*undone_or_edited, *files_unlike(root, base).difference(self.built_edits)]


def find_install(root: Path, settings: Settings, new_files: Sequence[str] = ()) -> Install | None:
    """Look in the Python that the settings name, the one that runs us, the shell's, and the checkout's .venv.

    Its notices take `new_files` into account, which may have exports.
    """
    named = find_program(settings.python, root) if settings.python else None
    venv_path = os.pathsep.join(str(root / ".venv" / name) for name in ("bin", "Scripts"))
    pythons = (named, sys.executable, shutil.which("python"), shutil.which("python", path=venv_path))
    script = f"NEW_FILES = {list(new_files[:_MOST_NEW_FILES])!a}{_LIST_INSTALLS}"
    for python in dict.fromkeys(filter(None, pythons)):
        for fields in process.ask_python(python, script) or []:
            install = Install(python, **fields)
            checkout = Path(install.checkout)  # It may have moved since, leaving a link.
            if root in (checkout.resolve(), checkout.parent.resolve()):
                return install
    return None
