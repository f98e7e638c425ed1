"""Checks that CUDA, the compilers and the GPUs asked for fit one another."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tfbackend.diagnose.check_cuda_files import check_cuda_files, uses_local_toolkit
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.diagnose.trial_compile import Program, try_compile
from tfbackend.plan import cuda_tables
from tfbackend.plan.cuda import LIBRARIES
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import hermetic_clang, oldest_capable_clang
from tfbackend.settings.kinds import Capability
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

_KERNEL = Program("trial.cu", "__attribute__((global)) void kernel() {}\n")
_OLDER_COMPILER = "Install an older GCC, which is then chosen, or name it in `compiler`. Or use a newer CUDA."


def check_cuda(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if not plan.facts.settings.cuda:
        return
    toolchain = plan.toolchain
    findings = list(_toolkit(plan))
    for capability in toolchain.capabilities:
        findings += _capability(plan, capability)
    if not any(finding.level == "error" for finding in findings) and not toolchain.crosstool:
        findings += _clang(context) if toolchain.gpu_compiler == "clang" else _nvcc(context)
    findings += check_cuda_files(plan)
    listed = ", ".join(each.dotted for each in toolchain.capabilities)
    yield from findings or [ok(f"CUDA {dotted(toolchain.cuda_version)} with {toolchain.gpu_compiler}, for {listed}.")]


def _toolkit(plan: Plan) -> Iterator[Finding]:
    settings = plan.facts.settings
    for name, folder in (("cudnn_path", settings.cudnn_path), ("nccl_path", settings.nccl_path)):
        if folder and not folder.is_dir():
            yield error(f"`{name}` is {folder}, which is not a folder.", "Correct it.")
    if uses_local_toolkit(plan):
        yield from _local_toolkit(plan)
    if plan.facts.tree.features.hermetic_cuda:
        yield from _listed(plan)


def _listed(plan: Plan) -> Iterator[Finding]:
    """Check the versions that were set or chosen against those that the tree can download."""
    settings, downloadable = plan.facts.settings, plan.facts.tree.cuda_downloads
    for setting, library in LIBRARIES.items():
        given, listed = getattr(settings, setting), downloadable.versions.get(library, [])
        used = numbers(plan.options.variables.get(f"HERMETIC_{library}_VERSION", ""))
        if not used or used in listed or getattr(settings, setting.replace("version", "path")):
            continue
        # Where the tree's list is elsewhere, it may have gone on, and only a gap in what we see of it tells.
        is_certain, is_seen = downloadable.is_complete and bool(listed), len(listed) > 2
        if library == "NCCL" and not listed:
            yield warning(
                f"NCCL {dotted(used)} is asked for, but this tree seems to take the NCCL that goes with its CUDA.",
                "Remove `nccl_version`, or give a local NCCL in `nccl_path`.",
            )
        elif not given and is_seen and used > listed[-1]:
            yield warning(
                f"The build needs {library} {dotted(used)}, and this tree shows none after {dotted(listed[-1])}.",
                "If its download is refused, build a newer tree.",
            )
        elif given and (is_certain or len(used) < 3 or (is_seen and used < listed[-1])):
            known = f"It lists {', '.join(map(dotted, listed))}." if listed else "Give all three parts."
            yield (error if is_certain else warning)(f"`{setting}` is {given}, which this tree does not list.", known)


def _local_toolkit(plan: Plan) -> Iterator[Finding]:
    facts, toolkit = plan.facts, plan.facts.host.cuda
    if toolkit is None:
        yield error(
            "This build needs a local CUDA toolkit, and no bin/nvcc was found.", "Install it, or set `cuda_path`."
        )
        return
    holds = f"{toolkit.path} holds {dotted(toolkit.version)}"
    tested = tested_configuration(facts.tree.release, facts.host.system)
    if tested and tested.cuda and not _is_in_series(toolkit.version, numbers(tested.cuda)):
        yield warning(
            f"This release was tested with CUDA {tested.cuda}, and {holds}.",
            "Another major version is unlikely to compile. Set `cuda_path` to choose a toolkit.",
        )
    if not _is_in_series(toolkit.version, plan.toolchain.cuda_version[:2]):
        yield error(
            f"`cuda_version` is {facts.settings.cuda_version}, but {holds}.", "Correct `cuda_version` or `cuda_path`."
        )


def _is_in_series(version: Numbers, series: Numbers) -> bool:
    return version[: len(series)] == series


def _capability(plan: Plan, capability: Capability) -> Iterator[Finding]:
    cuda, number, listed = plan.toolchain.cuda_version, capability.number, plan.facts.tree.cuda_downloads
    first = cuda_tables.first_cuda(number)
    if not cuda_tables.is_known(number):
        yield warning(
            f"tfbackend does not know compute capability {capability.dotted}.", "Check `compute_capabilities`."
        )
    elif cuda and first[: len(cuda)] > cuda:
        cure = "Raise `cuda_version`, or change `compute_capabilities`."
        if listed.is_complete and max(listed.versions["CUDA"], default=first) < first:
            cure = 'This tree lists none so new. Use a newer tree, or compute_capabilities = "compute_90" for PTX.'
        yield error(f"Compute capability {capability.dotted} needs CUDA {dotted(first)}, not {dotted(cuda)}.", cure)
    elif cuda_tables.dropped_by(cuda, number):
        yield error(
            f"CUDA {dotted(cuda)} no longer compiles for compute capability {capability.dotted}.",
            "Lower `cuda_version`, or change `compute_capabilities`.",
        )


def _clang(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    toolchain, toolkit = plan.toolchain, plan.facts.host.cuda
    compiler, cuda = toolchain.compiler, toolchain.cuda_version
    needed = oldest_capable_clang(cuda, toolchain.capabilities)
    cure = f'Set cuda_compiler = "nvcc", or name Clang {needed} or newer in `compiler`.'
    if compiler is None:
        if needed > hermetic_clang(plan.facts):
            listed = ", ".join(each.dotted for each in toolchain.capabilities)
            clang = f"The hermetic Clang {hermetic_clang(plan.facts)}"
            yield error(f"{clang} cannot compile for {listed} with CUDA {dotted(cuda)}.", cure)
        return
    if toolkit and uses_local_toolkit(plan):
        headers = [f"--cuda-path={toolkit.path}", "-Wno-unknown-cuda-version"]
    elif compiler.major < cuda_tables.first_clang_for_cuda(cuda):
        yield error(f"{compiler} cannot compile against the headers of CUDA {dotted(cuda)}.", cure)
        return
    else:
        headers = ["-nocudainc"]  # They have yet to be downloaded.
    for each in toolchain.capabilities:
        flags = ["--cuda-device-only", *headers, "-nocudalib", f"--cuda-gpu-arch=sm_{each.number}{each.variant}"]
        result = try_compile(context, _KERNEL, [compiler.path, *flags, "-fsyntax-only", _KERNEL.name])
        if not result.ok:
            wanted = f"compute capability {each.dotted} with CUDA {dotted(cuda)}"
            yield error(f"{compiler} cannot compile for {wanted}.\n{result.tail}", cure)
            return


def _nvcc(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    toolchain, host = plan.toolchain, plan.facts.host
    compiler = toolchain.compiler
    if compiler is None or compiler.vendor == "msvc":
        return
    # The tree's nvcc wrapper lifts nvcc's limit for Clang.
    lenient = ["--allow-unsupported-compiler"] if compiler.vendor == "clang" else []
    if uses_local_toolkit(plan) and host.cuda:
        codes = [
            f"-gencode=arch=compute_{each.number}{each.variant},code=sm_{each.number}{each.variant}"
            for each in toolchain.capabilities
        ]
        nvcc = os.path.join(host.cuda.path, "bin", "nvcc")
        result = try_compile(context, _KERNEL, [nvcc, "-ccbin", compiler.path, *lenient, *codes, "-c", _KERNEL.name])
        if not result.ok:
            cure = "Correct `compute_capabilities`." if "nsupported gpu" in result.tail else _OLDER_COMPILER
            yield error(f"{nvcc} cannot compile with {compiler}.\n{result.tail}", cure)
    elif not cuda_tables.nvcc_accepts(toolchain.cuda_version, compiler.vendor, compiler.major):
        report = warning if lenient else error
        yield report(f"The nvcc of CUDA {dotted(toolchain.cuda_version)} does not accept {compiler}.", _OLDER_COMPILER)
    if compiler.vendor == "gcc" and compiler.version[:2] == (10, 3):
        yield warning("GCC 10.3 crashes under nvcc (tensorflow issue 48890).", "Name GCC 9 in `compiler`.")
    if host.architecture == "aarch64" and (2, 15) <= plan.facts.tree.release <= (2, 17):
        yield warning("nvcc cannot parse the arm_neon.h that this release includes.", 'Set cuda_compiler = "clang".')
