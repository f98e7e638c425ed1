import pytest

from rig import write
from tfbackend.host import hardware


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {"job/memory.max": "536870912", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"},
        ),
        (
            "3:memory:/job\n2:cpu,cpuacct:/\n",
            {
                "memory/job/memory.limit_in_bytes": "536870912",
                "cpu,cpuacct/cpu.cfs_quota_us": "100",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_cgroup_limits(tmp_path, membership, files):
    write(tmp_path, {"membership": membership, **files})
    assert hardware.usable_memory(tmp_path, tmp_path / "membership") == 512
    assert hardware.usable_cores(tmp_path, tmp_path / "membership") == 1
