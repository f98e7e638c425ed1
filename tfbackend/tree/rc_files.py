"""Which rc files Bazel reads. The startup options that choose them are taken only on its command line."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import rc_syntax
from tfbackend.errors import BackendError

SYSTEM_RC = Path(os.environ.get("PROGRAMDATA", "/etc") if os.name == "nt" else "/etc", "bazel.bazelrc")
_SWITCHES = ("system_rc", "workspace_rc", "home_rc", "ignore_all_rc_files")


class RcFiles(NamedTuple):
    """In the order that Bazel reads them. One that it is told to leave out is None."""

    system: Path | None
    workspace: Path | None
    home: Path | None
    named: tuple[Path, ...]

    @property
    def startup(self) -> list[str]:
        """The options that make Bazel read just these."""
        usual = {"system": self.system, "workspace": self.workspace, "home": self.home}
        left_out = [f"--no{name}_rc" for name, path in usual.items() if path is None]
        return [*left_out, *(f"--bazelrc={path}" for path in self.named)]


def chooses_rc_files(flag: str) -> bool:
    return flag.startswith("--bazelrc=") or flag.removeprefix("--").removeprefix("no") in _SWITCHES


def choose_rc_files(root: Path, startup_flags: Sequence[str]) -> RcFiles:
    flags = [flag for flag in rc_syntax.flags(startup_flags) if chooses_rc_files(flag)]
    is_on = {flag.removeprefix("--").removeprefix("no"): not flag.startswith("--no") for flag in flags}
    if is_on.get("ignore_all_rc_files"):
        raise BackendError(
            "`startup_flags` has --ignore_all_rc_files, but the build's options are in an rc file.",
            "Use --nosystem_rc and --nohome_rc.",
        )
    return RcFiles(
        system=SYSTEM_RC if is_on.get("system_rc", True) else None,
        workspace=root / ".bazelrc" if is_on.get("workspace_rc", True) else None,
        home=Path(os.path.expanduser("~/.bazelrc")) if is_on.get("home_rc", True) else None,
        named=_named(root, rc_syntax.values(flags, "bazelrc")),
    )


def _named(root: Path, names: list[str]) -> tuple[Path, ...]:
    if os.devnull in names:  # Bazel reads none after it.
        names = names[: names.index(os.devnull)]
    paths = tuple(root / os.path.expanduser(name) for name in names)
    for path in paths:
        if not path.is_file():
            raise BackendError(f"`startup_flags` names the rc file {path}, which does not exist.", "Correct the path.")
    return paths
