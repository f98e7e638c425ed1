"""The plan, the metadata, `doctor` and Bazel name one CUDA, whichever setting, config or rc file brings it in."""

import itertools
import json
import re

import pytest

from rig import append, replace, write
from rig.hosts import LINUX, clang, found, gcc, plan_for, variables
from rig.trees import FILLER, PACKAGE
from tfbackend.building.job import Job
from tfbackend.host.model import CudaToolkit
from tfbackend.products.metadata import predicted
from tfbackend.versions import dotted

PIN = "--repo_env=HERMETIC_CUDA_VERSION=12.9.1"
NVCC_BRINGS_13 = "common:cuda_nvcc --config=cuda13_version\n"
TREES = [("2.21", ""), ("master", ""), ("master", NVCC_BRINGS_13)]
COMPILERS = [{}, {"cuda_compiler": "nvcc"}, {"compiler": "gcc"}, {"compiler": "clang", "cuda_compiler": "nvcc"}]
GPUS = [{}, {"compute_capabilities": "7.0"}, {"compute_capabilities": "12.0"}, {"compute_capabilities": "11.0"}]
VERSIONS = [
    {},
    {"cuda_version": "12.8"},
    {"cuda_version": "13.0.0"},
    {"cuda_path": "/cuda"},
    {"configs": "pinned"},
    {"configs": "cuda_nvcc"},
    {"bazel_flags": PIN},
    {"cuda_version": "13.0.0", "bazel_flags": PIN},
]
HOST = LINUX._replace(compilers=(clang(18), gcc(12)))


@pytest.mark.parametrize("users_rc", ["", f"build {PIN}\n"])
@pytest.mark.parametrize(("era", "rc"), TREES)
def test_the_plan_and_its_options_agree(tree, era, rc, users_rc):
    root = tree(era, {".bazelrc.user": f"build:pinned {PIN}\n{users_rc}"})
    replace(root / ".bazelrc", "try-import %workspace%/.tf_", f"{rc}try-import %workspace%/.tf_")
    for compilers, gpus, version in itertools.product(COMPILERS, GPUS, VERSIONS):
        given = compilers | gpus | version
        host = HOST._replace(cuda=CudaToolkit("/cuda", (13, 0))) if "cuda_path" in given else HOST
        plan = plan_for(root, host, cuda="true", **given)
        seen = variables(plan)
        assert dotted(plan.toolchain.cuda_version) == seen["HERMETIC_CUDA_VERSION"], given
        listed = {int(each) for each in re.findall(r"\d+", seen["HERMETIC_CUDA_COMPUTE_CAPABILITIES"])}
        assert listed == {each.number for each in plan.toolchain.capabilities}, given


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("rc", "given", "version"),
    [
        ("", {"compute_capabilities": "11.0"}, "13.0.0"),
        ("", {"compute_capabilities": "8.0"}, "12.5.1"),
        ("", {"compute_capabilities": "8.0", "cuda_version": "13.0.0", "bazel_flags": PIN}, "12.9.1"),
        (NVCC_BRINGS_13, {"compute_capabilities": "8.0", "cuda_compiler": "nvcc"}, "13.0.0"),
    ],
)
def test_the_metadata_and_doctor_follow_the_plan(tree, rc, given, version):
    root = tree("master", {f"{PACKAGE}/modify_setup_py.py": FILLER})
    append(root / ".bazelrc", rc)
    job = Job(root, {"cuda": "true", **given})
    assert f"Requires-Dist: nvidia-cu{version[:2]}" in predicted(job, as_planned=True)["METADATA"].decode()
    assert found("cuda", job.plan).startswith(f"ok: CUDA {version} ")


def test_metadata_needs_no_compiler(tree):
    root = tree("master", {f"{PACKAGE}/modify_setup_py.py": FILLER})
    job = Job(root, {"cuda": "true", "cuda_version": "13.0.0", "compiler": "/absent/clang"})
    assert b"Requires-Dist: nvidia-cu13" in predicted(job, as_planned=True)["METADATA"]


def test_what_the_cuda_of_a_config_has_dropped_is_refused_or_left_out(tree):
    root = tree("master")
    append(root / ".bazelrc", f"{NVCC_BRINGS_13}common --@rules_ml_toolchain//common:stdlib=libc++\n")
    nvcc = {"cuda": "true", "cuda_compiler": "nvcc"}
    assert min(each.number for each in plan_for(root, **nvcc).toolchain.capabilities) == 75
    assert "error: This tree builds with libc++" in found("cuda", plan_for(root, cuda_version="12.8", **nvcc))
    old_card = plan_for(root, cuda_version="13.0.0", compute_capabilities="7.0", **nvcc)
    assert "error: CUDA 13.0.0 no longer compiles" in found("cuda", old_card)


def test_bazel_sees_the_same(checkout):
    rule = 'seen = repository_rule(lambda ctx: fail("CUDA=" + ctx.os.environ["HERMETIC_CUDA_VERSION"]))\n'
    checkout.append("WORKSPACE", 'load("//:seen.bzl", "seen")\nseen(name = "seen")\n')
    checkout.append(".bazelrc", "build:cuda_nvcc --config=cuda --repo_env=HERMETIC_CUDA_VERSION=13.0.0\n")
    write(checkout.root, {"seen.bzl": rule, ".bazelrc.user": f"build:pinned {PIN}\n"})
    for compilers, version in itertools.product(COMPILERS[2:], [VERSIONS[0], VERSIONS[4], VERSIONS[-1]]):
        given = {"cuda": "true", "compute_capabilities": "8.0"} | compilers | version
        report = json.loads(checkout.tfbackend("doctor", "--json", **given))
        said = next(each["message"] for each in report["findings"] if each["check"] == "cuda")
        checkout.tfbackend("configure", **given)
        seen = re.search(r"CUDA=([\d.]+)", checkout.bazel("build", "@seen//:all", ok=False))[1]
        assert said.startswith(f"CUDA {seen} "), given
