import pytest

from rig import tools
from rig.hosts import LINUX, clang, gcc, plan_for, variables, written
from tfbackend import rc_syntax
from tfbackend.errors import BackendError
from tfbackend.host.model import CudaToolkit

CAPABILITIES = "HERMETIC_CUDA_COMPUTE_CAPABILITIES"
LOCAL = LINUX._replace(cuda=CudaToolkit("/usr/local/cuda-11.8", (11, 8)), compilers=(gcc(13), gcc(11), clang(16)))


def configs(plan):
    return rc_syntax.values(written(plan), "config")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"cuda": "true"}, ["cuda_clang", "cuda_wheel"]),
        ({"cuda": "true", "cuda_compiler": "nvcc"}, ["cuda_nvcc", "cuda_wheel"]),
        ({"cuda": "true", "compiler": "gcc"}, ["clang_local", "cuda", "cuda_wheel"]),
        ({"cuda": "true", "compute_capabilities": "12.0"}, ["cuda_nvcc", "cuda_wheel"]),
        ({"cuda": "true", "compiler": "gcc", "configs": "cuda_nvcc"}, ["clang_local", "cuda_nvcc", "cuda_wheel"]),
        ({"bazel_flags": "--config=cuda"}, ["cuda", "cuda_wheel"]),
        ({"rocm": "true"}, ["rocm"]),
    ],
)
@pytest.mark.parametrize("era", ["2.21", "master"])
def test_each_config_comes_once_and_in_order(tree, era, given, expected):
    assert configs(plan_for(tree(era), **given)) == expected


def test_the_users_values_beat_the_configs(tree):
    plan = plan_for(
        tree(), cuda="true", cuda_version="12.8.0", compute_capabilities="12.0, 86, sm_75", cudnn_path="/cudnn"
    )
    seen = variables(plan)
    assert (seen["HERMETIC_CUDA_VERSION"], seen["LOCAL_CUDNN_PATH"]) == ("12.8.0", "/cudnn")
    assert seen[CAPABILITIES] == "sm_75,sm_86,compute_120"


def test_capabilities_default_to_this_machine_or_else_the_tree(tree):
    assert variables(plan_for(tree(), LINUX._replace(gpus=(86,)), cuda="true"))[CAPABILITIES] == "compute_86"
    assert variables(plan_for(tree(), cuda="true"))[CAPABILITIES] == "sm_60,sm_80,compute_90"
    assert variables(plan_for(tree(), cuda="true", cuda_version="13.0.0"))[CAPABILITIES] == "sm_80,compute_90"


def test_gcc_is_paired_with_nvcc(tree):
    assert variables(plan_for(tree(), cuda="true", compiler="gcc"))["CUDA_NVCC"] == "1"
    with pytest.raises(BackendError, match="host compiler is not Clang"):
        plan_for(tree(), cuda="true", compiler="gcc", cuda_compiler="clang")


def test_local_cuda_gets_a_host_compiler_that_it_accepts(tree):
    plan = plan_for(tree("2.10"), LOCAL, cuda="true", tensorrt="true", environ={"LD_LIBRARY_PATH": "/cuda/lib"})
    seen = variables(plan)
    assert configs(plan) == ["cuda", "tensorrt"]
    assert (seen["GCC_HOST_COMPILER_PATH"], seen["CUDA_TOOLKIT_PATH"]) == ("/usr/bin/gcc-11", "/usr/local/cuda-11.8")
    assert seen["LD_LIBRARY_PATH"] == "/cuda/lib"


def test_cuda_clang_does_not_bring_its_own_list_or_tensorrt(tree):
    seen = variables(plan_for(tree("2.15"), LOCAL, cuda="true", compute_capabilities="8.6"))
    assert (seen["TF_CUDA_COMPUTE_CAPABILITIES"], seen["TF_NEED_TENSORRT"]) == ("compute_86", "0")
    assert seen["CLANG_CUDA_COMPILER_PATH"] == clang(16).path


def test_the_oldest_trees_take_dotted_capabilities(tree):
    plan = plan_for(tree("1.15"), LOCAL, cuda="true", compute_capabilities="sm_75 61")
    assert variables(plan)["TF_CUDA_COMPUTE_CAPABILITIES"] == "6.1,7.5"


