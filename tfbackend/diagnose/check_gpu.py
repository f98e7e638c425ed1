"""Checks that CUDA, the compilers and the GPUs asked for fit one another."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from tfbackend.diagnose.findings import Finding, Subject, fatal, fine, risky
from tfbackend.diagnose.trial_compile import Program, attempt
from tfbackend.host.detect import DEFAULT_ROCM
from tfbackend.plan import cuda_tables
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import first_able_clang, hermetic_clang
from tfbackend.settings.kinds import Capability
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

_KERNEL = Program("trial.cu", "__attribute__((global)) void kernel() {}\n")
_CUDA_LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")
_LIBRARIES = {
    # The rule for CUPTI reads a version from the long form of its name, such as libcupti.so.2024.2.1.
    "cuda_path": [*(f"lib{name}.so.*" for name in _CUDA_LIBRARIES), "libcupti.so.*.*"],
    "cudnn_path": ["libcudnn.so.*"],
    "nccl_path": ["libnccl.so.*"],
}
_OLDER_COMPILER = "Install an older GCC, which is then chosen, or name it in `compiler`. Or use a newer CUDA."


def check_cuda(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    if not plan.facts.settings.cuda:
        return
    toolchain = plan.toolchain
    findings = list(_toolkit(plan))
    for capability in toolchain.capabilities:
        findings += _capability(toolchain.cuda_version, capability)
    if not any(finding.level == "error" for finding in findings) and not toolchain.crosstool:
        findings += _clang(subject) if toolchain.gpu_compiler == "clang" else _nvcc(subject)
    if plan.facts.tree.features.hermetic_cuda and _is_local(plan) and plan.facts.host.cuda:
        findings += _layout("cuda_path", Path(plan.facts.host.cuda.path))
    listed = ", ".join(each.dotted for each in toolchain.capabilities)
    yield from findings or [fine(f"CUDA {dotted(toolchain.cuda_version)} with {toolchain.gpu_compiler}, for {listed}.")]


def check_rocm(subject: Subject) -> Iterator[Finding]:
    settings = subject.plan.facts.settings
    if not settings.rocm:
        return
    folder = settings.rocm_path or DEFAULT_ROCM
    parts = list(filter(None, subject.plan.options.variables.get("TF_ROCM_MULTIPLE_PATHS", "").split(":")))
    if absent := [part for part in parts if not os.path.isdir(part)]:
        yield fatal(f"TF_ROCM_MULTIPLE_PATHS has {absent[0]}, which is not a folder.", "Correct it.")
    elif not parts and not (folder / "include").is_dir():
        yield fatal(f"`rocm` is on, but {folder} holds no ROCm.", "Install it, or set `rocm_path`.")
    elif not (settings.rocm_targets or subject.plan.facts.host.amd_gpus):
        yield risky("No AMD GPU was found to compile for.", "Set `rocm_targets`.")
    else:
        yield fine(f"ROCm in {len(parts)} folders." if parts else f"ROCm at {folder}.")


def _is_local(plan: Plan) -> bool:
    return bool(plan.facts.settings.cuda_path) or not plan.facts.tree.features.hermetic_cuda


def _toolkit(plan: Plan) -> Iterator[Finding]:
    settings = plan.facts.settings
    for name, folder in (("cudnn_path", settings.cudnn_path), ("nccl_path", settings.nccl_path)):
        if folder and not folder.is_dir():
            yield fatal(f"`{name}` is {folder}, which is not a folder.", "Correct it.")
        elif folder and plan.facts.tree.features.hermetic_cuda:
            yield from _layout(name, folder)
    if _is_local(plan):
        yield from _local_toolkit(plan)
        return
    for name, version in (("cuda_version", settings.cuda_version), ("cudnn_version", settings.cudnn_version)):
        if version and len(numbers(version)) < 3:
            yield risky(f"The tree downloads only exact versions, and `{name}` is {version}.", "Give all three parts.")


def _local_toolkit(plan: Plan) -> Iterator[Finding]:
    facts, toolkit = plan.facts, plan.facts.host.cuda
    if toolkit is None:
        yield fatal(
            "This build needs a local CUDA toolkit, and no bin/nvcc was found.", "Install it, or set `cuda_path`."
        )
        return
    holds = f"{toolkit.path} holds {dotted(toolkit.version)}"
    tested = tested_configuration(facts.tree.release, facts.host.system)
    if tested and tested.cuda and not _is_in_series(toolkit.version, numbers(tested.cuda)):
        yield risky(
            f"This release was tested with CUDA {tested.cuda}, and {holds}.",
            "Another major version is unlikely to compile. Set `cuda_path` to choose a toolkit.",
        )
    if not _is_in_series(toolkit.version, plan.toolchain.cuda_version[:2]):
        yield fatal(
            f"`cuda_version` is {facts.settings.cuda_version}, but {holds}.", "Correct `cuda_version` or `cuda_path`."
        )
    folders = [facts.settings.cudnn_path, toolkit.path, "/usr", *facts.host.environ.get("TF_CUDA_PATHS", "").split(",")]
    if not facts.tree.features.hermetic_cuda and not any(_has_cudnn(str(folder)) for folder in folders if folder):
        yield risky(
            f"No include/cudnn.h was found beside {toolkit.path} or in /usr.", "Install cuDNN, or set `cudnn_path`."
        )


def _is_in_series(version: Numbers, series: Numbers) -> bool:
    return version[: len(series)] == series


def _layout(setting: str, folder: Path) -> Iterator[Finding]:
    """Check a local copy for a hermetic tree, which wants the layout of NVIDIA's archives: all libraries in lib."""
    instead = f"Or remove `{setting}`, and the tree downloads its own."
    if not (folder / "lib").is_dir() and (folder / "lib64").is_dir():
        yield fatal(
            f"`{setting}` is {folder}, which has lib64, but this tree looks only in lib.",
            f"Link the one to the other: `ln -s lib64 {shlex.quote(str(folder / 'lib'))}`. {instead}",
        )
    elif missing := [pattern for pattern in _LIBRARIES[setting] if not any(folder.glob(f"lib/{pattern}"))]:
        yield fatal(
            f"`{setting}` is {folder}, whose lib folder has no {', '.join(missing)}.",
            f"Install or link them there. NVIDIA's installer keeps CUPTI apart, in extras/CUPTI. {instead}",
        )


