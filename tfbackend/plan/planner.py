"""The one function that makes a plan. It asks each topic's module for its options."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfbackend.bazel.features import BazelFeatures
from tfbackend.errors import BackendError, raise_all
from tfbackend.plan.accelerators import accelerator_options
from tfbackend.plan.caches import cache_options, disk_cache, output_base
from tfbackend.plan.cuda import cuda_choices, cuda_options
from tfbackend.plan.downloads import download_options, downloader_rules
from tfbackend.plan.environment import client_environment, environment_options, exported_options, passthrough_options
from tfbackend.plan.fingerprint import fingerprint_options
from tfbackend.plan.model import Facts, Plan, Toolchain
from tfbackend.plan.naming import expected_identity, identity_options
from tfbackend.plan.options import EffectiveOptions, Option, user_options
from tfbackend.plan.platforms import platform_options, wheel_tag
from tfbackend.plan.python import python_options
from tfbackend.plan.rc import in_order, missing_configs, place_rc, render
from tfbackend.plan.remote import credential_helper, remote_options
from tfbackend.plan.resources import job_count, resource_options
from tfbackend.plan.shims import shim_options, shims
from tfbackend.plan.switches import switch_options
from tfbackend.plan.toolchain import (
    choose_toolchain,
    compiler_options,
    compiler_wrapper,
    crosstool_options,
    linker_options,
    target_architecture,
)
from tfbackend.plan.xla import xla_options
from tfbackend.secrets import holds_secret


def make_plan(facts: Facts) -> Plan:
    settings, tree, host = facts.settings, facts.tree, facts.host
    toolchain = choose_toolchain(facts)
    chosen = _for_this_bazel(in_order(facts, _choose_options(facts, toolchain)), facts.bazel)
    rc_text = render(chosen)
    effective = EffectiveOptions.of(tree, host.system, chosen)
    helpers = [downloader_rules(facts), credential_helper(facts), compiler_wrapper(facts, toolchain.compiler)]
    helpers += shims(facts, toolchain)
    return Plan(
        facts=facts,
        toolchain=toolchain,
        rc_text=rc_text,
        rc=place_rc(tree, facts.state, rc_text),
        helpers=tuple(helper for helper in helpers if helper),
        options=effective,
        environment=client_environment(facts, toolchain, effective),
        output_base=output_base(facts),
        disk_cache=disk_cache(settings, facts.state),
        jobs=job_count(facts),
        identity=expected_identity(settings, tree, facts.recipe, host.system, facts.today),
        tag=wheel_tag(settings, host.python, host.system, target_architecture(facts)),
        choices=tuple(cuda_choices(facts, toolchain, effective)),
    )


def _choose_options(facts: Facts, toolchain: Toolchain) -> list[Option]:
    """Every topic's options and then the user's own, or else all their mistakes together."""
    chosen: list[Option] = []
    mistakes: list[BackendError] = []

    def add(topic: Iterable[Option]) -> None:
        try:
            chosen.extend(list(topic))
        except BackendError as mistake:
            mistakes.append(mistake)

    add(switch_options(facts))
    add(compiler_options(facts, toolchain.compiler))
    add(crosstool_options(facts))
    add(linker_options(facts, toolchain.compiler))
    add(cuda_options(facts, toolchain))
    add(accelerator_options(facts, toolchain))
    add(platform_options(facts, toolchain))
    add(python_options(facts))
    add(identity_options(facts.settings, facts.tree, facts.today))
    add(resource_options(facts))
    add(cache_options(facts))
    add(remote_options(facts))
    add(download_options(facts))
    add(xla_options(facts, toolchain))
    own = user_options(facts.settings)
    add(exported_options(facts, toolchain))
    add(environment_options(facts, toolchain))
    add(passthrough_options(facts))
    so_far = EffectiveOptions.of(facts.tree, facts.host.system, chosen + own)
    add(shim_options(facts, toolchain))
    add(fingerprint_options(facts, toolchain, so_far))
    raise_all([*mistakes, *missing_configs(facts.tree, chosen + own), *_secrets_among(chosen)])
    return chosen + own


def _secrets_among(chosen: Iterable[Option]) -> Iterator[BackendError]:
    """The last guard of the rc, for whatever brought a secret this far."""
    for option in chosen:
        if holds_secret(option.flag):
            yield BackendError(
                f"The rc, which Bazel prints, would hold a credential from {option.reason}: {option.flag}",
                "Take it out. Bazel reads logins from ~/.netrc.",
            )


def _for_this_bazel(chosen: list[Option], bazel: BazelFeatures) -> list[Option]:
    """The options, with variables spelled so that this Bazel's repository rules see them."""
    flags = {option.flag for option in chosen}

    def is_repeated(variable: str) -> bool:
        return f"--repo_env={variable}" in flags

    spelled = []
    for option in chosen:
        name, _, variable = option.flag.partition("=")
        if name == "--repo_env" and not bazel.has_repo_env:
            spelled.append(option._replace(flag=f"--action_env={variable}"))
        else:
            spelled.append(option)
        if name == "--action_env" and not bazel.rules_see_action_env and not option.raw and not is_repeated(variable):
            spelled.append(option._replace(flag=f"--repo_env={variable}"))
    return spelled
