import collections
import json
import shutil
import time

import pytest

from rig import tools, write
from rig.hosts import LINUX, MACOS, WINDOWS, found, gcc, plan_for
from rig.trees import FULL_SIZE, PACKAGE
from tfbackend.console import size
from tfbackend.diagnose import check_compiler
from tfbackend.diagnose.check_toolkits import check_cuda_files
from tfbackend.host.model import CudaToolkit, Python, Windows
from tfbackend.plan.resources import disk_for_first_build
from tfbackend.state.records import recording

CUDA_HEADERS = [
    f"include/{name}.h" for name in ("cuda", "cublas_api", "cufft", "curand", "cusolverDn", "cusparse", "cupti")
]
CUDA_HEADERS += ["nvvm/libdevice/libdevice.10.bc"]


@pytest.fixture
def doctor(cli):
    def run(*settings, code=1):
        report = json.loads(cli("doctor", "--json", *(f"-C{each}" for each in settings), code=code))
        return {each["check"]: f"{each['level']}: {each['message']}" for each in reversed(report["findings"])}

    return run


@pytest.mark.compiler
def test_the_real_compiler_is_tried_with_the_chosen_flags(tree, doctor):
    tree()
    assert doctor("compiler=gcc", code=0)["linker"].startswith("ok")
    assert (
        "no-such-cpu"
        in doctor("compiler=gcc", "opt=true", "opt_flags=-march=no-such-cpu", "skip_checks=linker")["compiler"]
    )


@pytest.mark.compiler
def test_a_missing_linker_blocks_unless_its_check_is_skipped(tree, doctor):
    tree()
    broken = ("compiler=gcc", "bazel_flags=--linkopt=-fuse-ld=absent")
    assert "cannot link" in doctor(*broken)["linker"]
    assert "linker" not in doctor(*broken, "skip_checks=linker", code=0)


@pytest.mark.compiler
def test_a_mistyped_check_is_named(tree, cli):
    tree()
    assert "nearest valid name is `memory`" in cli("doctor", "-Cskip_checks=memroy", code=1)


def test_a_missing_bazel_blocks_only_when_it_cannot_be_fetched(tree):
    assert found("bazel", plan_for(tree())).startswith("ok")
    assert "error: This tree needs Bazel 7.4.1" in found("bazel", plan_for(tree(), bazel_download="never"))


def test_an_unsupported_python_blocks(tree):
    host = LINUX._replace(python=Python("/usr/bin/python3.12", (3, 12)))
    assert "error: This tree supports Python 3.10, 3.11" in found("python", plan_for(tree("2.15"), host))


def test_patchelf_is_needed_only_without_pywrap(tree):
    host = LINUX._replace(tool_folders={"patchelf": None})
    assert "error" not in found("tools", plan_for(tree(), host))
    assert "error: The build runs `patchelf`" in found("tools", plan_for(tree(), host, pywrap="false"))


def test_a_crlf_packing_script_blocks(tree):
    root = tree("2.15", {f"{PACKAGE}/build_pip_package.sh": "#!/bin/sh\r\n"})
    assert "CRLF" in found("tools", plan_for(root))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"compute_capabilities": "12.0"}, "ok: CUDA 12.8.1 with nvcc"),
        ({"cuda_version": "13.0.0", "cuda_compiler": "clang"}, "error: The hermetic Clang 18"),
        ({"compute_capabilities": "12.0", "cuda_version": "12.5.1"}, "error: Compute capability 12.0 needs CUDA 12.8"),
        ({"compute_capabilities": "3.5"}, "error: CUDA 12.5.1 no longer compiles"),
        (
            {"compute_capabilities": "12.0", "cuda_version": "12.8.0", "cuda_compiler": "clang"},
            "error: The hermetic Clang",
        ),
        ({"compute_capabilities": "15.0"}, "warning: tfbackend does not know"),
        ({"compiler": "gcc"}, "error: The nvcc of CUDA 12.5.1 does not accept gcc 14"),
        ({"cuda_path": "/nowhere"}, "error: This build needs a local CUDA toolkit"),
        ({}, "ok: CUDA 12.5.1 with clang"),
    ],
)
def test_cuda_is_checked_against_the_tables(tree, given, expected):
    assert expected in found("cuda", plan_for(tree(), LINUX._replace(compilers=(gcc(14),)), cuda="true", **given))


