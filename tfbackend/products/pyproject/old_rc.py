"""Carries over an rc that ./configure or a person wrote, and says what it does not."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from tfbackend import rc_syntax
from tfbackend.files import PRIVATE_FOLDER, read_text, write_if_changed
from tfbackend.host.python import running_python
from tfbackend.secrets import holds_secret
from tfbackend.settings.configure import import_rc
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.sources import canonical
from tfbackend.systems import this_architecture, this_system
from tfbackend.tree.model import Tree, secret_flags_in
from tfbackend.versions import numbers

USERS_RC = ".bazelrc.user"
_PRIVATE_BACKUPS = ".tf_configure.bazelrc.private"  # An sdist leaves out every name that starts as the rc's does.
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")


class OldRc:
    """Migrates an rc that ./configure or a person wrote: into settings where it can, and else into .bazelrc.user."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        text = read_text(tree.generated_rc)
        self._imported = import_rc(text, hermetic_cuda=tree.features.hermetic_cuda)
        has_secret = holds_secret(text) or any(map(secret_flags_in, rc_syntax.parse(text)))
        self.holds_secret = has_secret and not tree.generated_rc.is_symlink()  # Git would take only a link's name.
        self._users_rc = tree.root / USERS_RC
        self._can_move = any(rc_syntax.imported(line, tree.root) == self._users_rc for line in tree.rc)

    def add_settings(self, settings: Any) -> Iterator[str]:
        """Add its answers to a [tool.tfbuild] table, and yield a line for each."""
        present = {canonical(key) for key in settings}
        imported = dict(self._imported.settings)
        hints = {"opt_flags": " (`opt` turns them on)", "compiler": self._compiler_hint()}
        if self._tree.features.rocm_needs_gcc and "rocm" in imported and "clang" in imported.get("compiler", ""):
            yield f"Left in the backup the compiler {imported.pop('compiler')}: this tree builds ROCm only with GCC."
        elif self._declined_clang():
            imported["compiler"] = "gcc"
        for name, value in imported.items():
            kind, accepted = DECLARATIONS[name].kind, []
            for item in value if isinstance(value, list) else [value]:
                try:
                    parsed = kind.parse([item] if kind.repeatable else item)
                    accepted.append(parsed if isinstance(parsed, bool) else item)
                except ValueError as error:
                    yield f"Left in the backup the value {item!r} of `{name}`, which {error}."
            if not accepted:
                continue
            as_toml = tomlkit.item(accepted if isinstance(value, list) else accepted[0])
            if name in present:
                yield f"Left in the backup {name} = {as_toml.as_string()}, since pyproject.toml sets it already."
                continue
            settings[name] = as_toml
            yield f"Imported {name} = {as_toml.as_string()}{hints.get(name, '')}"

    def _declined_clang(self) -> bool:
        """Whether ./configure offered Clang and was told no. It then writes nothing, and Bazel takes GCC."""
        features, imported = self._tree.features, self._imported
        was_offered = this_system() == "linux" and features.prefers_clang and not self._downloads_compiler()
        return was_offered and "PYTHON_BIN_PATH" in imported.planned and not {"compiler", "cuda"} & {*imported.settings}

    def _downloads_compiler(self) -> bool:
        return this_system() == "linux" and this_architecture() in self._tree.features.hermetic_compilers

    def _compiler_hint(self) -> str:
        if self._declined_clang():
            return " (./configure was not given Clang, which would be the default here)"
        flags = self._imported.settings.get("bazel_flags", [])
        if self._downloads_compiler() and "rocm" not in self._imported.settings and "--config=clang_local" not in flags:
            return " (Bazel passed it over for the tree's hermetic Clang; remove it to keep that one)"
        return ""

    def describe_planned(self) -> Iterator[str]:
        """A line for the Python, if another was chosen, and for each search path. None of them is imported."""
        planned, running = self._imported.planned, running_python()
        version = planned.get("HERMETIC_PYTHON_VERSION") or planned.get("TF_PYTHON_VERSION")
        path = planned.get("PYTHON_BIN_PATH")
        if version and (numbers(version)[:2], "freethreaded" in version) != (running.version, running.free_threaded):
            other = version
        elif path and not version and os.path.realpath(path) != os.path.realpath(running.executable):
            other = f"at {path}"
        else:
            other = ""
        if other:
            yield (
                f"Not imported: Python {other}. A wheel is for the Python that builds it, which here is "
                f"{running.hermetic_name} at {running.executable}. Use the other's pip, or name it in `python`."
            )
        for name in _SEARCH_PATHS:
            if planned.get(name):
                yield f'Not imported: {name}={planned[name]}. If actions need it, export it and set env = ["{name}"].'

    def describe_other_lines(self) -> Iterator[str]:
        for line in self._imported.other_lines:
            fate = f"Moved to {USERS_RC}" if self._moves(line) else "Left in the backup, with no effect"
            yield f"{fate}: {rc_syntax.render(line)}"

    def users_rc_text(self) -> str | None:
        """The new text of .bazelrc.user, if it gains any line. Its own lines come last, as they did."""
        before = read_text(self._users_rc)
        present = rc_syntax.parse(before)
        new = [line for line in self._imported.other_lines if self._moves(line) and line not in present]
        return "\n".join([*map(rc_syntax.render, new), before]) if new else None

    def _moves(self, line: rc_syntax.Line) -> bool:
        imports_itself = rc_syntax.imported(line, self._users_rc.parent) == self._users_rc
        return self._can_move and not imports_itself and not secret_flags_in(line)


def back_up(path: Path, *, private: bool) -> Path:
    """Rename a file to the first free backup name. A `private` one goes in a folder that git and other users skip."""
    folder = path.parent
    if private:
        folder /= _PRIVATE_BACKUPS
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        write_if_changed(folder / ".gitignore", "*\n")
    candidates = (folder / f"{path.name}.backup{number or ''}" for number in itertools.count())
    return path.rename(next(backup for backup in candidates if not os.path.lexists(backup)))
