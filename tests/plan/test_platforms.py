import pytest

from rig.hosts import LINUX, MACOS, WINDOWS, plan_for, variables, written
from tfbackend import rc_syntax
from tfbackend.errors import BackendError


@pytest.mark.parametrize(
    ("host", "given", "platform"),
    [
        (LINUX._replace(architecture="aarch64"), {}, "linux_aarch64"),
        (LINUX, {"macos_deployment_target": "13.0"}, "linux_x86_64"),
        (MACOS, {}, "macosx_12_0_arm64"),
        (MACOS, {"macos_deployment_target": "14.2"}, "macosx_14_0_arm64"),
        (MACOS._replace(architecture="x86_64"), {}, "macosx_10_15_x86_64"),
        (WINDOWS, {}, "win_amd64"),
    ],
)
def test_tags(tree, host, given, platform):
    assert plan_for(tree(), host, **given).tag == f"cp311-cp311-{platform}"


def test_the_deployment_target_reaches_macos_alone(tree):
    environ = {"MACOSX_DEPLOYMENT_TARGET": "13"}
    assert variables(plan_for(tree(), MACOS, environ=environ))["MACOSX_DEPLOYMENT_TARGET"] == "13.0"
    linux = plan_for(tree(), environ=environ)
    assert not variables(linux)["MACOSX_DEPLOYMENT_TARGET"]
    assert "MACOSX_DEPLOYMENT_TARGET" not in linux.environment


@pytest.mark.parametrize(("host", "message"), [(MACOS, "no CUDA for macOS"), (WINDOWS, "only up to 2.10")])
def test_cuda_is_refused_where_it_does_not_exist(tree, host, message):
    with pytest.raises(BackendError, match=message):
        plan_for(tree(), host, cuda="true")


def test_a_named_compiler_takes_the_place_of_xcodes(tree):
    def toolchains(path):
        host = MACOS._replace(compilers=(MACOS.compilers[0]._replace(path=path),))
        flags = plan_for(tree(), host, compiler=path).options.flags
        return {rc_syntax.values(flags, name)[-1] for name in ("crosstool_top", "host_crosstool_top")}

    assert toolchains("/opt/homebrew/opt/llvm/bin/clang") == {"@local_config_cc//:toolchain"}
    assert toolchains("/usr/bin/clang") == {"@local_config_apple_cc//:toolchain"}


def test_power_links_with_gold(tree):
    assert "--linkopt=-fuse-ld=gold" in plan_for(tree("2.10"), LINUX._replace(architecture="ppc64le")).options.flags


def test_windows_with_clang(tree):
    plan = plan_for(tree(), WINDOWS, opt="true", monolithic="true")
    assert [flag for flag in written(plan) if flag.startswith("--config")] == ["--config=opt", "--config=win_clang"]
    assert {
        "--copt=/arch:AVX",
        "--define=override_eigen_strong_inline=true",
        "--define=no_tensorflow_py_deps=true",
    } <= set(plan.options.flags)
    assert variables(plan)["BAZEL_LLVM"] == "C:/Program Files/LLVM"
    assert variables(plan)["PATH"].startswith("C:/Python311;C:/msys64/usr/bin;C:/Windows;")
    wanted = {"BAZEL_SH": "C:/msys64/usr/bin/bash.exe", "BAZEL_VC": "C:/Visual Studio/VC", "MSYS2_ARG_CONV_EXCL": "*"}
    assert wanted.items() <= plan.environment.items()
    assert len(plan.output_base.name) == 8


def test_windows_with_msvc_and_cuda(tree):
    plan = plan_for(tree("2.10"), WINDOWS, cuda="true", opt="true", opt_flags="/arch:AVX2", cuda_version="11.2")
    wanted = {
        "--config=cuda",
        "--copt=/arch:AVX2",
        "--copt=-nvcc_options=disable-warnings",
        "--copt=/d2ReducedOptimizeHugeFunctions",
    }
    assert wanted <= set(plan.options.flags)
    assert "CC" not in variables(plan)
    assert "--config=win_clang" not in plan_for(tree(), WINDOWS, compiler="msvc").options.flags


def test_the_oldest_windows_trees_need_more(tree):
    assert {"--config=monolithic", "--copt=-DNOGDI"} <= set(plan_for(tree("1.15"), WINDOWS).options.flags)