def test_a_configure_script_keeps_its_meaning(tree):
    environ = {
        "TF_NEED_CUDA": "1",
        "TF_CUDA_CLANG": "0",
        "HERMETIC_CUDNN_VERSION": "9.3.0",
        "HERMETIC_NVSHMEM_VERSION": "3.2",
    }
    plan = plan_for(tree(), environ=environ)
    assert configs(plan) == ["cuda_nvcc", "cuda_wheel"]
    assert (variables(plan)["HERMETIC_CUDNN_VERSION"], variables(plan)["HERMETIC_NVSHMEM_VERSION"]) == ("9.3.0", "3.2")


def test_rocm(tree):
    seen = variables(plan_for(tree(), LINUX._replace(amd_gpus=("gfx90a",)), rocm="true", rocm_path="/rocm"))
    assert (seen["TF_ROCM_AMDGPU_TARGETS"], seen["ROCM_PATH"], seen["TF_ROCM_CLANG"]) == ("gfx90a", "/rocm", "1")


def test_tensorrt_is_refused_where_it_is_gone(tree):
    with pytest.raises(BackendError, match="Remove `tensorrt`"):
        plan_for(tree(), cuda="true", tensorrt="true")


def test_local_cuda_libraries_are_looked_for_beside_the_toolkit(tree):
    plan = plan_for(tree("2.10"), LOCAL, cuda="true", cudnn_path="/cudnn")
    assert variables(plan)["TF_CUDA_PATHS"] == "/usr/local/cuda-11.8,/cudnn,/usr"


def test_older_trees_build_rocm_with_gcc(tree):
    assert plan_for(tree("2.15"), rocm="true").toolchain.compiler == gcc(12)


@pytest.mark.compiler
def test_a_wrapper_that_runs_python_finds_one(tree, cli):
    root = tree("2.15", {"third_party/gpus/crosstool/clang/bin/nvcc.tpl": "#!/usr/bin/env python\n"})
    cli("configure", "-Ccuda=true", "-Ccompiler=gcc")
    path = rc_syntax.variables(rc_syntax.expand(rc_syntax.parse((root / ".tf_configure.bazelrc").read_text())))["PATH"]
    assert tools.run("/usr/bin/env", "python", "-c", "print(6 * 7)", env={"PATH": path}) == "42\n"


def versions(plan):
    return [variables(plan)[f"HERMETIC_{name}_VERSION"] for name in ("CUDA", "CUDNN", "NVSHMEM")]


@pytest.mark.parametrize(
    ("era", "given"),
    [
        ("master", {"configs": "cuda13_version"}),
        ("master", {"cuda_version": "13.0.0"}),
        ("2.21", {"cuda_version": "13.0.0"}),
    ],
)
def test_cuda_13_gets_its_own_libraries_and_no_clang_that_cannot_read_it(tree, era, given):
    plan = plan_for(tree(era), cuda="true", **given)
    assert versions(plan) == ["13.0.0", "9.12.0", "3.3.20"]
    assert "sm_60" not in variables(plan)[CAPABILITIES]
    assert plan.toolchain.gpu_compiler == "nvcc"


@pytest.mark.parametrize(("major", "gpu_compiler"), [(21, "nvcc"), (22, "clang")])
def test_the_first_clang_for_cuda_13(tree, major, gpu_compiler):
    given = {"cuda": "true", "cuda_version": "13.0.0", "compute_capabilities": "8.6"}
    named = plan_for(tree(), LINUX._replace(compilers=(clang(major),)), compiler="clang", **given)
    hermetic = plan_for(tree(), bazel_flags=f"--repo_env=LLVM_VERSION={major}", **given)
    assert named.toolchain.gpu_compiler == hermetic.toolchain.gpu_compiler == gpu_compiler


def test_a_new_gpu_raises_the_trees_cuda_but_not_the_users(tree):
    host = LINUX._replace(gpus=(120,))
    assert versions(plan_for(tree(), host, cuda="true")) == ["12.8.1", "9.8.0", "3.2.5"]
    assert versions(plan_for(tree(), host, cuda="true", cudnn_version="9.7.0"))[:2] == ["12.8.1", "9.7.0"]
    assert versions(plan_for(tree(), host, cuda="true", cuda_version="12.5.1"))[0] == "12.5.1"
    raw = "--repo_env=HERMETIC_CUDA_VERSION=12.6.0"
    assert plan_for(tree(), host, cuda="true", bazel_flags=raw).toolchain.cuda_version == (12, 6, 0)


@pytest.mark.parametrize(("toolkit", "version"), [((12, 4), "12.4.0"), ((12, 5), "12.5.1"), ((13, 0), "13.0.0")])
def test_a_local_toolkit_sets_the_version_that_the_wheel_requires(tree, toolkit, version):
    host = LINUX._replace(cuda=CudaToolkit("/cuda", toolkit))
    assert versions(plan_for(tree(), host, cuda="true", cuda_path="/cuda"))[0] == version


