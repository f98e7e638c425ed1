"""Trees that read like each era of TensorFlow. They are for planning, and cannot be built."""

from rig import write

PACKAGE = "tensorflow/tools/pip_package"
# Fills in setup.py as recent trees do, with a requirement that shows the major version of CUDA.
FILLER = """import sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
text = open(given["--template_file"]).read().replace("0.0.0", given["--tf_version"])
open(given["--output_file"], "w").write(text.replace("wrapt", "nvidia-cu" + given["--cuda_version"]))
"""
FULL_SIZE = {"tensorflow/core/kernels/BUILD": ""}
IMPORTS = "try-import %workspace%/.tf_configure.bazelrc\ntry-import %workspace%/.bazelrc.user\n"


def _configs(*names, command="build"):
    return "".join(f"{command}:{name} --define={name}=1\n" for name in names)


def _setup(version):
    return f"""from setuptools import setup
_VERSION = '{version}'
NEEDED = [
    'numpy >= 1.20, < 1.24',
    'six >= 1.12.0',
    'wrapt',
]
import os, sys
name = os.environ['project_name']
if '--project_name' in sys.argv:
    del sys.argv[sys.argv.index('--project_name'):]
setup(name=name, version=_VERSION.replace('-', ''), install_requires=NEEDED)
"""


def _by_script(version, bazel, configure, rc):
    return {
        "WORKSPACE": "",
        ".bazelrc": rc + IMPORTS,
        "configure.py": configure,
        f"{PACKAGE}/BUILD": 'sh_binary(name = "build_pip_package")\n',
        f"{PACKAGE}/build_pip_package.sh": "#!/bin/sh\n",
        f"{PACKAGE}/setup.py": _setup(version),
        **({".bazelversion": bazel} if bazel else {}),
    }


def _hermetic(version, bazel, command, configs, own_lines):
    rc = f"""build --enable_platform_specific_config
build --repo_env=ML_WHEEL_TYPE="snapshot" --repo_env=USE_PYWRAP_RULES=True
{command}:cuda12_version --repo_env=HERMETIC_CUDA_VERSION="12.5.1" --repo_env=HERMETIC_CUDNN_VERSION="9.3.0"
{command}:cuda12_version --repo_env=HERMETIC_NVSHMEM_VERSION="3.2.5"
{command}:cuda --config=cuda12_version
{command}:cuda_clang --config=cuda --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES="sm_60,sm_80,compute_90"
{command}:cuda_nvcc --config=cuda
{command}:windows --config=monolithic --config=clang_local --copt=/d2ReducedOptimizeHugeFunctions
{command}:macos --config=clang_local --config=apple-toolchain
{command}:apple-toolchain --crosstool_top=@local_config_apple_cc//:toolchain
{command}:apple-toolchain --host_crosstool_top=@local_config_apple_cc//:toolchain
{own_lines}{command}:rocm --config=clang_local
"""
    return {
        "WORKSPACE": 'python_init_repositories(local_wheel_dist_folder = "dist")\n',
        ".bazelversion": f"{bazel}\n# A comment.\n",
        ".bazelrc": rc
        + _configs("cuda_wheel", "clang_local", "win_clang", "monolithic", "dbg", "tpu", *configs, command=command)
        + IMPORTS,
        "configure.py": "TF_NEED_CLANG TF_ROCM_CLANG sm|compute Cannot build with CUDA support on Windows",
        "tensorflow/tf_version.bzl": f'TF_VERSION = "{version}"\n',
        "third_party/py/python_repo.bzl": "HERMETIC_REQUIREMENTS_LOCK",
        f"{PACKAGE}/BUILD": 'tf_wheel(name = "wheel")\n',
        f"{PACKAGE}/build_pip_package.py": "patchelf, unless built with pywrap rules",
        f"{PACKAGE}/setup.py.tpl": _setup("0.0.0"),
        **{f"requirements_lock_3_{minor}.txt": "" for minor in range(9, 15)},
    }


_LOCAL_CUDA = _configs("cuda", "tensorrt", "rocm", "monolithic", "mkl") + "build:cuda_clang --config=cuda\n"
_RECENT_SCRIPT = _by_script(
    "2.15.0-rc1",
    "6.1.0",
    "TF_NEED_CLANG sm|compute",
    _LOCAL_CUDA + 'build:cuda_clang --config=tensorrt --repo_env=TF_CUDA_COMPUTE_CAPABILITIES="sm_50,compute_80"\n',
) | {"WORKSPACE": "python_version_repo", "requirements_lock_3_10.txt": "", "requirements_lock_3_11.txt": ""}

_ONLY_IN_2_21 = """common --noenable_bzlmod
build:cuda --crosstool_top=@local_config_cuda//crosstool:toolchain
build:mkl --define=build_with_openmp=true -c opt
"""
_ONLY_ON_MASTER = """common:cuda13_version --repo_env=HERMETIC_CUDA_VERSION="13.0.0"
common:cuda13_version --repo_env=HERMETIC_CUDNN_VERSION="9.12.0" --repo_env=HERMETIC_NVSHMEM_VERSION="3.3.20"
common:cuda13_version --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES="sm_75,compute_120"
"""

ERAS = {
    "1.15": _by_script(
        "1.15.0",
        None,
        "_TF_MAX_BAZEL_VERSION = '0.26.1'\nxla_enabled_by_default with_default_optimizations build:v2",
        _LOCAL_CUDA + _configs("v1"),
    ),
    "2.4": _by_script("2.4.0", "3.1.0", "sm|compute --config=xla", _LOCAL_CUDA + _configs("v1", "xla", "windows")),
    "2.10": _by_script("2.10.0", "5.1.1", "sm|compute", _LOCAL_CUDA + _configs("v1", "windows", "mkl_aarch64")),
    "2.15": _RECENT_SCRIPT,
    "2.16": _RECENT_SCRIPT
    | {f"{PACKAGE}/v2/BUILD": 'tf_wheel(name = "wheel")', f"{PACKAGE}/v2/setup.py": _setup("2.16.0")},
    "2.21": _hermetic("2.21.0", "7.4.1", "build", ("mkl_aarch64", "mkl_aarch64_threadpool"), _ONLY_IN_2_21),
    "master": _hermetic("2.23.0", "9.0.0", "common", (), _ONLY_ON_MASTER),
    "xla": {
        "WORKSPACE": "",
        "xla/BUILD": "",
        ".bazelrc": _configs("cuda", "cuda_wheel", "nonccl")
        + "build:cuda_nvcc --config=cuda\nbuild:cuda_clang --config=cuda\n"
        + "try-import %workspace%/xla_configure.bazelrc\n",
    },
    "jax": {
        "WORKSPACE": "python_init_repositories()",
        **{f"build/requirements_lock_3_{name}.txt": "" for name in ("11", "14", "14_ft")},
    },
    "other": {"MODULE.bazel": "", ".bazelversion": "7.7.1"},
}


def make_tree(folder, era, extra=None):
    return write(folder, ERAS[era] | (extra or {}))
