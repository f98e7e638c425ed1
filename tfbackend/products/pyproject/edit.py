"""`tfbackend init`: makes a checkout installable, keeping everything that its pyproject.toml already says."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from tfbackend import about, rc_syntax
from tfbackend.building.configure import has_foreign_rc
from tfbackend.errors import BackendError, raise_all
from tfbackend.files import PRIVATE_FOLDER, atomically, read_text, write_if_changed
from tfbackend.products.pyproject.vendoring import VENDORED, own_requirement, vendor
from tfbackend.secrets import holds_secret
from tfbackend.settings.conditions import variables_named
from tfbackend.settings.configure import ALL_VARIABLES, import_rc
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.pyproject import parse_toml, read_pyproject, settings_table, table_mistakes
from tfbackend.settings.sources import PREFIX, canonical
from tfbackend.tree.model import Tree, read_tree, secret_flags_in

_OUR_NAME = re.compile(r"\s*tf(backend|build)\b(?![-_.])", re.IGNORECASE)
_USERS_RC = ".bazelrc.user"
_PRIVATE_BACKUPS = ".tf_configure.bazelrc.private"  # An sdist leaves out every name that starts as the rc's does.


def initialise(root: Path, *, vendored: bool) -> Iterator[str]:
    """Write pyproject.toml, and yield a line for each thing that was done."""
    tree = read_tree(root)
    path = root / "pyproject.toml"
    parsed = read_pyproject(root)
    raise_all(table_mistakes(parsed))
    before = read_text(path)
    document: Any = tomlkit.parse(before)
    system = _table(document, "build-system")
    vendored = vendored or ("backend-path" in system and VENDORED in _array(system, "backend-path"))
    requirement = None if vendored else own_requirement()
    notes = list(_declare_backend(system, requirement))
    settings = _table(_table(document, "tool", is_super_table=True), "tfbuild")
    old_rc = _OldRc(tree) if has_foreign_rc(tree) else None
    if old_rc:
        notes += [*old_rc.add_settings(settings), *old_rc.describe_other_lines()]
    if not settings and "tfbuild" not in before:
        for hint in tree.project.init_hints:
            settings.add(tomlkit.comment(hint))
    _declare_cache_keys(_table(document["tool"], "uv"), variables_named(settings_table(parsed)))

    text = _verified_toml(document)
    if requirement is None:
        vendor(root)
        notes.append(f"Copied tfbackend into {VENDORED}.")
    changed = text != before or path.read_bytes().startswith(codecs.BOM_UTF8)
    if changed:
        _save(path, text)
    yield from notes
    yield f"{'Wrote' if changed else 'Nothing to change in'} {path}."
    if old_rc:
        if users_rc := old_rc.users_rc_text():
            _save(root / _USERS_RC, users_rc)
        backup = _back_up(tree.generated_rc, private=old_rc.holds_secret)
        why = ", where git ignores it, since it holds a credential" if old_rc.holds_secret else ""
        yield f"Kept {tree.generated_rc.name} as {backup.relative_to(tree.root)}{why}."


class _OldRc:
    """Migrates an rc that ./configure or a person wrote: into settings where it can, and else into .bazelrc.user."""

    def __init__(self, tree: Tree) -> None:
        text = read_text(tree.generated_rc)
        self._imported = import_rc(text, hermetic_cuda=tree.features.hermetic_cuda)
        has_secret = holds_secret(text) or any(map(secret_flags_in, rc_syntax.parse(text)))
        self.holds_secret = has_secret and not tree.generated_rc.is_symlink()  # Git would take only a link's name.
        self._users_rc = tree.root / _USERS_RC
        self._can_move = any(rc_syntax.imported(line, tree.root) == self._users_rc for line in tree.rc)

    def add_settings(self, settings: Any) -> Iterator[str]:
        """Add its answers to a [tool.tfbuild] table, and yield a line for each."""
        present = {canonical(key) for key in settings}
        for name, value in self._imported.settings.items():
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
            hint = " (`opt` turns them on)" if name == "opt_flags" else ""
            yield f"Imported {name} = {as_toml.as_string()}{hint}"

    def describe_other_lines(self) -> Iterator[str]:
        for line in self._imported.other_lines:
            fate = f"Moved to {_USERS_RC}" if self._moves(line) else "Left in the backup, with no effect"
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


def _back_up(path: Path, *, private: bool) -> Path:
    """Rename a file to the first free backup name. A `private` one goes in a folder that git and other users skip."""
    folder = path.parent
    if private:
        folder /= _PRIVATE_BACKUPS
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        write_if_changed(folder / ".gitignore", "*\n")
    candidates = (folder / f"{path.name}.backup{number or ''}" for number in itertools.count())
    return path.rename(next(backup for backup in candidates if not os.path.lexists(backup)))


def _verified_toml(document: Any) -> str:
    """The document as text, read back to be sure: tomlkit can misplace what it adds beside dotted keys."""
    text: str = tomlkit.dumps(document)
    with contextlib.suppress(ValueError, tomlkit.exceptions.TOMLKitError):
        if parse_toml(text) and tomlkit.parse(text).unwrap() == document.unwrap():
            return text
    raise BackendError("pyproject.toml cannot be added to as it is laid out.", "Write each table with a [header].")


def _table(parent: Any, name: str, *, is_super_table: bool = False) -> Any:
    if name not in parent:
        parent[name] = tomlkit.table(is_super_table=is_super_table)
    # tomlkit writes invalid TOML when it adds to an inline table.
    if not isinstance(parent[name], dict) or isinstance(parent[name], tomlkit.items.InlineTable):
        raise BackendError(f"`{name}` in pyproject.toml cannot be added to.", "Write it as a table with a [header].")
    return parent[name]


def _array(table: Any, name: str) -> Any:
    if not isinstance(table.setdefault(name, tomlkit.array()), tomlkit.items.Array):
        raise BackendError(f"`{name}` in pyproject.toml is not an array.", f"Write it as {name} = [...].")
    return table[name]


def _declare_requirement(requires: Any, requirement: str | None) -> None:
    """Require this tfbackend in place of any other. A vendored one, with no `requirement`, needs its own."""
    ours = [place for place, each in enumerate(requires) if _OUR_NAME.match(str(each))]
    if requirement and ours:
        requires[ours.pop(0)] = requirement
    for place in reversed(ours):
        del requires[place]
    needed = [requirement] if requirement else about.REQUIREMENTS
    requires.extend([each for each in needed if each not in requires])


def _declare_backend(system: Any, requirement: str | None) -> Iterator[str]:
    _declare_requirement(_array(system, "requires"), requirement)
    previous = system.get("build-backend", "tfbackend")
    if previous != "tfbackend" or "build-backend" not in system:
        system["build-backend"] = "tfbackend"
    if previous != "tfbackend":
        yield f"The build backend was {previous}."
    if requirement is None and VENDORED not in _array(system, "backend-path"):
        system["backend-path"].append(VENDORED)


def _declare_cache_keys(uv: Any, conditions: set[str]) -> None:
    """Have uv ask for a build after any edit, where it would reinstall its cached wheel."""
    keys = _array(uv, "cache-keys")
    variables = [PREFIX + name.upper() for name, declared in DECLARATIONS.items() if declared.uv_cache_key]
    variables += sorted(ALL_VARIABLES | conditions)
    wanted = [
        {"file": "**/*"},
        {"file": "!**/__pycache__"},
        {"file": "!**/__pycache__/*"},
        *({"env": name} for name in variables),
    ]
    present = keys.unwrap()
    missing = [key for key in wanted if key not in present]
    for start in range(0, len(missing), 3):
        tables = [tomlkit.inline_table() for _ in missing[start : start + 3]]
        for table, key in zip(tables, missing[start:]):
            table.update(key)
        keys.add_line(*tables, indent="  ")
    if missing and not keys.as_string().endswith("\n]"):
        keys.add_line(indent="")


def _save(path: Path, text: str) -> None:
    """Write the file with the line ends and the mode that it had. A BOM goes, since pip cannot read past one."""
    path = path.resolve()
    windows = path.exists() and b"\r\n" in path.read_bytes()
    with atomically(path) as scratch:
        scratch.write_bytes(text.replace("\n", "\r\n" if windows else "\n").encode())
        if path.exists():
            shutil.copymode(path, scratch)
