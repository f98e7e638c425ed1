"""Bazel options: those that we generate, and those that Bazel ends up with once it has read every rc file."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from tfbackend import rc_syntax
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.model import Tree
from tfbackend.tree.rc_files import chooses_rc_files


class Option(NamedTuple):
    flag: str
    reason: str  # For the reader of the rc: the setting that made it, or a few words.
    scope: str = "build"
    from_user: bool = False  # The user wrote it, so it may be mistyped.
    raw: bool = False  # It is from `bazel_flags`, so it stays as and where it was written: last.

    @property
    def config(self) -> str | None:
        return self.flag.removeprefix("--config=") if self.flag.startswith("--config=") else None


def options(reason: str, *flags: str, scope: str = "build") -> list[Option]:
    return [Option(flag, reason, scope) for flag in flags]


def config(name: str, reason: str) -> Option:
    return Option(f"--config={name}", reason)


def repo_env(name: str, value: str | PurePath, reason: str) -> Option:
    """A variable for repository rules. It is in no action's key."""
    return Option(f"--repo_env={name}={_text(value)}", reason)


def action_env(name: str, value: str | PurePath, reason: str) -> Option:
    """A variable for actions and repository rules. It is in the key of nearly every action."""
    return Option(f"--action_env={name}={_text(value)}", reason)


def for_both_compiles(reason: str, *flags: str) -> list[Option]:
    """Compiler flags for the wheel and for the tools that the build itself runs."""
    return [Option(f"--{kind}={flag}", reason) for flag in flags for kind in ("copt", "host_copt")]


def user_options(settings: Settings) -> list[Option]:
    startup = [flag for flag in rc_syntax.flags(settings.startup_flags) if not chooses_rc_files(flag)]
    return [
        *(Option(f"--config={name}", "configs", from_user=True) for name in settings.configs),
        *(Option(flag, "bazel_flags", from_user=True, raw=True) for flag in rc_syntax.flags(settings.bazel_flags)),
        *(Option(flag, "startup_flags", "startup", from_user=True) for flag in startup),
    ]


def as_lines(chosen: Iterable[Option]) -> list[rc_syntax.Line]:
    return [rc_syntax.Line(option.scope, (option.flag,)) for option in chosen]


def _text(value: str | PurePath) -> str:
    return value if isinstance(value, str) else value.as_posix()


class EffectiveOptions:
    def __init__(self, flags: Iterable[str]) -> None:
        self.flags = tuple(flags)  # In order, each in its one-word spelling.

    @classmethod
    def of(cls, tree: Tree, system: System, ours: Iterable[Option] = ()) -> EffectiveOptions:
        """The tree's rc files and the user's, with these options where the generated rc is imported."""
        return _expanded(tuple(tree.rc_with(as_lines(ours))), system)

    @classmethod
    def requested(cls, settings: Settings, tree: Tree, system: System, *configs: str) -> EffectiveOptions:
        """The options before any planning: the rc files, these configs, and the user's configs and flags."""
        return cls.of(tree, system, [*(config(name, name) for name in configs), *user_options(settings)])

    @classmethod
    def of_config(cls, tree: Tree, name: str) -> EffectiveOptions:
        """The options that one config expands to."""
        return cls(rc_syntax.expand(tree.rc, config=name))

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def values(self, name: str) -> list[str]:
        """Every value that an option is given, as in `values("copt")`."""
        return rc_syntax.values(self.flags, name)

    def last(self, name: str) -> str:
        """The value of an option whose last mention wins, or an empty text if it is not given."""
        values = self.values(name)
        return values[-1] if values else ""

    def folder(self, name: str, workspace: Path) -> Path | None:
        """The folder that an option names, unless it is not given or is empty."""
        value = self.last(name)
        return workspace / os.path.expanduser(value) if value else None

    def overrides(self, workspace: Path) -> dict[str, Path]:
        """The folders that stand in for repositories, by name."""
        kinds = ("override_repository", "override_module", "inject_repository")
        pairs = (value.partition("=") for kind in kinds for value in self.values(kind))
        paths = {name: path.replace("%workspace%", ".") for name, _, path in pairs}
        return {name: workspace / os.path.expanduser(path) for name, path in paths.items() if path}

    def has_config(self, name: str) -> bool:
        return f"--config={name}" in self.flags

    @property
    def is_native(self) -> bool:
        """Whether the result may use instructions that only this CPU has."""
        return any(re.search(r"-m(arch|cpu)=native\b", flag) for flag in self.flags)

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """The variables that repository rules see."""
        return rc_syntax.variables(self.flags)

    @property
    def rule_only_variables(self) -> dict[str, str]:
        return rc_syntax.assigned(self.values("repo_env"), {})

    def action_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables that actions see, when Bazel is started in `environ`."""
        return rc_syntax.assigned(self.values("action_env"), environ)

    @property
    def inherited_names(self) -> set[str]:
        """The variables that an option takes from Bazel's own environment, by giving only their names."""
        kinds = ("action_env", "host_action_env", "repo_env")
        return {value for kind in kinds for value in self.values(kind) if "=" not in value}


@functools.lru_cache(maxsize=8)  # Many topics ask the same.
def _expanded(lines: tuple[rc_syntax.Line, ...], system: System) -> EffectiveOptions:
    return EffectiveOptions(rc_syntax.expand(lines, system))