def _has_cudnn(folder: str) -> bool:
    return any(any(Path(folder).glob(pattern)) for pattern in ("include/cudnn*.h", "include/*/cudnn*.h"))


def _capability(cuda: Numbers, capability: Capability) -> Iterator[Finding]:
    number = capability.number
    first = cuda_tables.first_cuda(number)
    if not cuda_tables.is_known(number):
        yield risky(f"tfbackend does not know compute capability {capability.dotted}.", "Check `compute_capabilities`.")
    elif cuda and first[: len(cuda)] > cuda:
        yield fatal(
            f"Compute capability {capability.dotted} needs CUDA {dotted(first)}, not {dotted(cuda)}.",
            "Raise `cuda_version`, or change `compute_capabilities`.",
        )
    elif cuda_tables.dropped_by(cuda, number):
        yield fatal(
            f"CUDA {dotted(cuda)} no longer compiles for compute capability {capability.dotted}.",
            "Lower `cuda_version`, or change `compute_capabilities`.",
        )


def _clang(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    toolchain, toolkit = plan.toolchain, plan.facts.host.cuda
    compiler, cuda = toolchain.compiler, toolchain.cuda_version
    needed = first_able_clang(cuda, toolchain.capabilities)
    cure = f'Set cuda_compiler = "nvcc", or name Clang {needed} or newer in `compiler`.'
    if compiler is None:
        if needed > hermetic_clang(plan.facts):
            listed = ", ".join(each.dotted for each in toolchain.capabilities)
            clang = f"The hermetic Clang {hermetic_clang(plan.facts)}"
            yield fatal(f"{clang} cannot compile for {listed} with CUDA {dotted(cuda)}.", cure)
        return
    if toolkit and _is_local(plan):
        headers = [f"--cuda-path={toolkit.path}", "-Wno-unknown-cuda-version"]
    elif compiler.major < cuda_tables.first_clang_for_cuda(cuda):
        yield fatal(f"{compiler} cannot compile against the headers of CUDA {dotted(cuda)}.", cure)
        return
    else:
        headers = ["-nocudainc"]  # They have yet to be downloaded.
    for each in toolchain.capabilities:
        flags = ["--cuda-device-only", *headers, "-nocudalib", f"--cuda-gpu-arch=sm_{each.number}{each.variant}"]
        result = attempt(subject, _KERNEL, [compiler.path, *flags, "-fsyntax-only", _KERNEL.name])
        if not result.ok:
            wanted = f"compute capability {each.dotted} with CUDA {dotted(cuda)}"
            yield fatal(f"{compiler} cannot compile for {wanted}.\n{result.tail}", cure)
            return


def _nvcc(subject: Subject) -> Iterator[Finding]:
    plan = subject.plan
    toolchain, host = plan.toolchain, plan.facts.host
    compiler = toolchain.compiler
    if compiler is None or compiler.vendor == "msvc":
        return
    # The tree's nvcc wrapper lifts nvcc's limit for Clang.
    lenient = ["--allow-unsupported-compiler"] if compiler.vendor == "clang" else []
    if _is_local(plan) and host.cuda:
        codes = [
            f"-gencode=arch=compute_{each.number}{each.variant},code=sm_{each.number}{each.variant}"
            for each in toolchain.capabilities
        ]
        nvcc = os.path.join(host.cuda.path, "bin", "nvcc")
        result = attempt(subject, _KERNEL, [nvcc, "-ccbin", compiler.path, *lenient, *codes, "-c", _KERNEL.name])
        if not result.ok:
            cure = "Correct `compute_capabilities`." if "nsupported gpu" in result.tail else _OLDER_COMPILER
            yield fatal(f"{nvcc} cannot compile with {compiler}.\n{result.tail}", cure)
    elif not cuda_tables.nvcc_accepts(toolchain.cuda_version, compiler.vendor, compiler.major):
        report = risky if lenient else fatal
        yield report(f"The nvcc of CUDA {dotted(toolchain.cuda_version)} does not accept {compiler}.", _OLDER_COMPILER)
    if compiler.vendor == "gcc" and compiler.version[:2] == (10, 3):
        yield risky("GCC 10.3 crashes under nvcc (tensorflow issue 48890).", "Name GCC 9 in `compiler`.")
    if host.architecture == "aarch64" and (2, 15) <= plan.facts.tree.release <= (2, 17):
        yield risky("nvcc cannot parse the arm_neon.h that this release includes.", 'Set cuda_compiler = "clang".')