@pytest.mark.compiler
def test_capabilities_are_tried_on_a_real_clang(tree, doctor):
    tree()
    common = (
        "cuda=true",
        "cuda_version=12.8.0",
        "cuda_compiler=clang",
        f"compiler={tools.program('clang-16')}",
        "skip_checks=compiler,linker",
    )
    assert doctor(*common, "compute_capabilities=8.6", code=0)["cuda"].startswith("ok")
    assert "unsupported CUDA gpu architecture: sm_120" in doctor(*common, "compute_capabilities=12.0")["cuda"]


@pytest.mark.parametrize(("gigabytes", "level"), [(4, "error"), (12, "warning"), (100, "ok")])
def test_disk_space(tree, monkeypatch, gigabytes, level):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(gigabytes << 30))
    assert found("disk", plan_for(tree(extra=FULL_SIZE))).startswith(level)


def test_the_disk_that_is_asked_for_is_the_estimate(tree, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(30 << 30))
    root = tree(extra=FULL_SIZE)
    assert "Allow" not in found("disk", plan_for(root))
    with_gpu = plan_for(root, cuda="true")
    assert f"Allow {size(disk_for_first_build(with_gpu.facts))}." in found("disk", with_gpu)


def test_memory(tree):
    root = tree(extra=FULL_SIZE)
    assert found("memory", plan_for(root, LINUX._replace(memory=512))).startswith("error")
    assert "may be killed" in found("memory", plan_for(root, MACOS, jobs="64"))
    assert found("memory", plan_for(root, jobs="64")).startswith("ok")  # There they are watched.


def test_a_space_in_the_path_blocks_only_the_bazels_that_refuse_it(tree, tmp_path):
    root = tree().rename(tmp_path / "my tree")
    assert "error" in found("workspace", plan_for(root, bazel_version="6.5.0"))
    assert "error" not in found("workspace", plan_for(root, bazel_version="7.7.1"))


def test_windows(tree):
    host = WINDOWS._replace(windows=Windows(can_symlink=False, long_paths=False))
    report = found("windows", plan_for(tree(extra=FULL_SIZE), host))
    for expected in ("error: MSYS2", "error: Visual C++", "error: This account may not", "warning: Long paths"):
        assert expected in report


@pytest.mark.compiler
def test_a_wrapper_that_takes_c_for_cpp_blocks(tree, tmp_path, doctor):
    tree()
    write(tmp_path, {"mpicxx": '#!/bin/sh\nexec g++ "$@"\n'})
    assert "compiles C files as C++" in doctor(f"compiler={tmp_path}/mpicxx")["compiler"]


@pytest.mark.compiler
def test_flags_of_two_words_are_tried_whole(tree, doctor):
    tree()
    flags = "opt_flags=--param max-unroll-times=2 --param max-peel-times=2 -isystem external/x -O2"
    assert not doctor("compiler=gcc", "opt=true", flags, code=0)["compiler"].startswith("error")


def test_mkl_needs_perl(tree):
    host = LINUX._replace(tool_folders={"perl": None})
    assert "error" not in found("tools", plan_for(tree(), host))
    assert "error: The build runs `perl`" in found("tools", plan_for(tree(), host, mkl="true"))


def test_a_monolithic_wheel_draws_a_warning_except_on_windows(tree):
    assert "warning: A monolithic wheel may fail on import" in found("linker", plan_for(tree(), monolithic="true"))
    assert not found("linker", plan_for(tree(), WINDOWS))


