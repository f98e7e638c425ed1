import pytest
from packaging.specifiers import SpecifierSet

from rig import append, write
from rig.hosts import LINUX, found, plan_for
from rig.trees import FULL_SIZE
from tfbackend.diagnose.check_defects import TRAITS, check_defects, defects
from tfbackend.diagnose.findings import CheckContext
from tfbackend.state.cache import Cache

GPU_PRIM = "tensorflow/core/kernels/gpu_prim.h"
EIGEN = {"third_party/eigen3/workspace.bzl": 'EIGEN_COMMIT = "aa6964bf3a34fd60"\n'}


def test_every_condition_can_be_tested_and_every_marker_can_be_met(tree, tmp_path):
    context = CheckContext(plan_for(tree()), None, Cache())
    for number, defect in enumerate(defects()):
        for name, expected in [*defect.when.items(), *defect.unless.items()]:
            if not isinstance(TRAITS[name](context), list):
                SpecifierSet(expected)
        for marker in defect.markers:
            root = tmp_path / str(number)
            assert not marker.is_in(root / "empty")
            faulty = " ".join([*marker.contains, marker.contains_any[0]])
            assert marker.is_in(write(root, {marker.paths[-1]: faulty}))
            for patch in marker.lacks:
                assert not marker.is_in(write(root, {marker.paths[-1]: f"{faulty} {patch}"}))


def test_the_cuda_that_a_new_card_needs_is_refused_where_the_tree_cannot_use_it(tree):
    root = tree(extra=FULL_SIZE | {GPU_PRIM: "ThreadLoadVolatilePointer<Eigen::half>(\r\n"})
    said = found("defects", plan_for(root, LINUX._replace(gpus=(120,)), cuda="true"))
    assert said.startswith("error: This tree's gpu_prim.h does not compile with CUDA 12.8")
    assert "pull request 90494" in said
    assert not found("defects", plan_for(root, LINUX._replace(gpus=(86,)), cuda="true"))
    assert not found("defects", plan_for(root))
    write(root, {GPU_PRIM: "// Patched.\n"})
    assert not found("defects", plan_for(root, LINUX._replace(gpus=(120,)), cuda="true"))


def test_a_flag_that_cures_one_is_recognised(tree):
    root = tree(extra=FULL_SIZE | {"tensorflow/workspace2.bzl": "XNNPACK-e8f74a9763aa", "tensorflow/lite/BUILD": ""})
    power = LINUX._replace(architecture="ppc64le")
    assert "error: This tree's XNNPACK has no code for POWER" in found("defects", plan_for(root, power))
    append(root / ".bazelrc.user", "build --define tflite_with_xnnpack=false\n")
    assert not found("defects", plan_for(root, power))


@pytest.mark.parametrize("cure", ["--cxxopt=-includestdint.h", "--copt=-include --copt=cstdint"])
def test_the_cure_that_explain_gives_is_recognised(tree, monkeypatch, cure):
    monkeypatch.setitem(TRAITS, "libstdcxx", lambda _: (13,))
    root = tree("2.15", FULL_SIZE | {"tensorflow/tsl/lib/io/cache.h": "uint64_t id;"})
    assert "error: This tree lacks includes" in found("defects", plan_for(root))
    assert not found("defects", plan_for(root, bazel_flags=cure))


def test_a_goal_that_may_not_need_the_faulty_file_is_only_warned(tree):
    root = tree(extra=FULL_SIZE | {GPU_PRIM: "ThreadLoadVolatilePointer<Eigen::half>("})
    plan = plan_for(root, cuda="true", cuda_version="12.8.0")
    assert [each.level for each in check_defects(CheckContext(plan, None, Cache(), packs_wheel=False))] == ["warning"]


@pytest.mark.compiler
@pytest.mark.parametrize(("flags", "stops"), [("", True), ("-mno-avx512fp16", False)])
def test_an_instruction_set_is_learnt_from_the_real_compiler(tree, cli, flags, stops):
    tree("2.15", FULL_SIZE | EIGEN)
    settings = ["-Ccompiler=gcc", "-Copt=true", f"-Copt_flags=-march=sapphirerapids {flags}"]
    said = cli("doctor", *settings, "-Cskip_checks=network,disk,memory,python", code=int(stops))
    assert ("Eigen does not compile with AVX512-FP16" in said) == stops


def test_system_libs_are_refused_where_bzlmod_would_ignore_them(tree):
    files = {"MODULE.bazel": "syslibs_configure()", "third_party/repo.bzl": "_use_system_lib(ctx, ctx.attr.name)"}
    assert "ignores `system_libs`" in found("defects", plan_for(tree("master", FULL_SIZE | files), system_libs="zlib"))
    assert not found("defects", plan_for(tree("2.21", FULL_SIZE | files), system_libs="zlib"))


def test_the_systems_hwloc_is_refused_where_the_tree_would_call_it_and_not_link_it(tree):
    files = {
        "third_party/xla/xla/tsl/BUILD": 'alias(\n    name = "with_numa_support",\n    actual = "//os:linux",\n)\n',
        "third_party/xla/third_party/hwloc/BUILD.system": '"//conditions:default": [],\n',
    }
    root = tree(extra=FULL_SIZE | files)
    assert "links the system's only under a define" in found("defects", plan_for(root, system_libs="hwloc"))
    assert not found("defects", plan_for(root, system_libs="hwloc", bazel_flags="--define=with_numa_support=true"))
    assert not found("defects", plan_for(root))


def test_the_systems_gif_draws_a_warning_where_the_last_link_would_lack_it(tree):
    rule = 'common_lib_linkopts = {"tensorflow/tensorflow_cc": select({"//conditions:default": ["-z defs"]})}\n'
    root = tree(extra=FULL_SIZE | {"tensorflow/python/BUILD": rule})
    assert "--linkopt=-lgif" in found("defects", plan_for(root, system_libs="gif"))
    assert not found("defects", plan_for(root, system_libs="gif", bazel_flags="--linkopt=-lgif"))
    assert not found("defects", plan_for(root, system_libs="gif", pywrap="false"))
