"""Everything that a plan is made from."""

from __future__ import annotations

from typing import NamedTuple

from tfbackend.bazel.features import BazelFeatures
from tfbackend.host.model import Host
from tfbackend.plan.effective import EffectiveOptions
from tfbackend.plan.passed import passed_variables
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe


class Facts(NamedTuple):
    settings: Settings
    tree: Tree
    host: Host
    state: State
    bazel: BazelFeatures
    recipe: Recipe | None  # The tree's own, unless `target` names another.
    today: str  # YYYYMMDD.

    def requested(self, *configs: str) -> EffectiveOptions:
        return EffectiveOptions.requested(self.settings, self.tree, self.host.system, *configs)

    @property
    def passed(self) -> dict[str, str]:
        """The variables that `env` lets in."""
        return passed_variables(self.settings, self.host.environ, self.host.path_separator)
