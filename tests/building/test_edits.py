"""What counts as an edit during a build, and which outputs it makes stale. The outputs here are staged."""

import json
import shutil

import pytest

from rig import obeying_file_modes, tools, write
from rig.checkout import wait_for_next_tick
from rig.hosts import plan_for
from tfbackend.building.staleness import Edits

OBJECTS = {
    "own": "lite/types.h",
    "system": "/usr/include/sys/types.h",
    "overridden": "external/dep/types.h",
    "local": "external/clone/types.h",
}
FILES = {
    ".gitignore": "/ignored/\n",
    "lite/types.h": "",
    "lite/BUILD": 'filegroup(srcs = glob(["data/**/*.json"]) + ["//lite:by_label.txt"] + MORE)',
    "lite/more.bzl": 'MORE = ["by_variable.txt"]\nANY = "*"',
}


class Build:
    """A build that has started, and has made its outputs."""

    def __init__(self, root, folder):
        self.root = root
        tools.run("git", "init", "--quiet", root)
        write(folder, {"dep/types.h": "", "clone/types.h": "", "clone/.git/HEAD": "", "download/types.h": ""})
        self.plan = plan_for(
            root, state_dir=str(folder / "state"), bazel_flags=f"--override_repository dep={folder}/dep"
        )
        (self.plan.output_base / "external").mkdir(parents=True)
        for name in ("dep", "clone", "download"):
            (self.plan.output_base / "external" / name).symlink_to(folder / name)
        wait_for_next_tick(folder)
        self.started = Edits(self.plan).start()
        (self.note,) = self.plan.facts.state.generated.glob("unsettled-*")
        outputs = {f"_objs/{name}.d": f"{name}.o: {header}" for name, header in OBJECTS.items()}
        outputs |= {f"_objs/{name}.o": "" for name in OBJECTS} | {"library.so": ""}
        write(self.plan.output_base / "execroot/main/bazel-out/k8-opt/bin", outputs)

    def end(self):
        Edits(self.plan).record(self.started, did_work=True)

    def stale(self):
        """The names of the outputs that the next build would delete."""
        return sorted(path.name for path in Edits(self.plan).stale_outputs() if path.suffix != ".d")


@pytest.fixture
def build(tree, tmp_path):
    return Build(tree(extra=FILES), tmp_path)


@pytest.mark.parametrize(
    "name", ["NOTES.md", "build.txt", "lite/notes.json", "ignored/a.cc", "lite/.#types.h", "../download/types.h"]
)
def test_a_file_that_is_no_source_is_no_edit(build, capsys, name):
    write(build.root, {name: "edited"})
    build.end()
    assert build.stale() == []
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "stale"),
    [
        ("lite/types.h", ["library.so", "own.o"]),
        ("../dep/types.h", ["library.so", "overridden.o"]),
        ("../clone/types.h", ["library.so", "local.o"]),
        ("core/types.h", ["library.so"]),
        ("core/config.h.in", ["library.so"]),
        ("lite/data/a.json", ["library.so"]),
        ("lite/by_label.txt", ["library.so"]),
        ("lite/by_variable.txt", ["library.so"]),
        ("lite/module.py", ["library.so"]),
    ],
)
def test_a_source_is_matched_by_its_whole_path(build, capsys, name, stale):
    write(build.root, {name: "edited"})
    build.end()
    assert build.stale() == stale
    assert f"{name.removeprefix('..')} changed during the build" in capsys.readouterr().err


def test_a_folder_that_cannot_be_read_hides_no_edit(build):
    (build.root / "left-by-a-container").mkdir(mode=0)
    write(build.root, {"lite/types.h": "edited"})
    with obeying_file_modes():
        build.end()
    assert build.stale() == ["library.so", "own.o"]


@pytest.mark.parametrize("damage", [{"changed": ["a\0b"]}, {"changed": 5}, {"started": "x"}, {"format": None}])
def test_a_damaged_note_counts_as_a_killed_build(build, damage):
    build.note.write_text(json.dumps(json.loads(build.note.read_text()) | damage))
    write(build.plan.output_base, {"execroot/main/bazel-out/k8-opt/bin/late.so": ""})
    write(build.root, {"lite/types.h": "edited"})
    assert "late.so" in build.stale()


def test_an_sdist_that_is_unpacked_again_keeps_what_a_killed_build_made(tree, tmp_path):
    identity = json.dumps({"format": 1, "name": "tensorflow", "version": "2.21.0.dev0+selfbuilt", "variables": {}})
    build = Build(tree(extra=FILES | {".tfbackend-sdist.json": identity}), tmp_path)
    write(build.root, {"lite/types.h": "edited"})
    assert build.stale() == ["library.so", "own.o"]
    build.plan = plan_for(shutil.copytree(build.root, tmp_path / "again"), state_dir=str(tmp_path / "state"))
    assert build.stale() == []
