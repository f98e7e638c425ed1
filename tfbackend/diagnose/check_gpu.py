"""Checks that CUDA, the compilers and the GPUs asked for fit one another."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tfbackend.diagnose.check_cuda_version import check_capability, check_downloads
from tfbackend.diagnose.check_toolkits import check_cuda_files, uses_local_toolkit
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.diagnose.trial_compile import Program, try_compile
from tfbackend.plan import cuda_tables
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import hermetic_clang, oldest_capable_clang
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

_KERNEL = Program("trial.cu", "__attribute__((global)) void kernel() {}\n")
_OLDER_COMPILER = "Install an older GCC, which is then chosen, or name it in `compiler`. Or use a newer CUDA."
_FIRST_NVCC_FOR_LIBCXX = (13, 4)


def check_cuda(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    settings, toolchain = plan.facts.settings, plan.toolchain
    if not settings.cuda:
        return
    findings = []
    for name, folder in (("cudnn_path", settings.cudnn_path), ("nccl_path", settings.nccl_path)):
        if folder and not folder.is_dir():
            findings.append(error(f"`{name}` is {folder}, which is not a folder.", "Correct it."))
    if uses_local_toolkit(plan):
        findings += _check_local_toolkit(plan)
    if plan.facts.tree.features.hermetic_cuda:
        findings += check_downloads(plan)
    for capability in toolchain.capabilities:
        findings += check_capability(plan, capability)
    if not any(finding.level == "error" for finding in findings) and not toolchain.crosstool:
        findings += _check_clang(context) if toolchain.gpu_compiler == "clang" else _check_nvcc(context)
    findings += [*check_cuda_files(plan), *_check_binutils(plan)]
    listed = ", ".join(each.dotted for each in toolchain.capabilities)
    yield from findings or [ok(f"CUDA {dotted(toolchain.cuda_version)} with {toolchain.gpu_compiler}, for {listed}.")]


def _check_binutils(plan: Plan) -> Iterator[Finding]:
    compiler = plan.toolchain.compiler
    if compiler and compiler.binutils and plan.facts.tree.dependencies.toolchain_rules:
        yield warning(
            f"With CUDA, this tree takes the assembler and the linker from /usr/bin, and not {compiler.binutils[0]}.",
            "Check that the system's binutils are installed and new enough, or use the hermetic compiler.",
        )


def _check_local_toolkit(plan: Plan) -> Iterator[Finding]:
    facts, toolkit = plan.facts, plan.facts.host.cuda
    if toolkit is None:
        fix = "Install it, or set `cuda_path`."
        yield error("This build needs a local CUDA toolkit, and no bin/nvcc was found.", fix)
        return
    installed = f"{toolkit.path} holds {dotted(toolkit.version)}"
    tested = tested_configuration(facts.tree.release, facts.host.system)
    if tested and tested.cuda and not _is_in_series(toolkit.version, numbers(tested.cuda)):
        fix = "Another major version is unlikely to compile. Set `cuda_path` to choose a toolkit."
        yield warning(f"This release was tested with CUDA {tested.cuda}, and {installed}.", fix)
    if not _is_in_series(toolkit.version, plan.toolchain.cuda_version[:2]):
        wanted = facts.settings.cuda_version
        yield error(f"`cuda_version` is {wanted}, but {installed}.", "Correct `cuda_version` or `cuda_path`.")


def _is_in_series(version: Numbers, series: Numbers) -> bool:
    return version[: len(series)] == series


def _check_clang(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    toolchain, toolkit = plan.toolchain, plan.facts.host.cuda
    compiler, cuda = toolchain.compiler, toolchain.cuda_version
    needed = oldest_capable_clang(cuda, toolchain.capabilities)
    fix = f'Set cuda_compiler = "nvcc", or name Clang {needed} or newer in `compiler`.'
    if compiler is None:
        if needed > hermetic_clang(plan.facts):
            listed = ", ".join(each.dotted for each in toolchain.capabilities)
            clang = f"The hermetic Clang {hermetic_clang(plan.facts)}"
            yield error(f"{clang} cannot compile for {listed} with CUDA {dotted(cuda)}.", fix)
        return
    if toolkit and uses_local_toolkit(plan):
        headers = [f"--cuda-path={toolkit.path}", "-Wno-unknown-cuda-version"]
    elif compiler.major < cuda_tables.first_clang_for_cuda(cuda):
        yield error(f"{compiler} cannot compile against the headers of CUDA {dotted(cuda)}.", fix)
        return
    else:
        headers = ["-nocudainc"]  # They have yet to be downloaded.
    for each in toolchain.capabilities:
        flags = ["--cuda-device-only", *headers, "-nocudalib", f"--cuda-gpu-arch=sm_{each.number}{each.variant}"]
        result = try_compile(context, _KERNEL, [compiler.path, *flags, "-fsyntax-only", _KERNEL.name])
        if not result.ok:
            wanted = f"compute capability {each.dotted} with CUDA {dotted(cuda)}"
            yield error(f"{compiler} cannot compile for {wanted}.\n{result.tail}", fix)
            return


def _check_nvcc(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    toolchain, host = plan.toolchain, plan.facts.host
    compiler = toolchain.compiler
    uses_libcxx = toolchain.hermetic and plan.options.last("@rules_ml_toolchain//common:stdlib") == "libc++"
    if uses_libcxx and toolchain.cuda_version < _FIRST_NVCC_FOR_LIBCXX:
        yield error(
            f"This tree builds with libc++, which the nvcc of CUDA {dotted(toolchain.cuda_version)} cannot use.",
            f'Set cuda_compiler = "clang", or a `cuda_version` from {dotted(_FIRST_NVCC_FOR_LIBCXX)}.',
        )
    if compiler is None or compiler.vendor == "msvc":
        return
    # The tree's nvcc wrapper turns off nvcc's check of Clang's version.
    override = ["--allow-unsupported-compiler"] if compiler.vendor == "clang" else []
    if uses_local_toolkit(plan) and host.cuda:
        gpus = [f"{each.number}{each.variant}" for each in toolchain.capabilities]
        codes = [f"-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in gpus]
        nvcc = os.path.join(host.cuda.path, "bin", "nvcc")
        result = try_compile(context, _KERNEL, [nvcc, "-ccbin", compiler.path, *override, *codes, "-c", _KERNEL.name])
        if not result.ok:
            fix = "Correct `compute_capabilities`." if "unsupported gpu" in result.tail.lower() else _OLDER_COMPILER
            yield error(f"{nvcc} cannot compile with {compiler}.\n{result.tail}", fix)
    elif not cuda_tables.nvcc_accepts(toolchain.cuda_version, compiler.vendor, compiler.major):
        report = warning if compiler.vendor == "clang" else error
        yield report(f"The nvcc of CUDA {dotted(toolchain.cuda_version)} does not accept {compiler}.", _OLDER_COMPILER)
    if compiler.vendor == "gcc" and compiler.version[:2] == (10, 3):
        yield warning("GCC 10.3 crashes under nvcc (tensorflow issue 48890).", "Name GCC 9 in `compiler`.")
