"""What counts as an edit during a build, and which outputs it makes stale. The outputs here are staged."""

import pytest

from rig import tools, write
from rig.checkout import wait_until
from rig.hosts import plan_for
from tfbackend.building.staleness import Edits
from tfbackend.files import last_changed

OBJECTS = {"own": "lite/types.h", "system": "/usr/include/sys/types.h", "other": "external/dep/types.h"}


@pytest.fixture
def stale_after(tree, tmp_path):
    """Writes files while a staged build runs, and gives the names of the outputs that the next would delete."""
    files = {
        ".gitignore": "/ignored/\n",
        "lite/types.h": "",
        "lite/BUILD": 'filegroup(srcs = glob(["data/**/*.json"]))',
    }
    root = tree(extra=files)
    tools.run("git", "init", "--quiet", root)
    dependency = write(tmp_path / "dep", {"types.h": ""})
    plan = plan_for(root, state_dir=str(tmp_path / "state"), bazel_flags=f"--override_repository=dep={dependency}")
    (plan.output_base / "external").mkdir(parents=True)
    (plan.output_base / "external/dep").symlink_to(dependency)

    def run(*names):
        edits = Edits(plan)
        wait_until(lambda: edits.start() > last_changed(dependency / "types.h"))
        started = edits.start()
        outputs = {f"_objs/{name}.d": f"{name}.o: {header}" for name, header in OBJECTS.items()}
        outputs |= {f"_objs/{name}.o": "" for name in OBJECTS} | {"library.so": ""}
        write(plan.output_base / "execroot/main/bazel-out/k8-opt/bin", outputs)
        write(root, dict.fromkeys(names, "edited"))
        edits.record(started, did_work=True)
        return sorted(path.name for path in edits.stale_outputs() if path.suffix != ".d")

    return run


@pytest.mark.parametrize("name", ["NOTES.md", "build.txt", "lite/notes.json", "ignored/a.cc", "lite/.#types.h"])
def test_a_file_that_is_no_source_is_no_edit(stale_after, capsys, name):
    assert stale_after(name) == []
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "stale"),
    [
        ("lite/types.h", ["library.so", "own.o"]),
        ("../dep/types.h", ["library.so", "other.o"]),
        ("core/types.h", ["library.so"]),
        ("lite/data/a.json", ["library.so"]),
        ("lite/module.py", ["library.so"]),
    ],
)
def test_a_source_is_matched_by_its_whole_path(stale_after, capsys, name, stale):
    assert stale_after(name) == stale
    assert f"{name.removeprefix('..')} changed during the build" in capsys.readouterr().err
