from rig import write
from tfbackend.host import hardware


def test_gpus_are_read_from_nvidia_smi(tmp_path, monkeypatch):
    write(tmp_path, {"nvidia-smi": "#!/bin/sh\nprintf '12.0\\n8.6\\r\\n8.6\\n[N/A]\\n'"})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert hardware.nvidia_capabilities() == (86, 120)


def test_the_toolkit_is_found_behind_a_script(tmp_path, monkeypatch):
    script = f"#!/bin/sh\necho release 12.4, V12\necho '#$ TOP={tmp_path}/cuda/bin/..' >&2"
    write(tmp_path, {"bin/nvcc": script, "cuda/include/cuda.h": ""})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    assert hardware.cuda_toolkit(None, None) == (f"{tmp_path}/cuda", (12, 4))
