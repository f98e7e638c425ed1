"""The plan, and the one function that makes it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfbackend import rcfile
from tfbackend.errors import BackendError, raise_together
from tfbackend.files import short_hash
from tfbackend.plan import configs, downloads, environment, remote
from tfbackend.plan.accelerators import accelerator_options
from tfbackend.plan.caches import cache_options, output_base
from tfbackend.plan.compiler import compiler_options, linker_options
from tfbackend.plan.cuda import cuda_options
from tfbackend.plan.facts import Facts
from tfbackend.plan.features import feature_options
from tfbackend.plan.identity import expected_identity, identity_options
from tfbackend.plan.options import Option, as_lines, render, users_own
from tfbackend.plan.platforms import platform_options, wheel_tag
from tfbackend.plan.python import python_options
from tfbackend.plan.resources import job_count, resource_options
from tfbackend.plan.toolchain import Toolchain, choose_toolchain
from tfbackend.plan.xla import xla_options
from tfbackend.tree.frozen import Identity
from tfbackend.tree.model import Tree


class Plan(NamedTuple):
    facts: Facts
    toolchain: Toolchain
    rc_text: str
    rc_path: Path
    files: dict[Path, str]  # The rc and whatever it refers to, to be written before Bazel starts.
    startup: tuple[str, ...]  # For the command line, where Bazel would not find the rc by itself.
    flags: tuple[str, ...]  # What `bazel build` ends up with, from every rc file.
    environment: dict[str, str]
    output_base: Path | None
    jobs: int
    identity: Identity
    tag: str

    @property
    def wheel(self) -> str | None:
        name, version, _ = self.identity
        return f"{name}-{version}-{self.tag}.whl" if name and version else None

    @property
    def native(self) -> bool:
        return environment.is_native(self.flags)


def make_plan(facts: Facts) -> Plan:
    settings, tree, host = facts.settings, facts.tree, facts.host
    toolchain = choose_toolchain(facts)
    mistakes: list[BackendError] = []
    chosen = _gather(
        mistakes,
        feature_options(facts),
        compiler_options(facts, toolchain.compiler),
        linker_options(facts, toolchain.compiler),
        cuda_options(facts, toolchain),
        accelerator_options(facts, toolchain),
        platform_options(facts, toolchain),
        python_options(facts),
        identity_options(settings, tree, facts.today),
        resource_options(facts),
        cache_options(facts),
        remote.remote_options(facts),
        downloads.download_options(facts),
        xla_options(facts, toolchain),
    )
    own = users_own(settings)
    chosen += _gather(mistakes, environment.environment_options(facts, toolchain, _effective(facts, chosen + own)))
    raise_together([*mistakes, *configs.missing_configs(facts, chosen + own)])
    ordered = configs.in_order(facts, chosen + own)
    if facts.bazel < (1,):
        ordered = [option._replace(flag=option.flag.replace("--repo_env=", "--action_env=", 1)) for option in ordered]
    if facts.bazel >= (9,):
        ordered = _also_for_repository_rules(ordered)
    text = render(ordered)
    path, content, startup = _place_rc(facts, text)
    helpers = [downloads.downloader_rules(facts), remote.helper(facts) if remote.credentials(settings) else None]
    return Plan(
        facts=facts,
        toolchain=toolchain,
        rc_text=text,
        rc_path=path,
        files={path: content, **dict(filter(None, helpers))},
        startup=startup,
        flags=tuple(_effective(facts, ordered)),
        environment=environment.client_environment(facts, toolchain),
        output_base=output_base(facts),
        jobs=job_count(facts),
        identity=expected_identity(settings, tree, facts.recipe, host.system, facts.today),
        tag=wheel_tag(settings, host.python, host.system, host.architecture),
    )


def _gather(mistakes: list[BackendError], *topics: Iterable[Option]) -> list[Option]:
    chosen: list[Option] = []
    for topic in topics:
        try:
            chosen += list(topic)
        except BackendError as mistake:
            mistakes.append(mistake)
    return chosen


def _also_for_repository_rules(ordered: Iterable[Option]) -> list[Option]:
    """From Bazel 9 repository rules no longer see --action_env, so each of ours gets a --repo_env beside it."""
    doubled = []
    for option in ordered:
        doubled.append(option)
        if option.flag.startswith("--action_env=") and option.reason != "bazel_flags":
            doubled.append(option._replace(flag=option.flag.replace("--action_env=", "--repo_env=", 1)))
    return doubled


def _effective(facts: Facts, chosen: Iterable[Option]) -> list[str]:
    return rcfile.expand(facts.tree.rc_with(as_lines(chosen)), facts.host.system)


def _place_rc(facts: Facts, text: str) -> tuple[Path, str, tuple[str, ...]]:
    """The rc's path and content, and the startup options that make Bazel read it."""
    tree = facts.tree
    if rcfile.GENERATED in tree.rc and tree.writable:
        return tree.generated_rc, text, ()
    path = facts.state.generated / f"{short_hash(tree.frozen.name if tree.frozen else tree.root)}.bazelrc"
    return path, *rc_elsewhere(tree, text, path)


def rc_elsewhere(tree: Tree, text: str, path: Path) -> tuple[str, tuple[str, ...]]:
    """The content for an rc outside the checkout, and the startup options that make Bazel read it."""
    if rcfile.GENERATED not in tree.rc:
        return text, (f"--bazelrc={path}",)
    # The rc in the checkout cannot be overruled, only left out, so the tree's own is read from a copy.
    return _inlined(tree, text), ("--noworkspace_rc", "--nohome_rc", f"--bazelrc={path}")


def _inlined(tree: Tree, text: str) -> str:
    rows = tree.rc_text.splitlines()
    imports = (any(rcfile.imported(line, tree.root) == tree.generated_rc for line in rcfile.parse(row)) for row in rows)
    place = next((number for number, found in enumerate(imports) if found), len(rows))
    return "\n".join([*rows[:place], text, *rows[place + 1 :], f"try-import {rcfile.quote(tree.home_rc.as_posix())}\n"])
