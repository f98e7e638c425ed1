"""The facts that a plan is made from, and the plan itself."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend.bazel.features import BazelFeatures
from tfbackend.host.model import Compiler, Host
from tfbackend.plan.options import EffectiveOptions
from tfbackend.plan.passthrough import passthrough_variables
from tfbackend.settings.kinds import Capability
from tfbackend.settings.model import GpuCompiler, Settings
from tfbackend.state.layout import State
from tfbackend.tree.cuda_list import CudaList
from tfbackend.tree.identity import Identity
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe
from tfbackend.versions import Numbers


class Facts(NamedTuple):
    settings: Settings
    tree: Tree
    host: Host
    state: State
    bazel: BazelFeatures
    recipe: Recipe | None  # The tree's own, unless `target` names another.
    today: str  # YYYYMMDD.
    pinned_cuda_list: CudaList | None = None  # The real one, where the tree takes it from another repository.
    not_on_mirror: tuple[str, ...] = ()  # The module registries that `download_mirror` does not serve.

    @property
    def cuda_offer(self) -> CudaList:
        return self.pinned_cuda_list or self.tree.cuda_list

    def requested(self, *configs: str) -> EffectiveOptions:
        return EffectiveOptions.requested(self.settings, self.tree, self.host.system, *configs)

    @property
    def passthrough(self) -> dict[str, str]:
        """The variables that `env` lets in."""
        return passthrough_variables(self.settings, self.host.environ, self.host.path_separator)


class Toolchain(NamedTuple):
    hermetic: bool
    compiler: Compiler | None  # None where it is hermetic or a custom crosstool's, or where none is installed.
    gpu_compiler: GpuCompiler | None = None
    cuda_version: Numbers = ()
    capabilities: tuple[Capability, ...] = ()
    crosstool: str | None = None  # The label of a custom one.

    def __str__(self) -> str:
        if self.crosstool:
            return f"that of the crosstool {self.crosstool}"
        return "hermetic" if self.hermetic else str(self.compiler or "none")

    @property
    def host_is_clang(self) -> bool:
        return self.hermetic or (self.compiler is not None and self.compiler.vendor == "clang")


class PlannedFile(NamedTuple):
    path: Path
    text: str
    mode: int | None = None


class PlacedRc(NamedTuple):
    path: Path
    text: str
    startup: tuple[str, ...]  # For the command line: which rc files Bazel is to read.


class MemoryWatch(NamedTuple):
    budget: int  # In MB, for all actions together.
    jobs: int  # What can be afforded while they are watched.


class Plan(NamedTuple):
    facts: Facts
    toolchain: Toolchain
    rc_text: str  # The options that we generate.
    rc: PlacedRc
    helpers: tuple[PlannedFile, ...]  # Files that the rc refers to.
    options: EffectiveOptions
    environment: dict[str, str]  # Bazel's own.
    output_base: Path | None  # None where the user chose one.
    jobs: int  # What the rc says, which is safe with nobody watching.
    memory_watch: MemoryWatch | None  # None where actions cannot be watched.
    identity: Identity
    tag: str
    choices: tuple[str, ...]  # Notes for the user on versions that were chosen for them.

    @property
    def wheel(self) -> str | None:
        """The wheel's file name, unless only a build can tell."""
        if self.identity.name and self.identity.version:
            return f"{self.identity.name}-{self.identity.version}-{self.tag}.whl"
        return None

    @property
    def most_jobs(self) -> int:
        return self.memory_watch.jobs if self.memory_watch else self.jobs

    @property
    def keeps_going(self) -> bool:
        """Whether the user wants Bazel to go on after an error."""
        return "--keep_going" in self.options or "-k" in self.options

    @property
    def disk_cache(self) -> Path | None:
        """The disk cache that Bazel will use. The user's own rc or flags may overrule the setting."""
        return self.options.folder("disk_cache", self.facts.tree.root)

    @property
    def system_libs(self) -> list[str]:
        return self.options.variables.get("TF_SYSTEM_LIBS", "").replace(",", " ").split()

    @property
    def cpu_flags(self) -> list[str]:
        return [flag for flag in self.options.values("copt") if flag.startswith(("-m", "/arch"))]

    @property
    def native(self) -> bool:
        return self.options.is_native
