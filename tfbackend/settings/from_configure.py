"""Translates an rc file that `./configure` wrote into settings."""

from __future__ import annotations

import re
from typing import NamedTuple

from tfbackend import rc_syntax
from tfbackend.settings import configure_variables

# What every plan decides for itself. The interpreter is whichever one builds.
_PLANNED = re.compile(
    r"--python_path=.*|--(action|repo)_env=(PYTHON_BIN_PATH|PYTHON_LIB_PATH|PYTHONPATH|LD_LIBRARY_PATH|BAZEL_COMPILER"
    r"|TF_CONFIGURE_IOS|TF_NEED_OPENCL_SYCL|TF_DOWNLOAD_CLANG)(=.*)?|--(host_)?copt=(-Wno-gnu-offsetof-extensions"
    r"|-Wno-c23-extensions|-Wno-sign-compare|-Wno-error=unused-command-line-argument|/d2ReducedOptimizeHugeFunctions)"
    r"|--define=(override_eigen_strong_inline=true|xnn_enable_\w+=false)|--(build|test)_tag_filters=.*|--linkopt=--ld-path=.*"
    r"|--config=nonccl"
)
_PLANNED_FOR_TESTS = re.compile(
    r"--(test_size|(build|test)_tag)_filters=.*|--test_env=LD_LIBRARY_PATH|--define=tf_api_version=2"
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


class Imported(NamedTuple):
    settings: dict[str, str | list[str]]  # Not yet parsed.
    other_lines: list[rc_syntax.Line]  # Those that no setting can hold, such as a config's definition or an import.


def import_rc(rc_text: str, *, hermetic_cuda: bool) -> Imported:
    """The settings for an rc's lines. Flags for every build that no setting stands for go to `bazel_flags`."""
    lines = rc_syntax.parse(rc_text)

    def flags_of(*scopes: str) -> list[str]:
        in_order = [line for scope in scopes for line in lines if line.scope == scope]
        return [flag for line in in_order for flag in rc_syntax.flags(line.words)]

    variables, other_flags = _as_variables(flags_of(*rc_syntax.BUILD_SCOPES))
    for_cuda, _ = _as_variables(flags_of("build:cuda"))
    variables = for_cuda | variables
    answers = configure_variables.answers(variables, cuda=None, rocm=None, hermetic_cuda=hermetic_cuda)
    settings: dict[str, str | list[str]] = {answer.setting: answer.value for answer in answers}
    if variables.get("TF_NEED_CUDA") == "1" and "TF_CUDA_CLANG" not in variables:
        settings["cuda_compiler"] = "nvcc"
    opt_flags = rc_syntax.values(flags_of("build:opt"), "copt")
    if opt_flags and opt_flags != _CONFIGURES_OWN_OPT_FLAGS:
        settings["opt_flags"] = opt_flags
    if other_flags:
        settings["bazel_flags"] = other_flags
    if startup_flags := flags_of("startup"):
        settings["startup_flags"] = startup_flags
    rests = (line._replace(words=tuple(_not_imported(line, opt_flags))) for line in lines)
    return Imported(settings, [line for line in rests if line.words])


def _not_imported(line: rc_syntax.Line, opt_flags: list[str]) -> list[str]:
    """The flags of a line that neither the settings nor every plan account for."""
    flags = list(rc_syntax.flags(line.words))
    if line.scope in (*rc_syntax.BUILD_SCOPES, "startup"):
        return []
    if line.scope == "build:cuda":
        return _as_variables(flags)[1]
    if line.scope == "build:opt":
        accounted = {f"--{kind}={flag}" for flag in opt_flags for kind in ("copt", "host_copt")}
        return [flag for flag in flags if flag not in accounted and flag != "--define=with_default_optimizations=true"]
    if line.scope in ("test", "test:v1", "test:v2", "build:v2"):
        return [flag for flag in flags if not _PLANNED_FOR_TESTS.fullmatch(flag)]
    return flags


def _as_variables(flags: list[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that would make ./configure write these flags, and the flags that none accounts for."""
    variables: dict[str, str] = {}
    others = []
    for flag in flags:
        assigned = rc_syntax.variables([flag])
        if _PLANNED.fullmatch(flag):
            continue
        if flag in _ANSWERS:
            variables |= _ANSWERS[flag]
        elif assigned and assigned.keys() <= configure_variables.ALL_VARIABLES:
            variables |= assigned
        else:
            others.append(flag)
    return variables, others
