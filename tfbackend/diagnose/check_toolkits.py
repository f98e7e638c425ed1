"""Checks that a local CUDA, TensorRT or ROCm is laid out as this tree expects."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.files import read_text
from tfbackend.host.detect import DEFAULT_ROCM
from tfbackend.plan.model import Plan
from tfbackend.versions import Numbers, dotted, numbers

_PARTS = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")
_HEADERS = {
    "cuda_path": ["cuda.h", "cublas*.h", "cufft.h", "curand.h", "cusolver*.h", "cusparse.h", "cupti.h"],
    "cudnn_path": ["cudnn*.h"],
    "nccl_path": ["nccl.h"],
}
_LIBRARIES = {
    # A hermetic tree reads CUPTI's version from the long form of its name, such as libcupti.so.2024.2.1.
    "cuda_path": [*(f"lib{name}.so.*" for name in _PARTS), "libcupti.so.*.*"],
    "cudnn_path": ["libcudnn.so.*"],
    "nccl_path": ["libnccl.so.*"],
}
# Where trees that do not download CUDA look, below each of TF_CUDA_PATHS.
_HEADER_FOLDERS = (
    *("", "include", "include/cuda", "include/*-linux-gnu", "include/cuda/CUPTI", "targets/*/include"),
    *("extras/CUPTI/include", "local/cuda/extras/CUPTI/include"),
)
_LIBRARY_FOLDERS = (
    *("", "lib64", "lib", "lib/*-linux-gnu", "extras/CUPTI/*"),
    *("local/cuda/lib64", "local/cuda/extras/CUPTI/*"),
)
_TENSORRT_RULES = "third_party/tensorrt/tensorrt_configure.bzl"
_NO_TENSORRT = "Or set tensorrt = false."
_ROCM_RULES = "third_party/gpus/rocm_configure.bzl"
_HIPCC = re.compile(r'"%\{hipcc_path\}":.*?"(/[\w/]*hipcc)"')
_ROCM_LIBRARY = re.compile(r'\("(\w+)", rocm_config\.rocm_toolkit_path(?: \+ "/(\w+)")?\),')
_ROCM_LIBRARY_FOLDERS = ("lib64", "lib64/stubs", "lib/x86_64-linux-gnu", "lib", ".")
_OLDER_ROCM = "Or use the ROCm that this release was made for."


def uses_local_toolkit(plan: Plan) -> bool:
    return bool(plan.facts.settings.cuda_path) or not plan.facts.tree.features.hermetic_cuda


def check_cuda_files(plan: Plan) -> Iterator[Finding]:
    settings, toolkit = plan.facts.settings, plan.facts.host.cuda
    if plan.facts.host.system != "linux":
        return
    if plan.facts.tree.features.hermetic_cuda:
        if toolkit:  # Without one, another check has said that `cuda_path` is wrong.
            yield from _check_hermetic_layout("cuda_path", settings.cuda_path)
        yield from _check_hermetic_layout("cudnn_path", settings.cudnn_path)
        yield from _check_hermetic_layout("nccl_path", settings.nccl_path)
    elif toolkit:
        yield from _check_search_paths(plan)
    libdevice_folders = ["nvvm/libdevice", "lib/*/libdevice"]
    if toolkit and uses_local_toolkit(plan) and _missing(["libdevice*.bc"], [toolkit.path], libdevice_folders):
        yield warning(f"{toolkit.path} has no nvvm/libdevice, which GPU code is linked with.", "Install CUDA's nvvm.")


def _check_hermetic_layout(setting: str, folder: Path | None) -> Iterator[Finding]:
    """Check for the layout of NVIDIA's archives, which a hermetic tree needs: libraries in lib, headers in include."""
    if folder is None or not folder.is_dir():
        return
    instead = f"Or remove `{setting}`, and the tree downloads its own."
    if not (folder / "lib").is_dir() and (folder / "lib64").is_dir():
        yield error(
            f"`{setting}` is {folder}, which has lib64, but this tree looks only in lib.",
            f"Link the one to the other: `ln -s lib64 {shlex.quote(str(folder / 'lib'))}`. {instead}",
        )
        return
    for below, patterns in (("lib", _LIBRARIES[setting]), ("include", _HEADERS[setting])):
        if missing := _missing(patterns, [str(folder)], [below]):
            yield error(
                f"`{setting}` is {folder}, whose {below} folder has no {', '.join(missing)}.",
                f"Install or link them there. NVIDIA's installer keeps CUPTI apart, in extras/CUPTI. {instead}",
            )


def _check_search_paths(plan: Plan) -> Iterator[Finding]:
    """Check the folders in which a tree that does not download CUDA searches for it."""
    variables = plan.options.variables
    cuda_paths = [path for path in variables.get("TF_CUDA_PATHS", "").split(",") if path]
    wanted = {"cuda_path": "CUDA_TOOLKIT_PATH", "cudnn_path": "CUDNN_INSTALL_PATH"}
    if variables.get("TF_NCCL_VERSION"):  # Otherwise the tree builds its own.
        wanted["nccl_path"] = "NCCL_INSTALL_PATH"
    for setting, variable in wanted.items():
        bases = _prefixes(variables.get(variable)) or cuda_paths
        if setting == "cuda_path":  # Its libraries, such as cuBLAS, are looked for in TF_CUDA_PATHS too.
            bases = list(dict.fromkeys([*bases, *cuda_paths]))
        libraries = [f"{pattern.partition('.')[0]}.so*" for pattern in _LIBRARIES[setting]]
        missing = _missing(_HEADERS[setting], bases, _HEADER_FOLDERS) + _missing(libraries, bases, _LIBRARY_FOLDERS)
        if missing:
            yield error(
                f"The build needs {', '.join(missing)}, and would not find that in {', '.join(bases)}.",
                f"Install the development packages, or set `{setting}`.",
            )
    if variables.get("TF_NEED_TENSORRT") == "1" or plan.facts.settings.tensorrt:
        bases = _prefixes(variables.get("TENSORRT_INSTALL_PATH")) or cuda_paths
        yield from _check_tensorrt(plan.facts.tree.root, bases)


