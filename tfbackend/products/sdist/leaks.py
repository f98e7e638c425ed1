"""Refuses an sdist that would publish a secret from a file that configures the build."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from tfbackend import rcfile
from tfbackend.errors import BackendError, raise_together
from tfbackend.files import read_text
from tfbackend.secrets import holds_secret, without_secrets
from tfbackend.settings.sources import keys_with_secrets
from tfbackend.tree.model import Tree, secret_flags_in


def refuse_secrets(tree: Tree, packed: Iterable[str]) -> None:
    """`packed` are the files that the sdist would hold."""
    imported = {rcfile.imported(line, tree.root) for line in tree.rc}
    rc_files = [name for name in packed if "bazelrc" in name or (tree.root / name) in imported]
    raise_together([*_in_pyproject(tree.root), *(leak for name in rc_files for leak in _in_rc(tree.root, name))])


def _in_pyproject(root: Path) -> Iterator[BackendError]:
    if keys := keys_with_secrets(root):
        for key in keys:
            yield _leak("pyproject.toml", key, "Move that setting to a variable, such as TFBUILD_REMOTE_HEADERS.")
    else:
        yield from _in_lines(root, "pyproject.toml")


def _in_rc(root: Path, name: str) -> Iterator[BackendError]:
    flags = [flag for line in rcfile.parse(read_text(root / name)) for flag in secret_flags_in(line)]
    for flag in flags:
        yield _leak(name, without_secrets(flag), "Move that line to ~/.bazelrc, or stop git from tracking the file.")
    if not flags:
        yield from _in_lines(root, name)


def _in_lines(root: Path, name: str) -> Iterator[BackendError]:
    """Secrets in comments and in other tools' tables, which are packed like the rest."""
    for number, line in enumerate(read_text(root / name).splitlines(), start=1):
        if holds_secret(line):
            yield _leak(name, f"line {number}, {without_secrets(line).strip():.80}", "Take it out of the file.")


def _leak(name: str, where: str, cure: str) -> BackendError:
    return BackendError(f"{name} holds a credential, and the sdist would publish it: {where}.", cure)
