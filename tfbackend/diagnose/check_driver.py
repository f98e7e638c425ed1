"""Checks the settings against the NVIDIA GPUs in this machine, and their driver."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.diagnose.check_cuda_version import release_that_serves
from tfbackend.diagnose.findings import CheckContext, Finding, ok, warning
from tfbackend.host import hardware
from tfbackend.plan import cuda_tables
from tfbackend.plan.cuda import cuda_config
from tfbackend.plan.cuda_version import capabilities_variable, overruling, wanted_capabilities
from tfbackend.plan.model import Plan
from tfbackend.settings.kinds import Capability
from tfbackend.versions import dotted


def check_gpus(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    settings = plan.facts.settings
    if settings.cuda:
        yield from _check_found(plan)
    # People often build for another machine, so a build does not ask.
    if not context.is_doctor or settings.rocm or settings.tpu or not plan.facts.tree.project.has_configure:
        return
    found = hardware.nvidia_gpus()
    if found.driver and settings.cuda:
        yield from _check_driver(plan, found)
    elif found.capabilities and not plan.options.has_config("cuda"):
        newer_tree = release_that_serves(plan.facts, max(map(cuda_tables.first_cuda, found.capabilities)))
        unused = (
            f"This machine has {_described(found)}, and the wheel will use only the CPU. To use it, set cuda = true."
        )
        yield ok(f"{unused} {newer_tree}".strip())


def _check_found(plan: Plan) -> Iterator[Finding]:
    facts = plan.facts
    config = cuda_config(facts.tree, plan.toolchain)
    if not wanted_capabilities(facts) and not overruling(facts, config, capabilities_variable(facts)):
        listed = ", ".join(each.dotted for each in plan.toolchain.capabilities)
        yield warning(
            f"{facts.host.why_no_gpu or 'No GPU was found.'} So the build is for capabilities {listed}.",
            "Each lengthens the build, and yours may not be among them. Set `compute_capabilities`.",
        )


def _check_driver(plan: Plan, found: hardware.NvidiaGpus) -> Iterator[Finding]:
    cuda = plan.toolchain.cuda_version
    needed = cuda_tables.oldest_driver(cuda)
    if found.driver < needed:
        yield warning(
            f"CUDA {dotted(cuda)} needs driver {dotted(needed)}, and this machine has {dotted(found.driver)}.",
            "The wheel will find no GPU here. Upgrade the driver, or lower `cuda_version`.",
        )
    else:
        yield ok(f"Driver {dotted(found.driver)} runs CUDA {dotted(cuda)} on {_described(found)}.")


def _described(found: hardware.NvidiaGpus) -> str:
    capabilities = ", ".join(Capability(number).dotted for number in found.capabilities)
    return f"{', '.join(found.names)} (capability {capabilities})"
