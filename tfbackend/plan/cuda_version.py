"""The one answer to "which CUDA, and for which GPUs?", which the rc, the metadata and the checks all take.

Each function is given `config`, the tree's config for the chosen compilers, since that may bring a version of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.plan import cuda_tables, options, rc
from tfbackend.plan.model import Facts
from tfbackend.plan.options import EffectiveOptions, Option, repo_env, user_options
from tfbackend.rc_syntax import BUILD_SCOPES
from tfbackend.settings import kinds
from tfbackend.settings.kinds import Capability
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

VERSION = "HERMETIC_CUDA_VERSION"
_CAPABILITIES, _LOCAL_CAPABILITIES = "HERMETIC_CUDA_COMPUTE_CAPABILITIES", "TF_CUDA_COMPUTE_CAPABILITIES"
# Left unset, the tree would fall back to 3.5 alone, which CUDA 12 no longer compiles.
_FALLBACK_CAPABILITIES = "3.5,7.0,7.5"


class Cuda(NamedTuple):
    version: Numbers  # Empty if it is unknown.
    capabilities: tuple[Capability, ...]


def choose_cuda(facts: Facts, config: str) -> Cuda:
    """What Bazel will build for: our choice, unless a later flag or rc file of the user's has the last word."""
    version = numbers(overruling(facts, config, VERSION)) or wanted_version(facts, config)
    return Cuda(version, _capabilities(facts, config, version))


def overruling(facts: Facts, config: str, variable: str) -> str:
    """The value that a variable ends up with whatever we write, if it has such."""
    if variable.startswith("HERMETIC_") and not facts.tree.features.hermetic_cuda:
        return ""
    return _variables_with(facts, [options.config(config, ""), repo_env(variable, "", "")])[variable]


def capabilities_variable(facts: Facts) -> str:
    return _CAPABILITIES if facts.tree.features.hermetic_cuda else _LOCAL_CAPABILITIES


def configured_variables(facts: Facts, *configs: str) -> dict[str, str]:
    """The variables as these configs leave them, and then the user's own configs, flags and rc files."""
    return _variables_with(facts, (options.config(name, "") for name in configs))


def _variables_with(facts: Facts, ours: Iterable[Option]) -> dict[str, str]:
    as_in_the_rc = rc.in_order(facts, [*ours, *user_options(facts.settings)])
    return EffectiveOptions.of(facts.tree, facts.host.system, as_in_the_rc).variables


def configured_version(facts: Facts, config: str) -> Numbers:
    """The CUDA that a hermetic tree would download if we named none."""
    return numbers(configured_variables(facts, config).get(VERSION, ""))


def version_configs(facts: Facts, config: str, cuda: Numbers) -> list[str]:
    """The tree's own config for another major version of CUDA, which brings matching libraries and GPUs."""
    name = f"cuda{dotted(cuda[:1])}_version"
    if name in facts.tree.configs and cuda[:1] != configured_version(facts, config)[:1]:
        return [name]
    return []


def exact_version(facts: Facts, library: str, given: str) -> Numbers:
    """What a version such as 13 or 12.6 means to a tree that downloads: the newest of that series on offer."""
    series = numbers(given)
    if not facts.tree.features.hermetic_cuda:
        return series
    return facts.cuda_offer.newest_of(library, series) or cuda_tables.last_of_series(library, series)


def wanted_version(facts: Facts, config: str) -> Numbers:
    """The CUDA that the settings, the machine and the tree lead to, or () if it is unknown."""
    settings, hermetic = facts.settings, facts.tree.features.hermetic_cuda
    toolkit = facts.host.cuda if settings.cuda_path or not hermetic else None
    names_only_its_major = toolkit and numbers(settings.cuda_version or "") == toolkit.version[:1]
    if settings.cuda_version and not names_only_its_major:
        return exact_version(facts, "CUDA", settings.cuda_version)
    if toolkit and not hermetic:
        return toolkit.version
    default = configured_version(facts, config) or _tested_version(facts)
    if toolkit:
        return _version_for_toolkit(facts, toolkit.version[:2], default)
    if hermetic and default and not _user_chose_version(facts, config):
        return _capable_version(facts, default)
    return default


def _version_for_toolkit(facts: Facts, series: Numbers, default: Numbers) -> Numbers:
    """The version for a local toolkit. It reports only major.minor, so the oldest such version is assumed."""
    if default[:2] == series:
        return default
    listed = facts.tree.cuda_list.versions.get("CUDA", [])
    return next((version for version in listed if version[:2] == series), (*series, 0))


def _capable_version(facts: Facts, default: Numbers) -> Numbers:
    """The default if it supports the GPUs, or else the listed version that does and is nearest to it.

    Only the tree's own files count here, so that the choice is the same whether or not a download succeeds.
    """
    gpus, listed = [each.number for each in wanted_capabilities(facts)], facts.tree.cuda_list

    def supports_gpus(version: Numbers) -> bool:
        return all(cuda_tables.compiles_for(version, gpu) for gpu in gpus)

    if supports_gpus(default):
        return default
    known = list(listed.versions.get("CUDA", []))
    oldest_capable = max(map(cuda_tables.first_cuda, gpus))
    if not listed.is_complete and oldest_capable > default:  # The real list goes on to newer ones, but not to older.
        known.append(cuda_tables.last_of_series("CUDA", oldest_capable))
    able = sorted(filter(supports_gpus, known))
    if newer := [version for version in able if version > default]:
        return newer[0]
    return able[-1] if able else default


def _tested_version(facts: Facts) -> Numbers:
    tested = tested_configuration(facts.tree.release, facts.host.system)
    return numbers(tested.cuda) if tested and tested.cuda else ()


def _user_chose_version(facts: Facts, config: str) -> bool:
    """Whether a config, a flag or an rc file of the user's names a version, if only the tree's default."""
    trees_own = EffectiveOptions.of_config(facts.tree, config).variables
    in_rc = [word for line in facts.tree.rc if line.scope in BUILD_SCOPES for word in line.words]
    is_pinned = any(f"{VERSION}=" in flag for flag in (*in_rc, *facts.settings.bazel_flags))
    return is_pinned or configured_variables(facts, config).get(VERSION) != trees_own.get(VERSION)


def wanted_capabilities(facts: Facts) -> tuple[Capability, ...]:
    return facts.settings.compute_capabilities or tuple(map(Capability, facts.host.gpus))


def _capabilities(facts: Facts, config: str, cuda: Numbers) -> tuple[Capability, ...]:
    """The GPUs that were asked for or found, or else those in the tree's list that this CUDA can compile for."""
    if listed := overruling(facts, config, capabilities_variable(facts)):
        return _parsed(listed)
    if wanted := wanted_capabilities(facts):
        return wanted
    # Most trees have their list only in `cuda_clang`, and it suits nvcc as well.
    seen = configured_variables(facts, "cuda_clang")
    seen = seen | configured_variables(facts, config, *version_configs(facts, config, cuda))
    defaults = _parsed(seen.get(_CAPABILITIES) or seen.get(_LOCAL_CAPABILITIES) or _FALLBACK_CAPABILITIES)
    return tuple(each for each in defaults if not cuda or cuda_tables.compiles_for(cuda, each.number))


def _parsed(capabilities: str) -> tuple[Capability, ...]:
    try:
        return kinds.capabilities(capabilities)
    except ValueError as error:
        raise BackendError(
            f"The list of capabilities in the rc files {error}.", "Correct it, or set `compute_capabilities`."
        ) from None
