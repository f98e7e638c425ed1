"""Translates what `./configure` reads and writes, its variables and its rc file, into settings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tfbackend import rc_syntax

# Where several stand for one setting, the first that is set wins.
VARIABLES: dict[str, tuple[str, ...]] = {
    "opt_flags": ("CC_OPT_FLAGS",),
    "xla": ("TF_ENABLE_XLA",),
    "system_libs": ("TF_SYSTEM_LIBS",),
    "python": ("PYTHON_BIN_PATH",),
    "macos_deployment_target": ("MACOSX_DEPLOYMENT_TARGET",),
    "cuda": ("TF_NEED_CUDA",),
    "compute_capabilities": ("HERMETIC_CUDA_COMPUTE_CAPABILITIES", "TF_CUDA_COMPUTE_CAPABILITIES"),
    "cuda_version": ("HERMETIC_CUDA_VERSION", "TF_CUDA_VERSION"),
    "cudnn_version": ("HERMETIC_CUDNN_VERSION", "TF_CUDNN_VERSION"),
    "nccl_version": ("HERMETIC_NCCL_VERSION", "TF_NCCL_VERSION"),
    "cuda_path": ("LOCAL_CUDA_PATH", "CUDA_TOOLKIT_PATH"),
    "cudnn_path": ("LOCAL_CUDNN_PATH", "CUDNN_INSTALL_PATH"),
    "nccl_path": ("LOCAL_NCCL_PATH", "NCCL_INSTALL_PATH"),
    "tensorrt": ("TF_NEED_TENSORRT",),
    "rocm": ("TF_NEED_ROCM",),
    "rocm_path": ("ROCM_PATH",),
    "rocm_targets": ("TF_ROCM_AMDGPU_TARGETS",),
    "wheel_name": ("WHEEL_NAME",),
}
COMPILER_VARIABLES = (
    "CC",
    "CLANG_COMPILER_PATH",
    "CLANG_CUDA_COMPILER_PATH",
    "GCC_HOST_COMPILER_PATH",
    "TF_CUDA_CLANG",
    "TF_NEED_CLANG",
)
ALL_VARIABLES = frozenset(name for names in VARIABLES.values() for name in names).union(COMPILER_VARIABLES)

_SWITCHES = ("xla", "cuda", "tensorrt", "rocm")
_ABBREVIATIONS = {"t": "true", "y": "true", "f": "false", "n": "false"}
# The ./configure of a tree that downloads CUDA never reads these, so a leftover export must not replace its download.
LOCAL_ONLY = (
    *("CUDA_TOOLKIT_PATH", "CUDNN_INSTALL_PATH", "NCCL_INSTALL_PATH", "TF_NEED_TENSORRT"),
    *("TF_CUDA_VERSION", "TF_CUDNN_VERSION", "TF_NCCL_VERSION"),
)
# What every plan decides for itself. The interpreter is whichever one builds.
_PLANNED = re.compile(
    r"--python_path=.*|--(action|repo)_env=(PYTHON_BIN_PATH|PYTHON_LIB_PATH|PYTHONPATH|LD_LIBRARY_PATH|BAZEL_COMPILER"
    r"|(HERMETIC|TF)_PYTHON_VERSION"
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


class Answer(NamedTuple):
    setting: str
    value: str
    variable: str


def answers(
    environ: Mapping[str, str], *, cuda: bool | None, rocm: bool | None, hermetic_cuda: bool
) -> Iterator[Answer]:
    """The settings that these variables stand for. `cuda` and `rocm` are our own settings, if they were given."""
    given = {name: environ[name].strip() for name in ALL_VARIABLES if environ.get(name, "").strip()}
    if hermetic_cuda:
        given = {name: value for name, value in given.items() if name not in LOCAL_ONLY}
    for setting, variables in VARIABLES.items():
        if variable := _first_given(variables, given):
            value = given[variable]
            if setting in _SWITCHES:
                value = _ABBREVIATIONS.get(value.lower(), value)
            yield Answer(setting, value, variable)
    if cuda is None:
        cuda = _yes(given.get("TF_NEED_CUDA", ""))
    if rocm is None:
        rocm = _yes(given.get("TF_NEED_ROCM", ""))
    if cuda and "TF_CUDA_CLANG" in given:
        yield Answer("cuda_compiler", "clang" if _yes(given["TF_CUDA_CLANG"]) else "nvcc", "TF_CUDA_CLANG")
    if variable := _first_given(_compiler_variables(given, cuda=cuda, rocm=rocm), given):
        yield Answer("compiler", given[variable], variable)
    elif not cuda and "TF_NEED_CLANG" in given:
        yield Answer("compiler", "clang" if _yes(given["TF_NEED_CLANG"]) else "gcc", "TF_NEED_CLANG")


def _compiler_variables(given: Mapping[str, str], *, cuda: bool, rocm: bool) -> list[str]:
    """The variables that may give the compiler's path for this kind of build, best first."""
    if cuda and "TF_CUDA_CLANG" not in given:
        return ["CLANG_CUDA_COMPILER_PATH", "GCC_HOST_COMPILER_PATH", "CC"]
    if cuda:
        return ["CLANG_CUDA_COMPILER_PATH" if _yes(given["TF_CUDA_CLANG"]) else "GCC_HOST_COMPILER_PATH", "CC"]
    if _yes(given.get("TF_NEED_CLANG", "")):
        return ["CLANG_COMPILER_PATH"]
    for_cpu = ["CC"] if "TF_NEED_CLANG" in given else ["CLANG_COMPILER_PATH", "CC"]
    return ["GCC_HOST_COMPILER_PATH", *for_cpu] if rocm else for_cpu


def _first_given(variables: Iterable[str], given: Mapping[str, str]) -> str | None:
    return next((variable for variable in variables if variable in given), None)


def _yes(answer: str) -> bool:
    return answer.lower() in ("1", "t", "true", "y", "yes")


class Imported(NamedTuple):
    settings: dict[str, str | list[str]]  # Not yet parsed.
    other_lines: list[rc_syntax.Line]  # Those that no setting can hold, such as a config's definition or an import.
    planned: dict[str, str]  # The variables that are not imported, since every plan decides them for itself.


def import_rc(rc_text: str, *, hermetic_cuda: bool) -> Imported:
    """The settings for an rc's lines. Flags for every build that no setting stands for go to `bazel_flags`."""
    lines = rc_syntax.parse(rc_text)

    def flags_of(*scopes: str) -> list[str]:
        in_order = [line for scope in scopes for line in lines if line.scope == scope]
        return [flag for line in in_order for flag in rc_syntax.flags(line.words)]

    variables, other_flags = _as_variables(flags_of(*rc_syntax.BUILD_SCOPES))
    for_cuda, _ = _as_variables(flags_of("build:cuda"))
    variables = for_cuda | variables
    given = answers(variables, cuda=None, rocm=None, hermetic_cuda=hermetic_cuda)
    settings: dict[str, str | list[str]] = {answer.setting: answer.value for answer in given}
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
    planned = rc_syntax.variables(list(filter(_PLANNED.fullmatch, flags_of(*rc_syntax.BUILD_SCOPES, "build:cuda"))))
    return Imported(settings, [line for line in rests if line.words], planned)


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
        elif assigned and assigned.keys() <= ALL_VARIABLES:
            variables |= assigned
        else:
            others.append(flag)
    return variables, others
