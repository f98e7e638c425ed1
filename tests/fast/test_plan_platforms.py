import sys

import pytest

from rig import tools
from rig.hosts import LINUX, MACOS, WINDOWS, plan_for, variables, written
from tfbackend import rcfile
from tfbackend.errors import BackendError
from tfbackend.host.windows import first_msys_bash
from tfbackend.plan.libraries import library_targets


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
        flags = plan_for(tree(), host, compiler=path).flags
        return {rcfile.values(flags, name)[-1] for name in ("crosstool_top", "host_crosstool_top")}

    assert toolchains("/opt/homebrew/opt/llvm/bin/clang") == {"@local_config_cc//:toolchain"}
    assert toolchains("/usr/bin/clang") == {"@local_config_apple_cc//:toolchain"}


def test_power_links_with_gold(tree):
    assert "--linkopt=-fuse-ld=gold" in plan_for(tree("2.10"), LINUX._replace(architecture="ppc64le")).flags


def test_windows_with_clang(tree):
    plan = plan_for(tree(), WINDOWS, opt="true", monolithic="true")
    assert [flag for flag in written(plan) if flag.startswith("--config")] == ["--config=opt", "--config=win_clang"]
    assert {
        "--copt=/arch:AVX",
        "--define=override_eigen_strong_inline=true",
        "--define=no_tensorflow_py_deps=true",
    } <= set(plan.flags)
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
    assert wanted <= set(plan.flags)
    assert "CC" not in variables(plan)
    assert "--config=win_clang" not in plan_for(tree(), WINDOWS, compiler="msvc").flags


def test_the_oldest_windows_trees_need_more(tree):
    assert {"--config=monolithic", "--copt=-DNOGDI"} <= set(plan_for(tree("1.15"), WINDOWS).flags)


def test_wsl_is_never_the_shell():
    shells = [
        r"C:\Windows\System32\bash.exe",
        r"C:\Users\me\AppData\Local\Microsoft\WindowsApps\bash.exe",
        r"D:\msys\bash.exe",
    ]
    assert first_msys_bash(shells) == "D:/msys/bash.exe"


def test_library_targets(tree):
    declared = {"tensorflow", "tensorflow_cc", "tensorflow_framework", "install_headers", "tensorflow_dll_import_lib"}

    def names(era, host, **given):
        targets = library_targets(plan_for(tree(era), host, **given), declared, has_openmp=True)
        return [target.partition(":")[2] for target in targets]

    assert names("2.21", LINUX) == []
    assert names("2.15", LINUX, mkl="true", monolithic="true") == [
        "tensorflow",
        "tensorflow_cc",
        "install_headers",
        "libiomp5.so",
    ]
    assert names("2.21", WINDOWS, pywrap="false") == [
        "tensorflow",
        "tensorflow_cc",
        "tensorflow_dll_import_lib",
        "install_headers",
    ]


def test_every_module_imports_without_what_windows_lacks():
    script = """
import importlib, os, pkgutil, signal, sys
import filelock, psutil, subprocess, tfbackend
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "termios", "resource", "pty"]))
del os.getuid, os.killpg, os.tcgetpgrp, signal.SIGKILL, signal.SIGHUP
names = [each.name for each in pkgutil.walk_packages(tfbackend.__path__, "tfbackend.") if "__main__" not in each.name]
print(len(list(map(importlib.import_module, names))))
"""
    assert int(tools.run(sys.executable, "-c", script)) > 100
