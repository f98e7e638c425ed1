"""Runs the checks that come before every build."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tfbackend import console
from tfbackend.diagnose import (
    check_compiler,
    check_cpu,
    check_defects,
    check_driver,
    check_gpu,
    check_machine,
    check_network,
    check_system_libs,
    check_toolkits,
    check_tools,
    check_tree,
    check_variables,
)
from tfbackend.diagnose.findings import CheckContext, Finding
from tfbackend.errors import BackendError, did_you_mean, raise_all
from tfbackend.settings.model import Settings

CHECKS: dict[str, Callable[[CheckContext], Iterator[Finding]]] = {
    "bazel": check_tools.check_bazel,
    "python": check_tools.check_python,
    "tools": check_tools.check_tools,
    "names": check_tree.check_names,
    "env": check_variables.check_variables,
    "compiler": check_compiler.check_compiler,
    "linker": check_compiler.check_linker,
    "cpu": check_cpu.check_cpu,
    "system_libs": check_system_libs.check_system_libs,
    "includes": check_tree.check_includes,
    "cuda": check_gpu.check_cuda,
    "gpu": check_driver.check_gpus,
    "rocm": check_toolkits.check_rocm,
    "defects": check_defects.check_defects,
    "network": check_network.check_network,
    "disk": check_machine.check_disk,
    "memory": check_machine.check_memory,
    "workspace": check_machine.check_workspace,
    "xcode": check_machine.check_xcode,
    "windows": check_machine.check_windows,
}
# These two come after the build: for a wheel, and for an editable install over a prebuilt one.
LIBRARIES, IMPORT = "libraries", "import"


def is_skipped(check: str, settings: Settings) -> bool:
    return any(name.lower() in (check, "all") for name in settings.skip_checks)


def examine(context: CheckContext) -> list[Finding]:
    settings = context.plan.facts.settings
    known = [*CHECKS, LIBRARIES, IMPORT]
    raise_all(
        f"`skip_checks` has `{name}`, which is not a check. {did_you_mean(name, known)}"
        for name in sorted({name.lower() for name in settings.skip_checks} - {"all", *known})
    )
    findings = []
    for name, check in CHECKS.items():
        if is_skipped(name, settings):
            continue
        found = [finding._replace(check=name) for finding in check(context)]
        troubles = [finding for finding in found if finding.level != "ok"]
        findings += troubles or found
    return findings


def enforce(findings: list[Finding]) -> None:
    """Print the warnings, and raise the errors."""
    for finding in findings:
        if finding.level == "warning":
            console.warn(f"{finding.message} {finding.fix}")
    raise_all(_as_error(finding) for finding in findings if finding.level == "error")


def _as_error(finding: Finding) -> BackendError:
    if finding.check not in CHECKS:
        return BackendError(finding.message, finding.fix)
    return BackendError(finding.message, f"{finding.fix} (To build anyway: -C skip_checks={finding.check})")
