"""The projects that a workspace can be, and how each is configured."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tfbackend.tree.recipe import Recipe


class Project(NamedTuple):
    name: str
    rc_name: str  # The file that its .bazelrc imports, and that we write.
    init_hints: tuple[str, ...]  # Settings to suggest in a new pyproject.toml.
    # It has a configure script of TensorFlow's family. So it is C++, and its rules read that script's variables.
    has_configure: bool = False
    # Its configure script is the full one, with `opt`, system libraries and workarounds for Windows.
    has_full_configure: bool = False
    default_wheel_name: str | None = None
    offers_clang_for_gpus: bool = False
    actions_run_host_python: bool = False  # Even where its Python is hermetic.


_COMMON_SETTINGS = (
    "opt = true         # For this CPU only.",
    "cuda = true        # For this machine's GPUs.",
    "jobs = 4           # `tfbackend plan` shows the default.",
)

TENSORFLOW = Project(
    "TensorFlow",
    ".tf_configure.bazelrc",
    _COMMON_SETTINGS,
    has_configure=True,
    has_full_configure=True,
    default_wheel_name="tensorflow",
    offers_clang_for_gpus=True,
)
XLA = Project("XLA", "xla_configure.bazelrc", _COMMON_SETTINGS, has_configure=True, actions_run_host_python=True)
OTHER = Project("another Bazel project", ".tf_configure.bazelrc", ('target = "//python:wheel"',))


def identify(root: Path, bazelrc: str, recipe: Recipe | None) -> Project:
    if recipe:
        return TENSORFLOW
    if (root / "xla").is_dir() and XLA.rc_name in bazelrc:
        return XLA
    return OTHER
