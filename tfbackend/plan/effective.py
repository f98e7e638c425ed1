"""What `bazel build` will see once it has read every rc file and expanded every config."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

from tfbackend import rcfile
from tfbackend.plan.options import Option, as_lines, config, users_own
from tfbackend.settings.model import Settings
from tfbackend.tree.model import Tree


class EffectiveOptions:
    def __init__(self, flags: Iterable[str]) -> None:
        self.flags = tuple(flags)  # In order, each in its one-word spelling.

    @classmethod
    def of(cls, tree: Tree, system: str, ours: Iterable[Option] = ()) -> EffectiveOptions:
        """The tree's rc files and the user's, with these options where the generated rc is imported."""
        return _expanded(tuple(tree.rc_with(as_lines(ours))), system)

    @classmethod
    def requested(cls, settings: Settings, tree: Tree, system: str, *configs: str) -> EffectiveOptions:
        """What is asked for before any planning: the rc files, these configs, and the user's configs and flags."""
        return cls.of(tree, system, [*(config(name, name) for name in configs), *users_own(settings)])

    @classmethod
    def of_config(cls, tree: Tree, name: str) -> EffectiveOptions:
        """What one config adds."""
        return cls(rcfile.expand(tree.rc, config=name))

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def values(self, name: str) -> list[str]:
        """Every value that an option is given, as in `values("copt")`."""
        return rcfile.values(self.flags, name)

    def has_config(self, name: str) -> bool:
        return f"--config={name}" in self.flags

    def is_on(self, name: str, *, default: bool) -> bool:
        """The last word on a boolean option, in any of its spellings."""
        on = default
        for flag in self.flags:
            given, _, value = flag.partition("=")
            if given == f"--no{name}":
                on = False
            elif given == f"--{name}":
                on = value.lower() not in ("0", "false", "no")
        return on

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """The variables that repository rules see."""
        return rcfile.variables(self.flags)

    @property
    def rule_only_variables(self) -> dict[str, str]:
        return rcfile.assigned(self.values("repo_env"), {})

    def action_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables that actions see, when Bazel is started in `environ`."""
        return rcfile.assigned(self.values("action_env"), environ)

    @property
    def inherited_names(self) -> set[str]:
        """The variables that an option takes from Bazel's own environment, by giving only their names."""
        kinds = ("action_env", "host_action_env", "repo_env")
        return {value for kind in kinds for value in self.values(kind) if "=" not in value}


@functools.lru_cache(maxsize=8)  # Many topics ask the same.
def _expanded(lines: tuple[rcfile.Line, ...], system: str) -> EffectiveOptions:
    return EffectiveOptions(rcfile.expand(lines, system))
