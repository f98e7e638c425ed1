"""Finds a checkout's editable install, and the files that have changed since it was made."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tfbackend import process
from tfbackend.files import digest_of
from tfbackend.host.programs import find_program
from tfbackend.products.editable.packing import FINDER_PREFIX
from tfbackend.settings.model import Settings
from tfbackend.tree.git import ancestor, files_unlike, walk_files

# The finder of 0.1.0 has no `base`, and that of 0.2.0 no `built_edits`.
_LIST_INSTALLS = f"""
import os, sys
answer = [
    dict(
        checkout=each.checkout,
        base=getattr(each, "base", None),
        built_edits=getattr(each, "built_edits", dict()),
        installed_at=os.path.getmtime(sys.modules[each.__module__].__file__),
    )
    for each in sys.meta_path
    if type(each).__module__.startswith("{FINDER_PREFIX}") and hasattr(each, "checkout")
]
"""


@dataclass(frozen=True)
class Install:
    python: str
    checkout: str  # This and the next two are the finder's attributes.
    base: str | None
    built_edits: dict[str, str]
    installed_at: float

    def changed_files(self, root: Path, skipped: list[Path]) -> list[str]:
        """The files that differ from what the binaries were built from. Without a commit, go by their times."""
        if self.base is None or ancestor(root, self.base) is None:
            names = walk_files(root, root, skipped)
            return [name for name in names if (root / name).lstat().st_mtime > self.installed_at]
        undone_or_edited = [name for name, digest in self.built_edits.items() if digest_of(root / name) != digest]
        return [*undone_or_edited, *files_unlike(root, self.base).difference(self.built_edits)]


def find_install(root: Path, settings: Settings) -> Install | None:
    """Look in the Python that the settings name, the one that runs us, the shell's, and the checkout's .venv."""
    named = find_program(settings.python, root) if settings.python else None
    venv_path = os.pathsep.join(str(root / ".venv" / name) for name in ("bin", "Scripts"))
    pythons = (named, sys.executable, shutil.which("python"), shutil.which("python", path=venv_path))
    for python in dict.fromkeys(filter(None, pythons)):
        for fields in process.ask_python(python, _LIST_INSTALLS) or []:
            install = Install(python, **fields)
            checkout = Path(install.checkout)  # It may have moved since, leaving a link.
            if root in (checkout.resolve(), checkout.parent.resolve()):
                return install
    return None
