import pytest

from rig import write
from tfbackend.bazel.find import find_bazel
from tfbackend.settings.model import Settings
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.tree.model import read_tree


@pytest.mark.parametrize(
    ("programs", "chosen"),
    [
        ({"a/bazel": "echo bazel 7.3.2", "b/bazel": "echo 'bazel 7.4.1- (@non-git)'"}, "b/bazel"),
        ({"a/bazel": "echo bazel 7.3.2", "b/bazelisk": "echo bazel $USE_BAZEL_VERSION"}, "b/bazelisk"),
        (
            {"a/bazelisk": "echo bazel $USE_BAZEL_VERSION", "v1/bazel/7.4.1/bazel": "echo bazel 7.4.1"},
            "v1/bazel/7.4.1/bazel",
        ),
        ({"a/bazel": "echo bazel 7.4.10"}, None),
    ],
)
def test_only_the_pinned_version_is_chosen(tree, tmp_path, monkeypatch, programs, chosen):
    write(tmp_path, {name: f"#!/bin/sh\n{text}" for name, text in programs.items()})
    monkeypatch.setenv("PATH", f"{tmp_path}/a:{tmp_path}/b")
    found = find_bazel(Settings(), read_tree(tree()), State.locate(tmp_path), Cache())
    assert (found and found.program) == (chosen and tmp_path / chosen)
