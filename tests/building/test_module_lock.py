import subprocess

import pytest

from rig import write
from rig.hosts import plan_for
from tfbackend.building.module_lock import keep_lock, supply_lock_for_offline
from tfbackend.state.bundle import Bundle

LOCK = "MODULE.bazel.lock"


@pytest.mark.parametrize(("ignored", "left"), [(None, "own"), ("", "own"), (LOCK, "prefetched")])
def test_a_prefetched_lock_replaces_only_one_that_git_ignores(tree, tmp_path, ignored, left):
    root, bundle = tree("master", {LOCK: "prefetched"}), Bundle(tmp_path / "bundle")
    bundle.mark(complete=True)
    keep_lock(plan_for(root).facts, bundle.root)
    write(root, {LOCK: "own", ".gitignore": LOCK if ignored is None else ignored})
    if ignored is not None:
        subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
    supply_lock_for_offline(plan_for(root, offline=str(bundle.root)).facts)
    assert (root / LOCK).read_text() == left


def test_a_lock_that_may_hold_a_login_is_not_copied(tree, tmp_path, capsys):
    root = tree("master", {LOCK: "{}", ".bazelrc.user": "common --registry=https://me:hunter2@registry.test\n"})
    keep_lock(plan_for(root).facts, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
    assert "~/.netrc" in capsys.readouterr().err
