"""Makes the plan, by gathering the Bazel options of each topic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tfbackend.bazel.features import BazelFeatures
from tfbackend.errors import BackendError, collecting, raise_all
from tfbackend.plan import cuda, downloads, environment, naming, platforms, rc, remote, resources, shims
from tfbackend.plan.credentials import helper_options
from tfbackend.plan.fingerprint import fingerprint_options
from tfbackend.plan.model import Facts, Plan, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, user_options
from tfbackend.plan.python import python_options
from tfbackend.plan.switches import switch_options, xla_options
from tfbackend.plan.toolchain import choose_toolchain, compiler_wrapper, target_architecture, toolchain_options
from tfbackend.secrets import holds_secret


def make_plan(facts: Facts) -> Plan:
    """The plan for these facts, or one error that lists every mistake in them."""
    settings, tree, host = facts.settings, facts.tree, facts.host
    mistakes: list[BackendError] = []
    toolchain = Toolchain(hermetic=False, compiler=None)  # A fallback, so that the other topics are still checked.
    with collecting(mistakes):
        toolchain = choose_toolchain(facts)
    with collecting(mistakes):
        identity = naming.expected_identity(settings, tree, facts.recipe, host.system, facts.today)
    with collecting(mistakes):
        chosen = _spelled_for_bazel(rc.in_order(facts, _choose_options(facts, toolchain)), facts.bazel)
    raise_all(mistakes)

    rc_text = rc.render(chosen)
    effective = EffectiveOptions.of(tree, host.system, chosen)
    helpers = [downloads.downloader_rules(facts), *(each.helper(facts) for each in environment.all_credentials(facts))]
    helpers += [compiler_wrapper(facts, toolchain.compiler), *shims.shims(facts, toolchain)]
    return Plan(
        facts=facts,
        toolchain=toolchain,
        rc_text=rc_text,
        rc=rc.place_rc(tree, facts.state, rc_text),
        helpers=tuple(helper for helper in helpers if helper),
        options=effective,
        environment=environment.client_environment(facts, toolchain, effective),
        output_base=resources.output_base(facts),
        jobs=resources.jobs_in_effect(effective, host.cores),
        memory_watch=resources.memory_watch(facts, effective),
        identity=identity,
        tag=platforms.wheel_tag(settings, host.python, host.system, target_architecture(facts)),
        choices=tuple(cuda.cuda_choices(facts, toolchain, effective)),
    )


def _choose_options(facts: Facts, toolchain: Toolchain) -> list[Option]:
    """Every topic's options and then the user's own. Their order is the rc's, so a change to it can cost a compile."""
    chosen: list[Option] = []
    mistakes: list[BackendError] = []
    own = user_options(facts.settings)

    def add(topic: Callable[[], Iterable[Option]]) -> None:
        with collecting(mistakes):
            chosen.extend(list(topic()))

    add(lambda: switch_options(facts))
    add(lambda: toolchain_options(facts, toolchain))
    add(lambda: cuda.cuda_options(facts, toolchain))
    add(lambda: platforms.accelerator_options(facts, toolchain))
    add(lambda: platforms.platform_options(facts, toolchain))
    add(lambda: python_options(facts))
    add(lambda: naming.identity_options(facts.settings, facts.tree, facts.today))
    add(lambda: resources.resource_options(facts))
    add(lambda: resources.cache_options(facts))
    add(lambda: remote.remote_options(facts))
    add(lambda: helper_options(facts, environment.all_credentials(facts)))
    add(lambda: downloads.download_options(facts))
    add(lambda: xla_options(facts, toolchain))
    add(lambda: environment.exported_options(facts, toolchain))
    add(lambda: environment.environment_options(facts, toolchain))
    add(lambda: environment.passthrough_options(facts))
    before_shims = chosen + own
    add(lambda: shims.shim_options(facts, toolchain))
    add(lambda: fingerprint_options(facts, toolchain, EffectiveOptions.of(facts.tree, facts.host.system, before_shims)))
    raise_all([*mistakes, *rc.missing_configs(facts.tree, chosen + own), *_secrets_among(chosen)])
    return chosen + own


def _secrets_among(chosen: Iterable[Option]) -> Iterator[BackendError]:
    """An error for each option that would put a secret in the rc, whatever its source."""
    for option in chosen:
        if holds_secret(option.flag):
            yield BackendError(
                f"The rc, which Bazel prints, would hold a credential from {option.reason}: {option.flag}",
                "Take it out. Bazel reads logins from ~/.netrc.",
            )


def _spelled_for_bazel(chosen: list[Option], bazel: BazelFeatures) -> list[Option]:
    """The options, with variables spelled so that this Bazel's repository rules see them."""
    flags = {option.flag for option in chosen}
    spelled = []
    for option in chosen:
        name, _, variable = option.flag.partition("=")
        if name == "--repo_env" and not bazel.has_repo_env:
            spelled.append(option._replace(flag=f"--action_env={variable}"))
        else:
            spelled.append(option)
        for_rules = f"--repo_env={variable}"
        if name == "--action_env" and not bazel.rules_see_action_env and not option.raw and for_rules not in flags:
            spelled.append(option._replace(flag=for_rules))
    return spelled
