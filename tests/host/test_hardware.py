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


def test_gpus_are_read_from_nvidia_smi(tmp_path, monkeypatch):
    said = "12.0, 570.86.10, RTX 5090\n8.6, 570.86.10, A10\r\n8.6, 570.86.10, A10\n[N/A], 570.86.10, Old\n"
    write(tmp_path, {"nvidia-smi": "#!/bin/sh\ncat $0.txt", "nvidia-smi.txt": said})
    monkeypatch.setenv("PATH", f"{tmp_path}:/bin")
    assert hardware.nvidia_gpus() == ((86, 120), ("RTX 5090", "A10"), (570, 86, 10), "")
    write(tmp_path, {"nvidia-smi.txt": "8.7, [N/A], Orin\n"})
    assert hardware.nvidia_gpus() == ((87,), ("Orin",), (), "")


def test_the_toolkit_is_found_behind_a_script(tmp_path, monkeypatch):
    script = f"#!/bin/sh\necho release 12.4, V12\necho '#$ TOP={tmp_path}/cuda/bin/..' >&2"
    write(tmp_path, {"bin/nvcc": script, "cuda/include/cuda.h": ""})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    assert hardware.cuda_toolkit(None, None) == (f"{tmp_path}/cuda", (12, 4))


@pytest.mark.parametrize("usage", ["anon {0}\nfile 9999999999\nshmem {0}", "rss 1\ntotal_rss {0}\ntotal_shmem {0}"])
def test_free_memory_is_within_a_limit_and_leaves_out_cached_files(tmp_path, usage):
    write(tmp_path, {"memory.stat": usage.format(100 << 20)})
    assert hardware.free_memory({tmp_path: 512 << 20}) == 312
