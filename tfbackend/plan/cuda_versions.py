"""Which CUDA a build gets, and which GPUs it compiles for."""

from __future__ import annotations

from tfbackend.errors import BackendError
from tfbackend.plan import cuda_tables
from tfbackend.plan.model import Facts
from tfbackend.plan.options import EffectiveOptions
from tfbackend.rc_syntax import BUILD_SCOPES
from tfbackend.settings import kinds
from tfbackend.settings.kinds import Capability
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

_VERSION = "HERMETIC_CUDA_VERSION"
# Left unset, the tree would fall back to 3.5 alone, which CUDA 12 no longer compiles.
_FALLBACK_CAPABILITIES = "3.5,7.0,7.5"


def cuda_variables(facts: Facts, *configs: str) -> dict[str, str]:
    """The variables as the tree's CUDA configs leave them, and then the user's own configs, flags and rc files."""
    return facts.requested("cuda_clang", "cuda", *configs).variables


def configured_version(facts: Facts) -> Numbers:
    """The CUDA that a hermetic tree would download if we named none."""
    return numbers(cuda_variables(facts).get(_VERSION, ""))


def version_configs(facts: Facts, cuda: Numbers) -> list[str]:
    """The tree's own config for another major version of CUDA, which brings matching libraries and GPUs."""
    name = f"cuda{dotted(cuda[:1])}_version"
    if name in facts.tree.configs and cuda[:1] != configured_version(facts)[:1]:
        return [name]
    return []


def exact_version(facts: Facts, library: str, given: str) -> Numbers:
    """What a version such as 12.6 means to a tree that downloads: the newest of that series that it lists."""
    listed, series = facts.tree.cuda_downloads, numbers(given)
    if not facts.tree.features.hermetic_cuda:
        return series
    return listed.newest_of(library, series) or cuda_tables.last_of_series(library, series)


def choose_version(facts: Facts) -> Numbers:
    """The CUDA version, or () if it is unknown."""
    settings, toolkit = facts.settings, facts.host.cuda
    hermetic = facts.tree.features.hermetic_cuda
    if settings.cuda_version:
        return exact_version(facts, "CUDA", settings.cuda_version)
    if toolkit and not hermetic:
        return toolkit.version
    default = configured_version(facts) or _tested_version(facts)
    if toolkit and settings.cuda_path:
        return _version_for_toolkit(facts, toolkit.version[:2], default)
    if hermetic and default and not _user_chose_version(facts):
        return _capable_version(facts, default)
    return default


def _version_for_toolkit(facts: Facts, series: Numbers, default: Numbers) -> Numbers:
    """The version for a local toolkit. That tells only major.minor, so the wheel can require only the oldest such."""
    if default[:2] == series:
        return default
    listed = facts.tree.cuda_downloads.versions.get("CUDA", [])
    return next((version for version in listed if version[:2] == series), (*series, 0))


def _capable_version(facts: Facts, default: Numbers) -> Numbers:
    """The default if it supports the GPUs, or else the listed version that does and is nearest to it."""
    gpus, listed = [each.number for each in _wanted_capabilities(facts)], facts.tree.cuda_downloads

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


def companion_version(facts: Facts, variable: str, oldest: Numbers) -> Numbers:
    """The oldest listed version of a library that is new enough for this CUDA, or failing that the best there is."""
    listed = facts.tree.cuda_downloads
    versions = listed.versions.get(variable.removeprefix("HERMETIC_").removesuffix("_VERSION"), [])
    best = versions[-1] if versions and listed.is_complete else oldest
    return next((version for version in versions if version >= oldest), best)


def choose_capabilities(facts: Facts, cuda: Numbers) -> tuple[Capability, ...]:
    """The GPUs that were asked for or found, or else those in the tree's list that this CUDA can compile for."""
    if wanted := _wanted_capabilities(facts):
        return wanted
    seen = cuda_variables(facts, *version_configs(facts, cuda))
    listed = (
        seen.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES")
        or seen.get("TF_CUDA_COMPUTE_CAPABILITIES")
        or _FALLBACK_CAPABILITIES
    )
    try:
        defaults = kinds.capabilities(listed)
    except ValueError as error:
        raise BackendError(f"The tree's list of capabilities {error}.", "Set `compute_capabilities`.") from None
    if not cuda:
        return defaults
    return tuple(each for each in defaults if cuda_tables.compiles_for(cuda, each.number))


def _wanted_capabilities(facts: Facts) -> tuple[Capability, ...]:
    return facts.settings.compute_capabilities or tuple(map(Capability, facts.host.gpus))


def _tested_version(facts: Facts) -> Numbers:
    tested = tested_configuration(facts.tree.release, facts.host.system)
    return numbers(tested.cuda) if tested and tested.cuda else ()


def _user_chose_version(facts: Facts) -> bool:
    """Whether a config, a flag or an rc file of the user's names a version, if only the tree's default."""
    trees_own = EffectiveOptions.of_config(facts.tree, "cuda").variables
    in_rc = [word for line in facts.tree.rc if line.scope in BUILD_SCOPES for word in line.words]
    is_pinned = any(f"{_VERSION}=" in flag for flag in (*in_rc, *facts.settings.bazel_flags))
    return is_pinned or cuda_variables(facts).get(_VERSION) != trees_own.get(_VERSION)
