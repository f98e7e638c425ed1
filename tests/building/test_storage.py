import json
import time

import pytest

from rig import obeying_file_modes, write
from tfbackend.systems import this_machine


def test_pruning_touches_only_what_we_made(tmp_path, cli):
    theirs = ["shared/cas/aa/entry", "state/notes.txt", "state/v1/rescued/a.whl", "state/v1/outputs/strange/file"]
    ours = {
        "state/v1/outputs/gone/DO_NOT_BUILD_HERE": "/deleted",
        "state/v1/outputs/live/DO_NOT_BUILD_HERE": str(tmp_path),
    }
    write(tmp_path, dict.fromkeys(theirs, "x") | ours)
    write(tmp_path, {"state/v1/containers/image/v1/rescued/b.whl": ""})
    assert "outputs of /deleted" in cli("cache")
    assert "outputs of /deleted" not in cli("cache", "prune")
    assert (tmp_path / "state/v1/outputs/live").exists()
    cli("cache", "prune", "--all", f"-Cdisk_cache={tmp_path}/shared")
    assert not (tmp_path / "state/v1/outputs/live").exists()
    assert all((tmp_path / name).exists() for name in [*theirs, "state/v1/rescued/b.whl"])


def test_pruning_everything_spares_a_users_files_in_folders_with_our_names(tmp_path, cli):
    folders = ("bazel/7.1.0", "builds/20240101-120000", "downloads/contents", "disk-cache/ac")
    ours = ["bazel/7.1.0/bazel", "builds/20240101-120000/log", "downloads/content_addressable/sha256/a/file"]
    state = write(tmp_path / "state/v1", dict.fromkeys([*ours, *(f"{folder}/mine" for folder in folders)], "x"))
    assert "freeing -" not in cli("cache", "prune", "--all")
    assert {path.parent for path in state.rglob("mine")} == {state / folder for folder in folders}
    assert not any((state / name).exists() for name in ours)


@pytest.mark.parametrize(
    ("state", "machine", "prune", "stays"),
    [
        ("running", "another-node", ["--all"], True),
        ("succeeded", "another-node", [], True),
        ("succeeded", "another-node", ["--all"], False),
        ("succeeded", this_machine(), [], False),
    ],
)
def test_the_outputs_of_a_checkout_on_another_node(tmp_path, cli, state, machine, prune, stays):
    record = {"format": 1, "started": 0, "updated": time.time(), "goal": "w", "checkout": "/local/tf", "log": "/l"}
    files = {"outputs/tf/DO_NOT_BUILD_HERE": "/local/tf"}
    files["builds/20240101-120000/record.json"] = json.dumps(record | {"state": state})
    files |= {"outputs/tf/tfbackend/machine": machine, f"disk-cache/cas/aa/{'a' * 64}": "x"}
    root = write(tmp_path / "state/v1", files)
    cli("cache", "prune", *prune)
    assert (root / "outputs/tf").exists() == stays
    assert any(root.glob("disk-cache/cas/*/*")) == (stays or not prune)


def test_a_build_notes_its_machine_beside_its_outputs(checkout):
    checkout.build()
    output_base = (checkout.root / "bazel-out").resolve().parents[2]
    assert (output_base / "tfbackend/machine").read_text() == this_machine()


def test_pruning_goes_on_past_what_another_user_has_made_private(tmp_path, cli):
    root = write(tmp_path / "state/v1", {"outputs/_/install/a/file": "", "pythons/patchelf/file": ""})
    (root / "outputs/_").chmod(0o555)
    with obeying_file_modes():
        assert "is another user's, so it stays" in cli("cache", "prune", "--all")
    assert not (root / "pythons").exists()
