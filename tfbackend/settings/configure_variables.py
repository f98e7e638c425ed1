"""The variables that `./configure` reads, and the setting that each stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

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
