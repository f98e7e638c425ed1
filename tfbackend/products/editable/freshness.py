"""Tells whether an editable install still fits its checkout, and whether it has its folder to itself.

A copy of this file is installed with each one, and runs when its package is first imported. So it needs only the
standard library, and takes milliseconds.
"""

from __future__ import annotations

import os
import re
import subprocess
import zlib
from collections.abc import Iterable
from typing import NamedTuple

_REFRESH = "tfbackend build --editable"
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|proto|td|fbs|pyx)$|/api_def_\w+\.pbtxt$")
_NOT_IN_A_WHEEL = re.compile(r"_test\.\w+$|/testdata/|/site-packages/")
EXPORT_CALL = re.compile(rb"\b_?tf_export\(")  # TensorFlow Lite imports it with the underscore.
# The arguments of each export, and the name of what follows it.
_EXPORT = re.compile(EXPORT_CALL.pattern + rb"([^)]*)\)(?=.*?^(?:def|class) (\w+)|)", re.DOTALL | re.MULTILINE)


class Snapshot(NamedTuple):
    """The checkout as it was when the install was made."""

    time: float
    commit: str | None
    branch: str | None
    exports: dict[str, int]  # A checksum of each live file's exports.
    compiled_edits: list[str]  # Uncommitted then, so that committing them changes nothing.

    def notice(self, checkout: str, other_files: Iterable[str] = ()) -> str | None:
        """The line that says why the install is out of date, if it is. `other_files` may be new modules."""
        why = self._moved(checkout) or self._changed_exports(checkout, other_files)
        return f"This install is out of date, as {why}. Run `{_REFRESH}` in {checkout}." if why else None

    def _moved(self, checkout: str) -> str | None:
        """A commit of your own Python changes nothing. A pull, a rebase or another branch may need other binaries."""
        commit, branch = position(checkout)
        if not self.commit or not commit or commit == self.commit:
            return None
        changed = _git(checkout, "diff", "--name-only", "-z", "--relative", self.commit, commit)
        names = set((changed or "").split("\0")[:-1]).difference(self.compiled_edits)
        if changed is None or any(map(is_compiled_in, names)):
            return "the checkout has moved to other C++"
        if (
            names
            and branch != self.branch
            and _git(checkout, "merge-base", "--is-ancestor", self.commit, commit) is None
        ):
            return "the checkout is on another branch"
        return None

    def _changed_exports(self, checkout: str, other_files: Iterable[str]) -> str | None:
        for name in (*self.exports, *other_files):
            path = os.path.join(checkout, name)
            is_untouched = os.path.exists(path) and os.path.getmtime(path) < self.time
            if not is_untouched and exports_in(path) != self.exports.get(name, 0):
                return f"a `tf_export` in {name} has changed"
        return None


def is_compiled_in(name: str) -> bool:
    return bool(_COMPILED.search(name)) and not _NOT_IN_A_WHEEL.search(name)


def exports_in(path: str) -> int:
    """A checksum of what a file exports, whatever its layout. It is 0 for none, or for a file that is gone."""
    try:
        with open(path, "rb") as file:
            exports = _EXPORT.findall(file.read())
    except OSError:
        return 0
    return zlib.crc32(b"".join(b"".join(b":".join(export).split()) for export in exports))


def position(checkout: str) -> tuple[str | None, str | None]:
    """The checkout's commit and branch."""
    words = (_git(checkout, "rev-parse", "HEAD", "--abbrev-ref", "HEAD") or "").split()
    return (words[0], words[1]) if len(words) == 2 else (None, None)


def _git(checkout: str, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return os.fsdecode(done.stdout) if done.returncode == 0 else None


def rival_notice(site: str, own_name: str) -> str | None:
    """The line that names another installed distribution of TensorFlow, if there is one beside `own_name`."""
    is_tensorflow = re.compile(r"(tensorflow|tf_nightly)(_\w+)?").fullmatch
    for entry in sorted(os.listdir(site)) if is_tensorflow(own_name) and os.path.isdir(site) else ():
        name, record = entry.partition("-")[0].lower(), os.path.join(site, entry, "RECORD")
        if name != own_name and is_tensorflow(name) and os.path.isfile(record):
            with open(record, "rb") as files:
                if any(line.startswith(b"tensorflow/__init__.py,") for line in files):
                    return (
                        f"{name} and {own_name} both own the folder `tensorflow`, and so damage each other. "
                        f"Run `pip uninstall {name} {own_name}`, and then install one of them."
                    )
    return None
