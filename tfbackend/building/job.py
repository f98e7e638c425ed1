"""One request: its facts, its plan and its Bazel, each found when first needed."""

from __future__ import annotations

import contextlib
import os
import re
import time
import zipfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfbackend.bazel import conda, find
from tfbackend.bazel.download import download_bazel
from tfbackend.bazel.features import BazelFeatures
from tfbackend.bazel.find import FALLBACK_VERSION, Bazel, find_bazel, is_exact, version_to_get
from tfbackend.building.cuda_offer import with_cuda_offer
from tfbackend.building.mirrored_registries import with_mirror_examined
from tfbackend.building.toolchain_facts import with_toolchain_examined
from tfbackend.errors import BackendError
from tfbackend.files import read_text, short_hash
from tfbackend.host.detect import Needs, detect_host
from tfbackend.host.shell import users_environment
from tfbackend.plan.environment import needed_programs
from tfbackend.plan.model import Facts, Plan
from tfbackend.plan.naming import expected_identity
from tfbackend.plan.options import EffectiveOptions
from tfbackend.plan.passthrough import passthrough_variables
from tfbackend.plan.planner import make_plan
from tfbackend.plan.resources import users_startup_folder
from tfbackend.plan.toolchain import named_compiler
from tfbackend.secrets import declare_public
from tfbackend.settings.sources import ConfigSettings, load_settings
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.systems import this_machine, this_system
from tfbackend.tree.identity import Identity
from tfbackend.tree.model import Tree, read_tree
from tfbackend.tree.recipe import Recipe, recipe_for
from tfbackend.versions import Numbers, numbers


class Job:
    def __init__(
        self,
        checkout: Path,
        config_settings: ConfigSettings,
        *,
        tree: Tree | None = None,
        for_frontend: bool = False,
        prepared: Path | None = None,
    ) -> None:
        """Read the checkout and its settings.

        `tree` is the workspace to build, where that is one inside the checkout. `prepared` is a .dist-info folder
        that an installer has been given already.
        """
        self.started = time.monotonic()
        self.checkout = checkout.resolve()
        self.config_settings = config_settings
        self.for_frontend = for_frontend
        tree = tree or read_tree(checkout)
        self.settings = load_settings(
            self.checkout,
            config_settings,
            os.environ,
            has_configure=tree.project.has_configure,
            hermetic_cuda=tree.features.hermetic_cuda,
            temporary_root=tree.sdist_identity is not None,
        )
        self.tree = tree.with_settings(self.settings, this_system())
        self.state = State.locate(self.settings.state_dir)
        self.recipe = self._recipe()
        declare_public([self.checkout, self.state.root, self.recipe.target if self.recipe else ""])
        self.promised_metadata = read_text(prepared / "METADATA") if prepared else ""
        self.today = _build_date(self.promised_metadata)

    @cached_property
    def identity(self) -> Identity:
        return expected_identity(self.settings, self.tree, self.recipe, this_system(), self.today)

    @cached_property
    def programs(self) -> list[str]:
        return needed_programs(self.settings, self.tree, self.recipe, this_system())

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.state.generated / f"answers-1-{short_hash(this_machine())}")

    @cached_property
    def bazel(self) -> Bazel | None:
        """The Bazel that is installed, if any."""
        if bundle := offline_bundle(self.settings):
            bundle.check()
        return find_bazel(self.settings, self.tree, self.state, self.cache)

    @cached_property
    def plan(self) -> Plan:
        environ = users_environment()
        host = detect_host(self.settings, self.checkout, self.state, self.cache, self._needs(environ), environ)
        bazel = BazelFeatures(self._bazel_version())
        facts = Facts(self.settings, self.tree, host, self.state, bazel, self.recipe, self.today)
        facts = with_mirror_examined(with_cuda_offer(facts, self.cache))
        try:
            facts = with_toolchain_examined(facts, self.cache)
        except BackendError:
            make_plan(facts)  # It reports the same mistake, together with any others.
            raise
        plan = make_plan(facts)
        declare_public([plan.wheel, plan.toolchain, host.python.executable, plan.disk_cache])
        return plan

    def refresh(self) -> None:
        """Forget the facts that another build may have changed, by holding memory or by downloading Bazel."""
        for name in ("plan", "bazel"):
            vars(self).pop(name, None)

    def _needs(self, environ: Mapping[str, str]) -> Needs:
        requested = EffectiveOptions.requested(self.settings, self.tree, this_system())
        variables = requested.action_variables(environ)
        with contextlib.suppress(BackendError):  # The planner reports it, together with any other mistake.
            variables |= passthrough_variables(self.settings, environ, os.pathsep)
        return Needs(
            programs=self.programs,
            packages=self.tree.build_packages,
            compiler=named_compiler(self.settings, requested),
            variables=variables,
            indexes=self.tree.dependencies.bazel_asks_pypi,
        )

    def _recipe(self) -> Recipe | None:
        """How to make the wheel. `target` is a label of the checkout's own workspace, and of no other."""
        if self.settings.target and self.tree.root == self.checkout:
            return recipe_for(self.tree.root, self.settings.target)
        return self.tree.recipe

    def _bazel_version(self) -> Numbers:
        """The version to plan for. A plan needs no Bazel, so one is asked only where the tree does not settle it."""
        wanted = self.tree.bazel_version
        if self.settings.bazel or not is_exact(wanted):
            with contextlib.suppress(BackendError):
                if self.bazel:
                    return numbers(self.bazel.version)
        without_fork = version_to_get(self.tree).rpartition("/")[2]
        return numbers(without_fork) or numbers(FALLBACK_VERSION)


def _build_date(promised_metadata: str) -> str:
    """Today as YYYYMMDD. A build that starts just before midnight keeps the date that its metadata was given."""
    if dated := re.search(r"^Version: .*\.dev(\d{8})", promised_metadata, re.MULTILINE):
        return dated[1]
    return time.strftime("%Y%m%d", time.gmtime(source_date()))


def source_date() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if text and not re.fullmatch(r"[0-9]{1,10}", text):
        raise BackendError(f"SOURCE_DATE_EPOCH is {text!r:.40}.", "Set it to a whole number of seconds since 1970.")
    return int(text) if text else None


class PortableBazel(NamedTuple):
    bazel: Bazel
    home: Path  # The file or conda prefix that holds all of it.


def ensure_bazel(job: Job) -> Bazel:
    """The installed Bazel, or else a downloaded one."""
    bazel = job.bazel or _download(job)
    if prefix := conda.prefix_of(bazel.program):
        conda.refresh_dates(prefix)
        if users_startup_folder(job.plan.facts, "output_user_root"):  # Ours, on the command line, would overrule it.
            return bazel._replace(startup=conda.install_base_options(prefix))
    return bazel


def portable_bazel(job: Job) -> PortableBazel:
    """A Bazel that works on another machine or in a container."""
    bazel = job.bazel
    if bazel is None or not zipfile.is_zipfile(bazel.program):  # The real binary is a zip file. Bazelisk is not.
        bazel = _download(job)
    if prefix := conda.prefix_of(bazel.program):
        conda.refresh_dates(prefix)
        return PortableBazel(bazel, prefix)
    return PortableBazel(bazel, bazel.program.resolve())


def _download(job: Job) -> Bazel:
    version = find.version_to_get(job.tree)
    program = find.stored(job.state.bazels / version) or download_bazel(version, job.settings, job.state.bazels)
    bazel = find.examine(program, job.tree, job.cache)
    if bazel is None:
        raise BackendError(
            f"{program} does not run on this machine.", f"Delete its folder, or {find.INSTALL_IT_YOURSELF}"
        )
    return bazel