@pytest.mark.parametrize(
    ("era", "bazel", "flag"),
    [
        ("2.21", "7.4.1", "--crosstool_top=@local_config_cuda//crosstool:toolchain"),
        ("master", "7.7.1", "--crosstool_top=@local_config_cuda//crosstool:toolchain"),
        ("master", "8.7.0", "--extra_toolchains=@local_config_cuda//crosstool:toolchain-linux-x86_64"),
    ],
)
def test_a_named_compiler_gets_the_cuda_toolchain_once(tree, era, bazel, flag):
    plan = plan_for(tree(era), bazel_version=bazel, cuda="true", compiler="clang")
    assert [each for each in plan.options.flags if "crosstool" in each] == [flag]


@pytest.mark.parametrize(
    ("abseil", "version", "gpu_compiler", "flags"),
    [
        ("20250127.1", 19, "nvcc", ["-D_Nullable=", "-D_Nonnull=", "-fclang-abi-compat=17"]),
        ("20250127.1", 18, "nvcc", ["-fclang-abi-compat=17"]),
        ("20250127.1", 17, "nvcc", []),
        ("20250512.1", 19, "nvcc", ["-D_Nullable=", "-D_Nonnull="]),
        ("20250512.1", 18, "nvcc", []),
        ("20250127.1", 19, "clang", []),
    ],
)
def test_nvcc_and_clang_are_made_to_agree_only_where_they_would_not(tree, abseil, version, gpu_compiler, flags):
    root = tree(extra={"third_party/absl/workspace.bzl": f'ABSL_COMMIT = "0123"  # LTS {abseil}\n'})
    host = LINUX._replace(compilers=(clang(version),))
    plan = plan_for(root, host, cuda="true", compiler="clang", cuda_compiler=gpu_compiler)
    for option in ("copt", "host_copt"):
        assert [each for each in plan.options.values(option) if each.startswith(("-D_N", "-fclang"))] == flags
    own = " ".join(f"--cxxopt={flag}" for flag in flags)  # Their keys must not change.
    cured = plan_for(root, host, cuda="true", compiler="clang", cuda_compiler=gpu_compiler, bazel_flags=own)
    assert not [each for each in cured.options.values("copt") if each.startswith(("-D_N", "-fclang"))]


@pytest.mark.parametrize(("protobuf", "version", "needed"), [("6.31.1", 19, 1), ("6.31.1", 18, 0), ("5.28.3", 19, 0)])
def test_protobuf_is_kept_from_a_builtin_that_nvcc_lacks(tree, protobuf, version, needed):
    root = tree(extra={"tensorflow/workspace2.bzl": f'strip_prefix = "protobuf-{protobuf}",\n'})
    host = LINUX._replace(compilers=(clang(version),))
    plan = plan_for(root, host, cuda="true", compiler="clang", cuda_compiler="nvcc")
    assert plan.options.values("copt").count("-D__is_bitwise_cloneable=__is_trivially_copyable") == needed


def test_capabilities_and_tmpdir_stay_out_of_the_cpu_compiles_keys(tree):
    assert "action_env=TF_CUDA_COMPUTE" not in plan_for(tree("2.15"), LOCAL, cuda="true").rc_text
    assert variables(plan_for(tree(), cuda="true", compiler="gcc"))["TMPDIR"] == ""


def test_variables_that_a_trees_configure_does_or_does_not_read(tree):
    environ = {"TF_NEED_CUDA": "1", "TF_CUDA_VERSION": "12.5", "TF_CUDNN_VERSION": "9", "LD_LIBRARY_PATH": "/x"}
    seen = variables(plan_for(tree(), environ=environ))
    assert (seen["HERMETIC_CUDA_VERSION"], seen["HERMETIC_CUDNN_VERSION"]) == ("12.5.1", "9.3.0")
    assert "LD_LIBRARY_PATH" not in seen
    assert variables(plan_for(tree(), environ=environ | {"LOCAL_CUDA_PATH": "/cuda"}))["LD_LIBRARY_PATH"] == "/x"

    environ = {"TF_NEED_ROCM": "1", "GCC_HOST_COMPILER_PATH": "/sw/gcc", "GCC_HOST_COMPILER_PREFIX": "/sw/bin"}
    plan = plan_for(tree("2.15"), environ=environ)
    assert plan.facts.settings.compiler == "/sw/gcc"
    assert variables(plan)["GCC_HOST_COMPILER_PREFIX"] == "/sw/bin"
