import math
import os

from rig import obeying_file_modes, write
from tfbackend.bazel import disk_cache
from tfbackend.files import remove

NEW, MIDDLE, OLD = (digit * 64 for digit in "abc")


def test_the_disk_cache_loses_its_oldest_entries_first_and_no_other_file(tmp_path):
    disk_cache.claim(tmp_path)
    for age, name in enumerate([f"cas/aa/{NEW}", f"ac/bb/{MIDDLE}", f"cas/cc/{OLD}", "ac/mine/notes"]):
        os.utime(write(tmp_path, {name: "x" * 10}) / name, (100 - age,) * 2)
    assert disk_cache.trim(tmp_path, 25) == 98
    assert sorted(path.name for path in tmp_path.glob("*/*/*")) == [NEW, MIDDLE, "notes"]


def test_trimming_passes_over_a_cache_that_cannot_be_written(tmp_path):
    disk_cache.claim(tmp_path)
    write(tmp_path, {f"cas/aa/{NEW}": "x"})
    for path in (tmp_path / "cas/aa", tmp_path / "CACHEDIR.TAG"):
        path.chmod(0o555)
    with obeying_file_modes():
        disk_cache.trim(tmp_path, 0)
    assert (tmp_path / f"cas/aa/{NEW}").exists()


def test_a_cache_that_was_emptied_by_hand_is_not_trusted(tmp_path):
    disk_cache.claim(tmp_path)
    write(tmp_path, {f"ac/aa/{NEW}": ""})
    assert disk_cache.last_trimmed(tmp_path) < math.inf
    remove(tmp_path / "ac")
    assert disk_cache.last_trimmed(tmp_path) == math.inf
