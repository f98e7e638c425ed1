"""Carries over an rc that `./configure` or a person wrote: into settings where it can, and else into .bazelrc.user."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tomlkit

from tfbackend import rc_syntax
from tfbackend.files import read_text
from tfbackend.settings.from_configure import import_rc
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.sources import canonical
from tfbackend.tree.model import Tree, secret_flags_in

USERS_RC = ".bazelrc.user"


class OldRc:
    def __init__(self, tree: Tree) -> None:
        self._answers, self._other_lines = import_rc(
            read_text(tree.generated_rc), hermetic_cuda=tree.features.hermetic_cuda
        )
        self._users_rc = tree.root / USERS_RC
        self._can_move = any(rc_syntax.imported(line, tree.root) == self._users_rc for line in tree.rc)

    def add_settings(self, settings: Any) -> Iterator[str]:
        """Add its answers to a [tool.tfbuild] table, and yield a line for each."""
        present = {canonical(key) for key in settings}
        for name, value in self._answers.items():
            accepted = []
            for item in value if isinstance(value, list) else [value]:
                if refusal := _refusal(name, item):
                    yield f"Left in the backup the value {item!r} of `{name}`, which {refusal}."
                else:
                    accepted.append(item)
            if not accepted:
                continue
            if name in present:
                yield f"Left in the backup {name} = {_as_toml(value)}, since pyproject.toml sets it already."
                continue
            settings[name] = accepted if isinstance(value, list) else value
            hint = " (`opt` turns them on)" if name == "opt_flags" else ""
            yield f"Imported {name} = {_as_toml(settings[name])}{hint}"

    def describe_other_lines(self) -> Iterator[str]:
        for line in self._other_lines:
            fate = f"Moved to {USERS_RC}" if self._moves(line) else "Left in the backup, with no effect"
            yield f"{fate}: {rc_syntax.render(line)}"

    def users_rc_text(self) -> str | None:
        """The new text of .bazelrc.user, if it gains any line. Its own lines come last, as they did."""
        before = read_text(self._users_rc)
        present = rc_syntax.parse(before)
        new = [rc_syntax.render(line) for line in self._other_lines if self._moves(line) and line not in present]
        return "\n".join([*new, before]) if new else None

    def _moves(self, line: rc_syntax.Line) -> bool:
        imports_itself = rc_syntax.imported(line, self._users_rc.parent) == self._users_rc
        return self._can_move and not imports_itself and not secret_flags_in(line)


def _as_toml(value: Any) -> str:
    return str(tomlkit.item(value).as_string())


def _refusal(name: str, value: object) -> str:
    kind = DECLARATIONS[name].kind
    try:
        kind.parse([value] if kind.repeatable else value)
    except ValueError as error:
        return str(error)
    return ""
