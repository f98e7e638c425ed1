"""Puts options in the order that gives each its effect, and refuses configs that the tree lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfbackend import rcfile
from tfbackend.errors import BackendError, closest, nearest
from tfbackend.plan.effective import EffectiveOptions
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, as_lines, config
from tfbackend.tree.model import Tree

_INSTEAD = {
    "mkl": "Remove `mkl`: recent trees build oneDNN in, and TF_ENABLE_ONEDNN_OPTS=1 turns it on at run time.",
    "v1": "Remove `v1` and use tf.compat.v1, or build 2.13 or older.",
    "tensorrt": "Remove `tensorrt`, or build 2.17 or older.",
    "win_clang": 'Set compiler = "msvc".',
    "cuda_clang": 'Set cuda_compiler = "nvcc".',
    **dict.fromkeys(("noaws", "nohdfs"), "Remove it: trees that lack it no longer build that file system."),
    "dbg": 'Use bazel_flags = "-c dbg".',
}


def missing_configs(tree: Tree, chosen: Sequence[Option]) -> Iterator[BackendError]:
    known = tree.configs | rcfile.configs(as_lines(chosen))
    for option in chosen:
        if option.config and option.config not in known:
            suggestion = nearest(option.config, known) if option.typed and closest(option.config, known) else ""
            removal = f"Remove it from `{option.reason}`." if option.typed else f"Remove `{option.reason}`."
            yield BackendError(
                f"`{option.reason}` needs the config `{option.config}`, which this tree does not define.",
                _INSTEAD.get(option.config) or suggestion or removal,
            )


def in_order(facts: Facts, chosen: Sequence[Option]) -> list[Option]:
    """Configs, then values, then raw flags: a config expands where it stands, and the last value wins."""
    configs = [option for option in chosen if option.config and not option.raw]
    values = [option for option in chosen if not option.config and not option.raw]
    raw_flags = [option for option in chosen if option.raw]
    ordered = _with_cuda_wheel(facts.tree, [*_each_once(facts, configs), *values, *raw_flags])
    startup = [option for option in ordered if option.scope == "startup"]
    test = [option for option in ordered if option.scope == "test"]
    build = [option for option in ordered if option.scope not in ("startup", "test")]
    return [*startup, *build, *test]


def _each_once(facts: Facts, configs: Sequence[Option]) -> list[Option]:
    """The configs that are not in force anyway. One that is expanded twice draws a warning and doubles its flags."""
    in_force = set(EffectiveOptions.of(facts.tree, facts.host.system).values("config"))
    for option in configs:
        in_force.update(_included_by(facts.tree, option))
    in_force.discard("opt")  # Whatever else names it, this is where it is defined.
    by_name = {option.config: option for option in configs if option.config not in in_force}
    return list(by_name.values())


def _with_cuda_wheel(tree: Tree, ordered: list[Option]) -> list[Option]:
    """The options with `cuda_wheel` after the last that turns on `cuda`, since it undoes part of that."""

    def turns_on(option: Option, name: str) -> bool:
        return name == option.config or name in _included_by(tree, option)

    if not tree.recipe or "cuda_wheel" not in tree.configs:
        return ordered
    last = max((place for place, option in enumerate(ordered) if turns_on(option, "cuda")), default=None)
    if last is None or any(turns_on(option, "cuda_wheel") for option in ordered[last:]):
        return ordered
    return [*ordered[: last + 1], config("cuda_wheel", "cuda"), *ordered[last + 1 :]]


def _included_by(tree: Tree, option: Option) -> list[str]:
    """The configs inside the one that an option names."""
    return EffectiveOptions.of_config(tree, option.config).values("config") if option.config else []
