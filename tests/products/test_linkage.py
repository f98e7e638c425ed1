"""Where the libraries of real, tiny binaries come from."""

import pytest

from rig import tools
from rig.wheels import make_wheel
from tfbackend.host.elf import SystemLibraries
from tfbackend.products.wheel.libraries.linkage import trace
from tfbackend.products.wheelfile import open_wheel

pytestmark = pytest.mark.compiler


def library(path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    tools.run("gcc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed", *flags, "-o", path)
    return path


def traced(tmp_path, needed, search_path, requirement="six", more_files=None, member="demo/core.so"):
    stand_in = library(tmp_path / "linked/stand-in.so", f"-Wl,-soname,{needed}")
    core = library(tmp_path / "core.so", stand_in, f"-Wl,-rpath,{search_path}")
    files = {member: core.read_bytes(), "demo/cut-short.so": b"\x7fELF", **(more_files or {})}
    with open_wheel(make_wheel(tmp_path, files, metadata=f"Requires-Dist: {requirement}\n")) as wheel:
        return trace(wheel, tmp_path / "bazel-out/bin", SystemLibraries([], temporary_folders=[tmp_path / "bazel-out"]))


@pytest.mark.parametrize(
    ("needed", "search_path", "requirement", "supplied"),
    [
        ("libm.so.6", "$ORIGIN", "six", True),
        ("libcuda.so.1", "$ORIGIN", "six", True),
        ("libcublasLt.so.99", "$ORIGIN", 'nvidia-cublas-cu99; extra == "and-cuda"', True),
        ("libcudnn_ops.so.99", "$ORIGIN", "nvidia_cudnn_cu99>=9", True),
        ("libcudart.so.99", "$ORIGIN", "nvidia-cuda-runtime", True),
        ("libc10.so", "$ORIGIN/../torch/lib", "torch", True),
        ("libc10.so", "$ORIGIN/../torch/lib", "six", False),
        ("libcublas.so.99", "$ORIGIN/../nvidia/cublas/lib", "nvidia-cudnn-cu99", False),
        ("libother.so", "$ORIGIN/../tensorrt", "tensorrt", False),
    ],
)
def test_what_others_supply(tmp_path, needed, search_path, requirement, supplied):
    linkage = traced(tmp_path, needed, search_path, requirement)
    assert (linkage.missing, linkage.to_add) == ({} if supplied else {needed: ["demo/core.so"]}, {})


def test_a_packed_library_is_known_by_its_soname(tmp_path):
    packed = library(tmp_path / "packed.so", "-Wl,-soname,libframework.so.2").read_bytes()
    assert not traced(tmp_path, "libframework.so.2", "$ORIGIN", more_files={"demo/libframework.so.2.1": packed}).missing


@pytest.mark.parametrize("member", ["demo/core.so", "demo-1.0.data/purelib/demo/core.so"])
def test_bazels_own_library_is_preferred_to_the_systems_and_goes_in_the_package(tmp_path, member):
    built = library(tmp_path / "bazel-out/bin/_solib_k8/x/libm.so.6")
    linkage = traced(tmp_path, "libm.so.6", "$ORIGIN/../_solib_k8/x:$ORIGIN/../nvidia:$ORIGIN", member=member)
    assert (linkage.to_add, linkage.to_redirect) == ({"demo/libm.so.6": built}, {})


def test_a_library_in_bazels_outputs_is_not_the_systems(tmp_path):
    built = library(tmp_path / "bazel-out/bin/somewhere/libmine.so")
    linkage = traced(tmp_path, "libmine.so", built.parent)
    assert linkage.to_add == {"demo.libs/libmine.so": built}
    assert linkage.to_redirect == {"demo/core.so": ["$ORIGIN/../demo.libs"]}
