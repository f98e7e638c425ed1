"""Migrates an rc that `./configure` or a person wrote: into settings where it can, and else into .bazelrc.user."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tomlkit

from tfbackend import rc_syntax
from tfbackend.files import read_text
from tfbackend.secrets import holds_secret
from tfbackend.settings.from_configure import import_rc
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.sources import canonical
from tfbackend.tree.model import Tree, secret_flags_in

USERS_RC = ".bazelrc.user"


class OldRc:
    def __init__(self, tree: Tree) -> None:
        text = read_text(tree.generated_rc)
        self._imported = import_rc(text, hermetic_cuda=tree.features.hermetic_cuda)
        has_secret = holds_secret(text) or any(map(secret_flags_in, rc_syntax.parse(text)))
        self.holds_secret = has_secret and not tree.generated_rc.is_symlink()  # Git would take only a link's name.
        self._users_rc = tree.root / USERS_RC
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
