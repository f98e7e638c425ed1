"""The plan: everything that a build will be told."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend.plan.effective import EffectiveOptions
from tfbackend.plan.facts import Facts
from tfbackend.plan.files import PlacedRc, PlannedFile
from tfbackend.plan.fingerprint import is_native
from tfbackend.plan.toolchain import Toolchain
from tfbackend.tree.frozen import Identity


class Plan(NamedTuple):
    facts: Facts
    toolchain: Toolchain
    rc_text: str  # The options that we generate.
    rc: PlacedRc
    helpers: tuple[PlannedFile, ...]  # Files that the rc refers to.
    options: EffectiveOptions
    environment: dict[str, str]  # Bazel's own.
    output_base: Path | None  # None where the user chose one.
    disk_cache: Path | None
    jobs: int
    identity: Identity
    tag: str
    choices: tuple[str, ...]  # What was decided for the user that they would want to hear.

    @property
    def wheel(self) -> str | None:
        """The wheel's file name, unless only a build can tell."""
        if self.identity.name and self.identity.version:
            return f"{self.identity.name}-{self.identity.version}-{self.tag}.whl"
        return None

    @property
    def native(self) -> bool:
        return is_native(self.options)