def _prefixes(value: str | None) -> list[str]:
    """The folders in a variable. TensorFlow strips a multiarch suffix, so /usr/lib/x86_64-linux-gnu means /usr."""
    return re.sub(r"/lib/\w+-linux-gnu/?$", "", value).split(",") if value else []


def _check_tensorrt(root: Path, bases: list[str]) -> Iterator[Finding]:
    header = next(_find("NvInferVersion.h", bases, _HEADER_FOLDERS), None)
    if header is None or _missing(["libnvinfer.so*"], bases, _LIBRARY_FOLDERS):
        yield error(
            f"TensorRT is on, but its NvInferVersion.h and libnvinfer are not both in {', '.join(bases)}.",
            f"Install it, or export TENSORRT_INSTALL_PATH. {_NO_TENSORRT}",
        )
        return
    parts = re.findall(r"#define NV_TENSORRT_M(?:AJOR|INOR) +(\d+)", header.read_text("latin-1"))
    version = numbers(".".join(parts[:2]))
    if missing := [name for name in _tensorrt_headers(root, version) if not header.with_name(name).exists()]:
        yield error(
            f"This tree copies {', '.join(missing)}, which TensorRT {dotted(version)} in {header.parent} lacks.",
            f"Install TensorRT 8.6, the last that TensorFlow supports. {_NO_TENSORRT}",
        )


def _tensorrt_headers(root: Path, version: Numbers) -> list[str]:
    """The headers that the tree copies from this TensorRT. It has a list for each version at which they changed."""
    lists = re.findall(r"^_TF_TENSORRT_HEADERS(\w*) = \[([^]]*)", read_text(root / _TENSORRT_RULES), re.MULTILINE)
    by_version = {numbers(ending.replace("_", ".")): re.findall(r"\w+\.h", body) for ending, body in lists}
    applicable = [first for first in by_version if first <= version or not version]
    return by_version[max(applicable)] if applicable else ["NvInfer.h", "NvUtils.h"]


def _missing(patterns: Sequence[str], bases: Sequence[str], folders: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if next(_find(pattern, bases, folders), None) is None]


def _find(pattern: str, bases: Sequence[str], folders: Sequence[str]) -> Iterator[Path]:
    return (path for base in bases for folder in folders for path in Path(base).glob(str(Path(folder, pattern))))


def check_rocm(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    if not facts.settings.rocm:
        return
    folder = facts.settings.rocm_path or DEFAULT_ROCM
    parts = list(filter(None, context.plan.options.variables.get("TF_ROCM_MULTIPLE_PATHS", "").split(":")))
    if absent := [part for part in parts if not os.path.isdir(part)]:
        yield error(f"TF_ROCM_MULTIPLE_PATHS has {absent[0]}, which is not a folder.", "Correct it.")
    elif not parts and not (folder / "include").is_dir():
        yield error(f"`rocm` is on, but {folder} holds no ROCm.", "Install it, or set `rocm_path`.")
    elif not parts:
        rules = read_text(facts.tree.root / _ROCM_RULES) or read_text(facts.tree.root / "third_party/xla" / _ROCM_RULES)
        yield from _check_rocm_layout(folder, rules)
    if not (facts.settings.rocm_targets or facts.host.amd_gpus):
        yield warning("No AMD GPU was found to compile for.", "Set `rocm_targets`.")
    yield ok(f"ROCm in {len(parts)} folders." if parts else f"ROCm at {folder}.")


def _check_rocm_layout(rocm: Path, rules: str) -> Iterator[Finding]:
    """Check for the hipcc and the libraries that `rules`, the text of the tree's rocm_configure.bzl, refers to."""
    named = _HIPCC.search(rules)
    hipcc = rocm / (named[1].lstrip("/") if named else "bin/hipcc")
    if not hipcc.is_file():
        moved = (rocm / "bin/hipcc").is_file()
        fix = (
            f"It is in {rocm / 'bin'} now, so link it there. {_OLDER_ROCM}" if moved else "Install ROCm's HIP compiler."
        )
        report = error if named else warning
        yield report(f"This tree runs {hipcc}, which does not exist.", fix)
    for name, below in _ROCM_LIBRARY.findall(rules):
        if not _has_rocm_library(rocm / below, name):
            moved = bool(below) and _has_rocm_library(rocm, name)
            fix = f"It is in {rocm / 'lib'} now, so link it there. {_OLDER_ROCM}" if moved else "Install it."
            yield error(f"This tree needs lib{name}.so in {rocm / below / 'lib'}, which lacks it.", fix)


def _has_rocm_library(prefix: Path, name: str) -> bool:
    return any((prefix / folder / f"lib{name}.so").exists() for folder in _ROCM_LIBRARY_FOLDERS)
