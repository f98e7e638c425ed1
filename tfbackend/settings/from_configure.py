"""The settings that mean the same as an rc file that `./configure` wrote."""

from __future__ import annotations

import re

from tfbackend import rcfile
from tfbackend.settings import configure_variables, kinds
from tfbackend.settings.model import DECLARATIONS

# What every plan decides for itself. The interpreter is whichever one builds.
_REDONE = re.compile(
    r"--python_path=.*|--(action|repo)_env=(PYTHON_BIN_PATH|PYTHON_LIB_PATH|PYTHONPATH|LD_LIBRARY_PATH|BAZEL_COMPILER"
    r"|TF_CONFIGURE_IOS|TF_NEED_OPENCL_SYCL|TF_DOWNLOAD_CLANG)(=.*)?|--(host_)?copt=(-Wno-gnu-offsetof-extensions"
    r"|-Wno-c23-extensions|-Wno-sign-compare|-Wno-error=unused-command-line-argument|/d2ReducedOptimizeHugeFunctions)"
    r"|--define=(override_eigen_strong_inline=true|xnn_enable_\w+=false)|--(build|test)_tag_filters=.*|--linkopt=--ld-path=.*"
    r"|--config=nonccl"
)
_CONFIGURES_OWN_OPT_FLAGS = ["-Wno-sign-compare"]
_ANSWERS = {
    "--config=cuda": {"TF_NEED_CUDA": "1"},
    "--config=cuda_clang": {"TF_NEED_CUDA": "1", "TF_CUDA_CLANG": "1"},
    "--config=cuda_nvcc": {"TF_NEED_CUDA": "1"},
    "--config=nvcc_clang": {"TF_NEED_CUDA": "1"},
    "--config=rocm": {"TF_NEED_ROCM": "1"},
    "--config=tensorrt": {"TF_NEED_TENSORRT": "1"},
    "--config=xla": {"TF_ENABLE_XLA": "1"},
    "--define=with_xla_support=true": {"TF_ENABLE_XLA": "1"},
    "--define=with_xla_support=false": {"TF_ENABLE_XLA": "0"},
}


def imported_settings(rc_text: str, *, hermetic_cuda: bool) -> dict[str, object]:
    """The settings for an rc's lines. Flags that no setting stands for go to `bazel_flags`."""
    lines = rcfile.parse(rc_text)

    def flags_of(*scopes: str) -> list[str]:
        return [flag for line in lines if line.scope in scopes for flag in rcfile.flags(line.words)]

    variables, other_flags = _as_variables(flags_of("common", "build", "build:cuda"))
    settings: dict[str, object] = {}
    for answer in configure_variables.answers(variables, cuda=None, hermetic_cuda=hermetic_cuda):
        is_switch = DECLARATIONS[answer.setting].kind is kinds.BOOLEAN
        settings[answer.setting] = kinds.boolean(answer.value) if is_switch else answer.value
    if variables.get("TF_NEED_CUDA") == "1" and "TF_CUDA_CLANG" not in variables:
        settings["cuda_compiler"] = "nvcc"
    opt_flags = rcfile.values(flags_of("build:opt"), "copt")
    if opt_flags and opt_flags != _CONFIGURES_OWN_OPT_FLAGS:
        settings["opt_flags"] = opt_flags
    if other_flags:
        settings["bazel_flags"] = other_flags
    if startup_flags := flags_of("startup"):
        settings["startup_flags"] = startup_flags
    return settings


def _as_variables(flags: list[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that would make ./configure write these flags, and the flags that none accounts for."""
    variables: dict[str, str] = {}
    others = []
    for flag in flags:
        assigned = rcfile.variables([flag])
        if _REDONE.fullmatch(flag):
            continue
        if flag in _ANSWERS:
            variables |= _ANSWERS[flag]
        elif assigned and assigned.keys() <= configure_variables.ALL_VARIABLES:
            variables |= assigned
        else:
            others.append(flag)
    return variables, others
