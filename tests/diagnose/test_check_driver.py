import os

import pytest

from rig import write

pytestmark = pytest.mark.compiler

RTX_5090 = "echo '12.0, {driver}, NVIDIA GeForce RTX 5090'"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return lambda script: write(tmp_path, {"bin/nvidia-smi": f"#!/bin/sh\n{script}\n"})


def test_a_broken_nvidia_smi_is_quoted_with_the_list_that_is_used(tree, cli, nvidia_smi):
    tree()
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    said = " ".join(cli("doctor", "-Ccuda=true").split())
    assert "said 'Driver/library version mismatch'. So the build is for capabilities 6.0, 8.0, 9.0." in said
    assert "No GPU" not in cli("doctor", "-Ccuda=true", "-Ccompute_capabilities=8.0")


@pytest.mark.parametrize(
    ("driver", "expected"),
    [("570.86.10", "CUDA 13.0.0 needs driver 580.65, and this machine has 570"), ("580.95", "Driver 580.95 runs CUDA")],
)
def test_the_driver_is_checked_against_the_chosen_cuda(tree, cli, nvidia_smi, driver, expected):
    tree()
    nvidia_smi(RTX_5090.format(driver=driver))
    assert expected in " ".join(cli("doctor", "-Ccuda=true", "-Ccuda_version=13.0.0").split())


@pytest.mark.parametrize(("version", "needs_newer"), [("2.19.0", True), ("2.21.0", False)])
def test_an_unused_gpu_is_mentioned_with_the_release_that_serves_it(tree, cli, nvidia_smi, version, needs_newer):
    tree(extra={"tensorflow/tf_version.bzl": f'TF_VERSION = "{version}"\n'})
    nvidia_smi(RTX_5090.format(driver="570.86"))
    said = " ".join(cli("doctor").split())
    assert "RTX 5090 (capability 12.0), and the wheel will use only the CPU" in said
    assert ("builds with CUDA 12.8 is TensorFlow 2.20" in said) == needs_newer
