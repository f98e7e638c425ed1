import os

from rig import write
from tfbackend.bazel import disk_cache


def test_the_disk_cache_loses_its_oldest_entries_first(tmp_path):
    disk_cache.claim(tmp_path)
    for age, name in enumerate(["cas/aa/new", "ac/bb/middle", "cas/cc/old"]):
        os.utime(write(tmp_path, {name: "x" * 10}) / name, (100 - age,) * 2)
    assert disk_cache.trim(tmp_path, 25) == 10
    assert sorted(path.name for path in tmp_path.glob("*/*/*")) == ["middle", "new"]
