from rig import write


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