def test_a_local_cuda_must_be_laid_out_as_the_tree_expects(tree, tmp_path):
    names = [f"lib{name}.so.12" for name in ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cupti")]
    toolkit = write(tmp_path / "cuda", {f"lib64/{name}": "" for name in names})
    plan = plan_for(
        tree(), LINUX._replace(cuda=CudaToolkit(str(toolkit), (12, 5))), cuda="true", cuda_path=str(toolkit)
    )
    assert "looks only in lib" in found("cuda", plan)
    (toolkit / "lib").symlink_to("lib64")
    assert "has no libcupti.so.*.*." in found("cuda", plan)
    write(toolkit, {"lib/libcupti.so.2024.2.1": ""})
    assert "include folder has no cuda.h, cublas*.h" in found("cuda", plan)
    write(toolkit, dict.fromkeys(CUDA_HEADERS, ""))
    assert found("cuda", plan).startswith("ok")


def test_clang_is_tried_on_the_local_toolkits_own_headers(tree, tmp_path):
    files = {"bin/ptxas": "", "lib64/libcudart.so": "", "nvvm/libdevice/libdevice.10.bc": ""}
    toolkit = write(
        tmp_path / "cuda", files | {"include/cuda.h": "#define CUDA_VERSION 11080\n#error from the toolkit"}
    )
    compiler = gcc(16)._replace(path=tools.program("clang-16"), vendor="clang")
    host = LINUX._replace(cuda=CudaToolkit(str(toolkit), (11, 8)), compilers=(compiler,))
    assert f"{toolkit}/include/cuda.h" in found("cuda", plan_for(tree("2.15"), host, cuda="true"))


@pytest.mark.compiler
@pytest.mark.parametrize("option", ["copt", "cxxopt", "conlyopt", "host_copt", "linkopt"])
def test_a_bad_flag_in_any_rc_blocks(tree, cli, option):
    tree(extra={".bazelrc.user": f"build --{option}=-mno-such-unit\n"})
    assert "no-such-unit" in cli("doctor", "-Ccompiler=gcc", code=1)


def test_flags_for_the_hermetic_compiler_are_tried_on_an_installed_one(tree, cli):
    root = tree(extra={".bazelrc.user": "build --copt=-mno-such-unit\n"})
    clang = gcc(18)._replace(path=tools.program("clang-16"), vendor="clang")
    assert "error: clang 18" in found("compiler", plan_for(root, LINUX._replace(compilers=(clang,))))
    older = clang._replace(version=(16,))
    assert "warning: clang 16" in found("compiler", plan_for(root, LINUX._replace(compilers=(older,))))


@pytest.mark.compiler
def test_a_wrapper_gets_its_variables_and_is_told_which_it_lacks(tree, tmp_path, cli, monkeypatch):
    root = tree()
    write(tmp_path, {"cc": '#!/bin/sh\n: "${SITE_ROOT:?}"\nexec "${SITE_CC:?}" "$@"\n'})
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    assert "SITE_ROOT: parameter not set" in cli("doctor", code=1)
    cli("doctor", "-Cenv=SITE_CC=gcc SITE_ROOT=/sw")
    write(root, {".bazelrc.user": "build --action_env=SITE_CC=gcc --action_env SITE_ROOT=/sw\n"})
    cli("doctor")
    write(root, {".bazelrc.user": ""})
    monkeypatch.setenv("SITE_CC", "gcc")
    monkeypatch.setenv("SITE_ROOT", "/sw")
    assert 'env = ["SITE_CC", "SITE_ROOT"]' in cli("doctor", code=1)
    cli("doctor", "-Cenv=SITE_*")


@pytest.mark.compiler
def test_a_compiler_that_an_rc_names_is_the_one_that_is_checked(tree, cli):
    tree("2.15", {".bazelrc.user": "build --repo_env=CC=/absent/gcc\n"})
    assert "from CC in an rc file or a config is '/absent/gcc'" in cli("doctor", code=1)
    assert "a later option sets CC to /absent/gcc" in found("compiler", plan_for(tree("2.15"), compiler="gcc"))


@pytest.mark.compiler
def test_another_version_of_a_named_compiler_is_announced(tree):
    plan = plan_for(tree(), LINUX._replace(compilers=(gcc(14), gcc(12))), cuda="true", compiler="gcc")
    assert "does not suit this CUDA, so gcc 12" in found("compiler", plan)


def test_another_cpu_needs_a_crosstool(tree):
    assert "error: --cpu asks for aarch64" in found("compiler", plan_for(tree(), bazel_flags="--cpu=aarch64"))
    assert "error" not in found("compiler", plan_for(tree(), bazel_flags="--cpu=aarch64 --crosstool_top=//t"))


def test_names_that_the_tree_lacks(tree):
    rules = 'VALID_LIBS = [\n    "curl",  # "old",\n    "zlib",\n]\n'
    root = tree(extra={"third_party/systemlibs/syslibs_configure.bzl": rules})
    assert found("names", plan_for(root, system_libs="zlib,curl")) == ""
    assert "`zlibb`, which this tree cannot take from the system. The nearest valid name is `zlib`" in found(
        "names", plan_for(root, system_libs="zlibb")
    )
    assert "The valid names are curl, zlib" in found("names", plan_for(root, system_libs="notalib"))


@pytest.mark.compiler
@pytest.mark.parametrize("target", [f"//{PACKAGE}:build_pip_package", f"//{PACKAGE}:whel", "//absent:wheel"])
def test_a_target_that_the_tree_lacks(tree, cli, target):
    tree()
    assert f"so that //{PACKAGE}:wheel is used" in cli("doctor", f"-Ctarget={target}", code=1)


def test_rocm_in_many_folders(tree, tmp_path):
    plan = plan_for(tree(), environ={"TF_ROCM_MULTIPLE_PATHS": f"{tmp_path}:/"}, rocm="true", rocm_targets="gfx90a")
    assert found("rocm", plan).startswith("ok: ROCm in 2 folders")


@pytest.mark.parametrize("files", [{".bazelversion": "*\r\n"}, {".bazelversion": ""}])
def test_where_any_bazel_will_do_the_tested_one_is_fetched(tree, files):
    assert "Bazel 6.1.0 will be downloaded" in found("bazel", plan_for(tree("2.15", files)))


def test_an_older_tree_is_checked_where_it_will_search(tree, tmp_path):
    parts = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")
    files = [*CUDA_HEADERS, *(f"lib64/lib{name}.so.12" for name in parts), "extras/CUPTI/lib64/libcupti.so.12"]
    toolkit = write(tmp_path / "cuda", dict.fromkeys(files, ""))
    rules = '_TF_TENSORRT_HEADERS = ["Old.h"]\n_TF_TENSORRT_HEADERS_V8_6 = [\n    "NvUtils.h",\n]\n'
    root = tree("2.15", {"third_party/tensorrt/tensorrt_configure.bzl": rules})
    host = LINUX._replace(cuda=CudaToolkit(str(toolkit), (12, 2)))
    plan = plan_for(root, host, environ={"TF_CUDA_PATHS": str(toolkit)}, cuda="true", tensorrt="true")

    def messages():
        return " ".join(finding.message for finding in check_cuda_files(plan))

    assert messages().startswith("The build needs cudnn*.h, libcudnn.so*, and")
    write(toolkit, {"include/cudnn.h": "", "lib64/libcudnn.so.8": ""})
    assert messages().startswith("TensorRT is on, but")
    version = "#define NV_TENSORRT_MAJOR 10\n#define NV_TENSORRT_MINOR 0\n"
    write(toolkit, {"include/NvInferVersion.h": version, "lib64/libnvinfer.so.10": ""})
    assert messages().startswith("This tree copies NvUtils.h, which TensorRT 10.0")
    write(toolkit, {"include/NvUtils.h": ""})
    assert messages() == ""
    plan = plan_for(root, host, cuda="true", cudnn_path=str(write(tmp_path / "cudnn", {"README": ""})))
    assert f"libcudnn.so*, and would not find that in {tmp_path}/cudnn." in messages()


def test_rocm_is_checked_where_the_tree_looks(tree, tmp_path):
    rules = '"%{hipcc_path}": rocm_config.rocm_toolkit_path + "/hip/bin/hipcc",\n'
    rules += '("amdhip64", rocm_config.rocm_toolkit_path + "/hip"),\n("rocblas", rocm_config.rocm_toolkit_path),\n'
    rocm = write(
        tmp_path / "rocm", dict.fromkeys(["include/a.h", "bin/hipcc", "lib/libamdhip64.so", "lib/librocblas.so"], "")
    )
    root = tree("2.15", {"third_party/gpus/rocm_configure.bzl": rules})
    plan = plan_for(root, rocm="true", rocm_path=str(rocm), rocm_targets="gfx90a")
    assert f"runs {rocm}/hip/bin/hipcc, which does not exist. It is in {rocm}/bin now" in found("rocm", plan)
    assert f"needs libamdhip64.so in {rocm}/hip/lib" in found("rocm", plan)
    (rocm / "hip").symlink_to(".")
    assert "error" not in found("rocm", plan)


@pytest.mark.compiler
@pytest.mark.parametrize("compiler", ["gcc", "hermetic"])
def test_headers_that_would_hide_the_trees_own(tree, tmp_path, cli, compiler):
    tree()
    site = write(tmp_path / "site", {"zlib.h": "", "google/protobuf/message.h": ""})
    doctor = ("doctor", f"-Ccompiler={compiler}")
    assert f"{site} has headers of protobuf" in cli(*doctor, f"-Cenv=CPATH={site}", code=1)
    assert f"{site} has headers of zlib" in cli(*doctor, f"-Cbazel_flags=--copt=-I{site}", code=1)
    cli(*doctor, f"-Cenv=CPATH={site}", "-Csystem_libs=zlib,com_google_protobuf")
    cli(*doctor, f"-Cenv=CPLUS_INCLUDE_PATH={site}")


def test_a_checkout_that_vendors_another_version_is_told(tree):
    table = '[build-system]\nrequires = []\nbuild-backend = "tfbackend"\nbackend-path = ["vendor"]'
    root = tree(extra={"pyproject.toml": table, "vendor/tfbackend/about.py": 'VERSION = "0.1.0"'})
    assert "pip will use 0.1.0 here" in found("tools", plan_for(root))


def test_a_new_default_compiler_is_announced_until_a_build_with_it_has_finished(tree, tmp_path):
    plan = plan_for(tree("2.15"), state_dir=str(tmp_path / "state"))
    earlier = next(each for each in plan.facts.host.compilers if each.vendor == "gcc")

    def warnings_after(used, **settings):
        fields = {"goal": "", "checkout": str(plan.facts.tree.root), "compiler": str(used), "settings": settings}
        with recording(plan.facts.state, fields):
            time.sleep(0.002)  # Records are named by the millisecond.
        return [each.fix for each in check_compiler._check_same_as_before(plan)]

    assert warnings_after(earlier) == [f'To keep the finished work, set compiler = "{earlier.path}".']
    assert warnings_after(plan.toolchain) == []
    assert warnings_after(earlier, compiler="gcc") == []


def test_a_processor_with_no_bazel_or_no_hermetic_python_blocks(tree):
    root = tree(extra=FULL_SIZE | {"third_party/py/python_init_rules.bzl": 'strip_prefix = "rules_python-0.39.0"'})
    riscv, mainframe = LINUX._replace(architecture="riscv64"), LINUX._replace(architecture="s390x")
    assert "Bazel has no release for s390x" in found("bazel", plan_for(root, mainframe))
    assert found("python", plan_for(root, mainframe)).startswith("ok")
    assert "error: This tree downloads its own Python, and has none for riscv64" in found(
        "python", plan_for(root, riscv)
    )
    own = {"HERMETIC_PYTHON_URL": "file:///python.tar"}
    assert found("python", plan_for(root, riscv, environ=own)).startswith("ok")


def test_an_rc_that_names_another_python_blocks(tree):
    root = tree(extra={".bazelrc.user": "build --repo_env=HERMETIC_PYTHON_VERSION=3.12\n"})
    assert "has the tree build for Python 3.12, and not for 3.11" in found("python", plan_for(root))


def test_a_shells_variable_in_a_flag_draws_a_warning(tree):
    assert "has $HOME, which no shell" in found("names", plan_for(tree(), bazel_flags="--copt=-I$HOME/include"))
    assert not found("names", plan_for(tree(), bazel_flags="--linkopt=-Wl,-rpath=$ORIGIN/lib"))


@pytest.mark.compiler
def test_a_system_library_that_is_not_there_blocks_until_flags_lead_to_it(tree, tmp_path, cli):
    tree(extra={"third_party/systemlibs/syslibs_configure.bzl": 'VALID_LIBS = [\n    "nsync",\n]\n'})
    doctor = ("doctor", "-Ccompiler=gcc", "-Csystem_libs=nsync")
    assert "would not find nsync.h or libnsync_cpp" in cli(*doctor, code=1)
    site = write(tmp_path / "site", {"nsync.h": "", "libnsync_cpp.a": "!<arch>\n"})
    assert "would not find libnsync_cpp." in cli(*doctor, f"-Cenv=CPPFLAGS=-I{site}", code=1)
    cli(*doctor, f"-Cenv=CPPFLAGS=-I{site} LDFLAGS=-L{site}")
