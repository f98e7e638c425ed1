"""Which compiles a changed system header makes stale. The outputs and the disk cache here are staged."""

import hashlib
import os
import stat

import pytest

from rig import obeying_file_modes, write
from rig.checkout import wait_for_next_tick
from rig.hosts import LINUX, plan_for
from rig.trees import make_tree
from tfbackend.building.staleness import guarding_against_staleness
from tfbackend.building.system_headers import SystemHeaders
from tfbackend.host.model import ToolchainHashes
from tfbackend.state.cache import Cache


class Checkout:
    """Stands in for Bazel. The compile `a` reads the system's `a.h`, and `b` its `b.h`."""

    def __init__(self, folder, name="tree", **settings):
        self.folder = folder
        toolchain = ToolchainHashes(compiling="gcc", include_folders=[f"{folder}/local", f"{folder}/include"])
        root = make_tree(folder / name, "2.15", None)
        host = LINUX._replace(toolchain_hashes=toolchain)
        self.plan = plan_for(root, host, state_dir=str(folder / "state"), **settings)
        self.output_base = self.plan.output_base
        self.disk_cache = folder / "state/v1/disk-cache"

    def compile(self, *names):
        """As Bazel typed by hand does it."""
        wait_for_next_tick(self.folder)
        write(self.output_base, {"lock": "", "DO_NOT_BUILD_HERE": str(self.plan.facts.tree.root)})
        for name in names:
            read = f"{name}.o: {self.folder}/include/{name}.h"
            write(self.output_base / "execroot/main/bazel-out/k8-opt/bin/_objs", {f"{name}.d": read, f"{name}.o": ""})
            digest = hashlib.sha256(read.encode()).hexdigest()
            result = f"{name}.d\x12D\n@{digest}"
            write(self.disk_cache, {f"cas/{digest[:2]}/{digest}": read, f"ac/00/{name}": result})
        wait_for_next_tick(self.folder)

    def building(self):
        wait_for_next_tick(self.folder)
        return guarding_against_staleness(self.plan, Cache(), did_work=lambda: True)

    def build(self, *names):
        with self.building() as flags:
            self.compile(*names)
        return flags

    def kept(self):
        """The compiles that are left in the outputs, and those that are left in the disk cache."""
        places = self.output_base.rglob("*.o"), self.disk_cache.glob("ac/*/*")
        return tuple("".join(sorted(path.stem for path in place)) for place in places)


@pytest.fixture
def staged(tmp_path):
    write(tmp_path, {"include/a.h": "1", "include/b.h": "1"})
    return Checkout(tmp_path)


@pytest.mark.parametrize(
    ("written", "kept"), [({"include/a.h": "2"}, "b"), ({"local/a.h": "1"}, "b"), ({"include/a.h": "1"}, "ab")]
)
def test_only_the_readers_of_another_text_are_deleted(staged, tmp_path, written, kept):
    staged.build("a", "b")
    write(tmp_path, written)
    assert staged.build() == []
    assert staged.kept() == (kept, kept)


def test_a_header_that_only_a_deleted_target_read_costs_nothing(staged, tmp_path):
    staged.build("a", "b")
    write(tmp_path, {"include/a.h": "2"})
    staged.build()
    (tmp_path / "include/a.h").unlink()
    staged.build()
    assert staged.kept() == ("b", "b")


def test_a_header_that_was_rewritten_after_a_killed_build_is_foreseen_and_redoes_its_reader(staged, tmp_path):
    staged.compile("a", "b")
    write(tmp_path, {"include/a.h": "1"})
    headers = SystemHeaders(staged.plan, Cache())
    headers.scan_other_builds()
    assert {path.name for path in headers.stale_outputs()} == {"a.d", "a.o"}
    assert not staged.plan.facts.state.generated.exists()
    staged.build()
    assert staged.kept() == ("b", "b")


def test_a_header_that_changed_and_changed_back_around_bazel_typed_by_hand(staged, tmp_path):
    staged.build("a", "b")
    write(tmp_path, {"include/a.h": "2"})
    staged.compile("a")
    write(tmp_path, {"include/a.h": "1"})
    staged.build()
    assert staged.kept() == ("b", "b")


def test_what_one_checkout_has_redone_stays_in_the_cache_for_the_next(staged, tmp_path):
    other = Checkout(tmp_path, "other")
    staged.build("a")
    other.build("a")
    write(tmp_path, {"include/a.h": "2"})
    staged.build("a")
    other.build()
    assert other.kept() == ("", "a")


def test_builds_that_overlap_both_add_to_the_caches_ledger(staged, tmp_path):
    other, third = Checkout(tmp_path, "other"), Checkout(tmp_path, "third")
    with staged.building():
        staged.compile("a")
        other.build("b")
    write(tmp_path, {"include/b.h": "2"})
    third.build()
    assert third.kept() == ("", "a")


@pytest.mark.parametrize("damage", ["", '{"format": 1, "headers": 5}'])
def test_damaged_ledgers_are_made_again_from_the_outputs(staged, tmp_path, damage):
    staged.build("a", "b")
    for ledger in list(tmp_path.glob("state/v1/*/*headers-*.json")):
        ledger.write_text(damage)
    write(tmp_path, {"include/a.h": "2"})
    staged.build()
    assert staged.kept() == ("b", "b")


def test_a_ledger_is_as_shared_as_its_cache_whatever_the_umask(staged):
    staged.disk_cache.mkdir(parents=True)
    staged.disk_cache.chmod(0o2770)
    umask = os.umask(0o077)
    try:
        staged.build("a")
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(ledger.stat().st_mode) for ledger in staged.disk_cache.glob("*.json")} == {0o660}


def test_a_cache_that_cannot_be_written_fails_no_build_and_is_left_out_while_it_is_stale(staged, tmp_path, capsys):
    staged.compile("a", "b")
    for folder in (staged.disk_cache, staged.disk_cache / "ac/00"):
        folder.chmod(0o555)
    with obeying_file_modes():
        assert staged.build() == []
        write(tmp_path, {"include/a.h": "2"})
        assert [staged.build(), staged.build()] == [["--disk_cache="]] * 2
    assert staged.kept() == ("b", "ab")
    assert "Have its owner build" in capsys.readouterr().err
    assert staged.build() == []
    assert staged.kept() == ("b", "b")


@pytest.mark.parametrize(("option", "below"), [("--output_base", ""), ("--output_user_root", "0123abcd")])
def test_the_users_own_folders_are_the_ones_that_are_looked_in(staged, tmp_path, option, below):
    own = Checkout(tmp_path, "own", startup_flags=f"{option}={tmp_path}/big", bazel_flags="--disk_cache ../mine")
    own.output_base, own.disk_cache = tmp_path / "big" / below, tmp_path / "mine"
    own.build("a", "b")
    write(tmp_path, {"include/a.h": "2"})
    own.build()
    assert own.kept() == ("b", "b")
