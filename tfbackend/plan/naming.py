"""Passes the wheel's name and version to the tree, and predicts what the built wheel will be called."""

from __future__ import annotations

from collections.abc import Mapping

from packaging.version import InvalidVersion, Version

from tfbackend import rc_syntax
from tfbackend.errors import BackendError
from tfbackend.plan.options import EffectiveOptions, Option, config, repo_env, user_options
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.identity import LABEL, Identity, with_label
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe

_VARIABLES = {
    "wheel_name": "WHEEL_NAME",
    "wheel_type": "ML_WHEEL_TYPE",
    "build_date": "ML_WHEEL_BUILD_DATE",
    "git_hash": "ML_WHEEL_GIT_HASH",
    "version_suffix": "ML_WHEEL_VERSION_SUFFIX",
}
_USED_BY_TYPE = {
    "snapshot": (),
    "release": ("version_suffix",),
    "nightly": ("build_date",),
    "custom": ("build_date", "git_hash", "version_suffix"),
}


def identity_options(settings: Settings, tree: Tree, today: str) -> list[Option]:
    given = {name: getattr(settings, name) for name in _VARIABLES if getattr(settings, name)}
    if tree.sdist_identity:
        frozen = {name: tree.sdist_identity.variables.get(variable, "") for name, variable in _VARIABLES.items()}
        values = frozen | given
    else:
        values = _with_defaults(given, settings, tree, today)
    # A tree may have a part such as `-rc0` by default. A version of a chosen type has only the parts that were given.
    defaults = rc_syntax.variables(rc_syntax.expand(rc_syntax.parse(tree.bazelrc)))
    parts = _USED_BY_TYPE.get(values.get("wheel_type", ""), ())
    cleared = [name for name in parts if not values.get(name) and defaults.get(_VARIABLES[name])]
    return [
        *(repo_env(_VARIABLES[name], value, name) for name, value in values.items() if value),
        *(repo_env(_VARIABLES[name], "", "wheel_type") for name in cleared),
    ]


def identifying_options(settings: Settings, tree: Tree, system: System, today: str) -> EffectiveOptions:
    """The options that affect the wheel's metadata, raw flags and .bazelrc.user included. No host is needed."""
    ours = [config("cuda", "cuda")] if settings.cuda else []
    own = user_options(settings)
    ours += [*(option for option in own if not option.raw), *identity_options(settings, tree, today)]
    if settings.cuda and settings.cuda_version:
        ours.append(repo_env("HERMETIC_CUDA_VERSION", settings.cuda_version, "cuda_version"))
    return EffectiveOptions.of(tree, system, [*ours, *(option for option in own if option.raw)])


def identity_as_built(settings: Settings, tree: Tree, recipe: Recipe | None, system: System, today: str) -> Identity:
    """The name and version that the tree's wheel rule will give, before any `label`."""
    seen = identifying_options(settings, tree, system, today).variables
    variables = {variable: seen[variable] for variable in _VARIABLES.values() if seen.get(variable)}
    known_recipe = recipe is not None and (recipe == tree.recipe or recipe.setup_script is not None)
    if not known_recipe or not tree.version:
        name = variables.get("WHEEL_NAME") if settings.wheel_name else None
        return Identity(name, None, variables)
    version = tree.version
    if tree.features.typed_versions:
        version += _version_ending(variables)
    return Identity(variables.get("WHEEL_NAME", "tensorflow"), _normalised(version, tree), variables)


def expected_identity(settings: Settings, tree: Tree, recipe: Recipe | None, system: System, today: str) -> Identity:
    """The name and version of the delivered wheel: as built, and then with its `label`."""
    identity = identity_as_built(settings, tree, recipe, system, today)
    if label := settings.label or (tree.sdist_identity and tree.sdist_identity.label):
        version = identity.version and with_label(identity.version, label)
        identity = Identity(identity.name, version, identity.variables | {LABEL: label})
    if tree.sdist_identity and identity.version and not identity.is_named_as(tree.sdist_identity):
        raise BackendError(
            f"This sdist is {tree.sdist_identity.name} {tree.sdist_identity.version}, but the settings ask for "
            f"{identity.name} {identity.version}. An sdist's name and version cannot change.",
            "Build from the checkout (`--wheel` with build or uv), or make the sdist with the same settings.",
        )
    return identity


def _with_defaults(given: Mapping[str, str], settings: Settings, tree: Tree, today: str) -> dict[str, str]:
    """The settings that name a wheel, with those that follow from them. Any that would be ignored is refused."""
    values = dict(given)
    if default_name := tree.project.default_wheel_name:
        values.setdefault("wheel_name", f"{default_name}_tpu" if settings.tpu else default_name)
    versioning = [name for name in values if name != "wheel_name"]
    if not versioning:
        return values
    if tree.version and not tree.features.typed_versions:
        raise BackendError(
            f"This tree takes its version, {tree.version}, from setup.py alone, and not from {_listed(versioning)}.",
            'For an ending such as +avx2, use label = "avx2". Otherwise edit _VERSION in that file.',
        )
    wheel_type = values.setdefault("wheel_type", "custom")
    if unused := [name for name in versioning if name not in ("wheel_type", *_USED_BY_TYPE[wheel_type])]:
        raise BackendError(
            f"A {wheel_type} version has no place for {_listed(unused)}.", 'Remove that, or set wheel_type = "custom".'
        )
    if wheel_type == "nightly":
        values.setdefault("build_date", today)
    return values


def _listed(settings: list[str]) -> str:
    return " or ".join(f"`{name}`" for name in settings)


def _version_ending(variables: Mapping[str, str]) -> str:
    """What the tree will add to its version, given these variables."""
    wheel_type = variables.get("ML_WHEEL_TYPE", "snapshot")
    if wheel_type not in _USED_BY_TYPE:
        raise BackendError(f"ML_WHEEL_TYPE is {wheel_type!r} in an rc file.", f"Use one of {', '.join(_USED_BY_TYPE)}.")
    if wheel_type == "snapshot":
        return ".dev0+selfbuilt"
    used = {name: variables.get(_VARIABLES[name], "") for name in _USED_BY_TYPE[wheel_type]}
    ending = ""
    if date := used.get("build_date"):
        ending += f".dev{date}"
    if commit := used.get("git_hash"):
        ending += f"+{commit.lstrip('0')[:9]}"
    ending += used.get("version_suffix", "")
    return ending.replace("-", "")


def _normalised(version: str, tree: Tree) -> str:
    """The version in its normal form, which must also be the form in which Bazel expects the file."""
    try:
        normal = str(Version(version))
    except InvalidVersion:
        raise BackendError(
            f"The wheel's version would be {version!r}, which is not valid.",
            'Make `version_suffix` a PEP 440 ending, such as "rc1", ".post1" or "+avx2".',
        ) from None
    if tree.features.typed_versions and normal != version:
        raise BackendError(
            f"The wheel's version would be {version!r}, and the last action would fail because setuptools "
            f"writes it as {normal!r}.",
            "Spell `version_suffix` that way.",
        )
    return normal
