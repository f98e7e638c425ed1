"""XLA, from its own checkout or from the copy inside TensorFlow. Its outputs stay where Bazel puts them."""

from __future__ import annotations

from pathlib import Path

from tfbackend.errors import BackendError
from tfbackend.tree.model import VENDORED_XLA, Tree, workspace_file_in
from tfbackend.tree.project import XLA

ALL_OF_XLA = "//xla/..."


def xla_workspace(checkout: Path) -> Path:
    vendored = checkout / VENDORED_XLA
    return vendored if workspace_file_in(vendored) else checkout


def check_is_xla(tree: Tree) -> None:
    if tree.project is not XLA:
        raise BackendError(
            f"{tree.root} is not an XLA checkout, and has none in third_party/xla.",
            "Use an XLA checkout, or a TensorFlow whose XLA imports xla_configure.bazelrc.",
        )
