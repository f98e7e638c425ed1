"""A toolchain of the user's own, and the architecture that the build is for."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, config, repo_env
from tfbackend.settings.configure_variables import COMPILER_VARIABLES
from tfbackend.systems import ARCHITECTURES

# The toolchains that Bazel and the tree generate around the compiler that we name.
_MADE_FROM_OUR_CHOICE = re.compile(r"@+(local_config_(cc|apple_cc|cuda|rocm|sycl)|bazel_tools)//.*|")
_RESOLUTION = "incompatible_enable_cc_toolchain_resolution"
_BAZELS_CPUS = {
    **ARCHITECTURES,
    **dict.fromkeys(("k8", "darwin", "darwin_x86_64", "x64_windows"), "x86_64"),
    **dict.fromkeys(("darwin_arm64", "arm64_windows", "x64_arm64_windows", "arm64-v8a"), "aarch64"),
    **dict.fromkeys(("arm", "armhf", "armeabi", "armeabi-v7a"), "armv7l"),
    **dict.fromkeys(("x86", "piii"), "i686"),
    "ppc": "ppc64le",
}


def custom_crosstool(facts: Facts) -> str | None:
    """The label of a toolchain that brings its own compiler."""
    label = "".join(facts.requested().values("crosstool_top")[-1:])
    return None if _MADE_FROM_OUR_CHOICE.fullmatch(label) else label


def crosstool_options(facts: Facts) -> Iterator[Option]:
    """What makes the tree and Bazel use a custom crosstool, which each would otherwise pass over."""
    if not custom_crosstool(facts):
        return
    requested = facts.requested()
    resolution_is_stated = any(_RESOLUTION in flag for flag in requested.flags) or requested.values("extra_toolchains")
    if "clang_local" in facts.tree.configs:
        yield config("clang_local", "a custom crosstool")
    elif facts.bazel.ignores_crosstool_unless_told and not resolution_is_stated:
        yield Option(f"--no{_RESOLUTION}", "a custom crosstool")
    for name in COMPILER_VARIABLES:  # Its rules, or the tree's for a GPU, may read them.
        if facts.host.environ.get(name) and name not in requested.variables:
            yield repo_env(name, facts.host.environ[name], f"the variable {name}")


def target_architecture(facts: Facts) -> str:
    """The architecture that `--cpu` names, or else this machine's."""
    cpu = "".join(facts.requested().values("cpu")[-1:])
    return _BAZELS_CPUS.get(cpu, facts.host.architecture)
