"""Puts options in the order that gives each its effect, and refuses configs that the tree lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfbackend import rcfile
from tfbackend.errors import BackendError, nearest
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, as_lines, config

_INSTEAD = {
    "mkl": "Remove `mkl`: recent trees build oneDNN in, and TF_ENABLE_ONEDNN_OPTS=1 turns it on at run time.",
    "v1": "Remove `v1` and use tf.compat.v1, or build 2.13 or older.",
    "tensorrt": "Remove `tensorrt`, or build 2.17 or older.",
    "win_clang": 'Set compiler = "msvc".',
    "cuda_clang": 'Set cuda_compiler = "nvcc".',
    "dbg": 'Use bazel_flags = "-c dbg".',
}


def missing_configs(facts: Facts, chosen: Sequence[Option]) -> Iterator[BackendError]:
    known = facts.tree.configs | rcfile.configs(as_lines(chosen))
    for option in chosen:
        if option.config and option.config not in known:
            typed = option.reason in ("configs", "bazel_flags")
            otherwise = nearest(option.config, known) if typed else ""
            yield BackendError(
                f"`{option.reason}` needs the config `{option.config}`, which this tree does not define.",
                _INSTEAD.get(option.config) or otherwise or f"Remove `{option.reason}`.",
            )


def in_order(facts: Facts, chosen: Sequence[Option]) -> list[Option]:
    """A config expands where it stands and the last value wins: so configs, then values, then raw flags."""
    ours = [option for option in chosen if option.reason != "bazel_flags"]
    configs = [option for option in ours if option.config]
    # A config that is expanded twice draws a warning and doubles its flags.
    taken = set(rcfile.values(rcfile.expand(facts.tree.rc, facts.host.system), "config"))
    taken.update(name for option in configs for name in _within(facts, option)[1:])
    ordered = [
        *{option.config: option for option in configs if option.config not in taken or option.config == "opt"}.values(),
        *(option for option in ours if not option.config),
        *(option for option in chosen if option.reason == "bazel_flags"),
    ]
    # cuda_wheel undoes part of cuda, so it follows the last thing that expands to that.
    after = [place for place, option in enumerate(ordered) if "cuda" in _within(facts, option)]
    if facts.tree.kind == "tensorflow" and "cuda_wheel" in facts.tree.configs and after:
        last = ordered[after[-1] :]
        if not any("cuda_wheel" in _within(facts, option) for option in last):
            ordered.insert(after[-1] + 1, config("cuda_wheel", "cuda"))
    return sorted(ordered, key=lambda option: (option.scope != "startup", option.scope == "test"))


def _within(facts: Facts, option: Option) -> list[str]:
    """The config that an option names, and then those inside it."""
    if not option.config:
        return []
    return [option.config, *rcfile.values(rcfile.expand(facts.tree.rc, config=option.config), "config")]
