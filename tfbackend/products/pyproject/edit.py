"""`tfbackend init`: makes a checkout installable, keeping everything that its pyproject.toml already says."""

from __future__ import annotations

import codecs
import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from tfbackend import about
from tfbackend.building.configure import has_foreign_rc
from tfbackend.errors import BackendError, raise_all
from tfbackend.files import atomically, read_text
from tfbackend.products.pyproject.old_rc import USERS_RC, OldRc, back_up
from tfbackend.products.pyproject.vendoring import VENDORED, own_requirement, vendor
from tfbackend.settings.conditions import variables_named
from tfbackend.settings.configure import ALL_VARIABLES
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.pyproject import parse_toml, read_pyproject, settings_table, table_mistakes
from tfbackend.settings.sources import PREFIX
from tfbackend.tree.model import read_tree
from tfbackend.tree.project import tfbackend_version_in

_OUR_NAME = re.compile(r"\s*tf(backend|build)\b(?![-_.])", re.IGNORECASE)


def initialise(root: Path, *, vendored: bool) -> Iterator[str]:
    """Write pyproject.toml, and yield a line for each thing that was done."""
    tree = read_tree(root)
    path = root / "pyproject.toml"
    parsed = read_pyproject(root)
    raise_all(table_mistakes(parsed))
    before = read_text(path)
    document: Any = tomlkit.parse(before)
    settings = _table(_table(document, "tool", is_super_table=True), "tfbuild")  # First, so a new file opens on them.
    system = _table(document, "build-system")
    vendored = vendored or ("backend-path" in system and VENDORED in _array(system, "backend-path"))
    requirement = None if vendored else own_requirement()
    notes = list(_declare_backend(system, requirement))
    old_rc = OldRc(tree) if has_foreign_rc(tree) else None
    if old_rc:
        notes += [*old_rc.add_settings(settings), *old_rc.describe_other_lines(), *old_rc.describe_planned()]
    if not settings and "tfbuild" not in before:
        for hint in tree.project.init_hints:
            settings.add(tomlkit.comment(hint))
    _declare_cache_keys(_table(document["tool"], "uv"), variables_named(settings_table(parsed)))

    text = _verified_toml(document)
    if requirement is None:
        replaced = tfbackend_version_in(root / VENDORED)
        vendor(root)
        upgrade = f", in place of {replaced}" if replaced not in (None, about.VERSION) else ""
        notes.append(f"Copied tfbackend {about.VERSION} into {VENDORED}{upgrade}.")
        if upgrade:
            notes.append("`tfbackend plan --cost` says what the next build will compile.")
    changed = text != before or path.read_bytes().startswith(codecs.BOM_UTF8)
    if changed:
        _save(path, text)
    yield from notes
    yield f"{'Wrote' if changed else 'Nothing to change in'} {path}."
    if old_rc:
        if users_rc := old_rc.users_rc_text():
            _save(root / USERS_RC, users_rc)
        backup = back_up(tree.generated_rc, private=old_rc.holds_secret)
        why = ", where git ignores it, since it holds a credential" if old_rc.holds_secret else ""
        yield f"Kept {tree.generated_rc.name} as {backup.relative_to(tree.root)}{why}."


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
    if not uv:
        uv.add(tomlkit.comment("When uv builds again. `tfbackend init` keeps these up to date."))
    keys = _array(uv, "cache-keys")
    variables = [PREFIX + name.upper() for name, declared in DECLARATIONS.items() if declared.uv_cache_key]
    variables += sorted(ALL_VARIABLES | conditions)
    files = ["**/*", "!**/__pycache__", "!**/__pycache__/*"]
    present, missing = keys.unwrap(), []
    for kind, names in (("file", files), ("env", variables)):  # uv has no pattern for variables.
        tables = [tomlkit.inline_table().add(kind, name) for name in names if {kind: name} not in present]
        if tables:
            keys.add_line(*tables, indent="  ")
        missing += tables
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
