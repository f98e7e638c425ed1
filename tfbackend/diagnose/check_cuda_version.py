"""Checks the chosen versions of CUDA and its libraries against what the tree can download and the GPUs need."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.diagnose.findings import Finding, error, warning
from tfbackend.plan import cuda_tables
from tfbackend.plan.cuda import LIBRARIES
from tfbackend.plan.model import Facts, Plan
from tfbackend.plan.toolchain import host_clang
from tfbackend.settings.kinds import Capability
from tfbackend.versions import Numbers, dotted, numbers

_MOST_VERSIONS_IN_RC = 2  # .bazelrc names a default or two. Any more come from the tree's list of downloads.


def check_downloads(plan: Plan) -> Iterator[Finding]:
    """Check the versions that were set or chosen against those that the tree can download."""
    settings, offer = plan.facts.settings, plan.facts.cuda_offer
    for setting, library in LIBRARIES.items():
        given, listed = getattr(settings, setting), offer.versions.get(library, [])
        used = numbers(plan.options.variables.get(f"HERMETIC_{library}_VERSION", ""))
        if not used or plan.options.variables.get(f"LOCAL_{library}_PATH"):
            continue
        if library == "NCCL":
            yield from _check_nccl(used, listed)
        elif offer.is_complete and listed and used not in listed:
            subject = f"`{setting}` is {given}" if given else f"The build needs {library} {dotted(used)}"
            newer_tree = release_that_serves(plan.facts, used) if library == "CUDA" else ""
            yield error(f"{subject}, which this tree does not list.", f"{_versions(listed)} {newer_tree}".strip())
        elif not offer.is_complete:
            yield from _check_without_list(plan.facts, setting, library, used)
    yield from _check_ptx(plan)


def _versions(listed: list[Numbers]) -> str:
    return f"It lists {', '.join(map(dotted, listed))}."


def _check_nccl(used: Numbers, named_in_rc: list[Numbers]) -> Iterator[Finding]:
    if not named_in_rc:
        yield warning(
            f"NCCL {dotted(used)} is asked for, but this tree seems to take the NCCL that goes with its CUDA.",
            "Remove `nccl_version`, or give a local NCCL in `nccl_path`.",
        )
    elif len(used) < 3:
        yield warning(f"`nccl_version` is {dotted(used)}, which this tree does not list.", "Give all three parts.")


def _check_without_list(facts: Facts, setting: str, library: str, used: Numbers) -> Iterator[Finding]:
    """Check what can be, where the real list was out of reach and the tree has at most an old copy."""
    given, copied = getattr(facts.settings, setting), facts.cuda_offer.versions.get(library, [])
    newest_copied = copied[-1] if len(copied) > _MOST_VERSIONS_IN_RC else ()
    if given and used not in copied and (len(used) < 3 or used < newest_copied):
        fix = _versions(copied) if newest_copied else "Give all three parts."
        yield warning(f"`{setting}` is {given}, which this tree does not list.", fix)
    elif given and len(numbers(given)) == 2 and not cuda_tables.is_closed(library, numbers(given)):
        yield warning(
            f"`{setting}` is {given}, which is taken as {dotted(used)} until the tree's list can be read.",
            "Give all three parts, or a newer one in that list will cost a recompile.",
        )
    elif not given and newest_copied and used > newest_copied:
        yield warning(
            f"The build needs {library} {dotted(used)}, and this tree shows none after {dotted(newest_copied)}.",
            "If its download is refused, build a newer tree.",
        )


def _check_ptx(plan: Plan) -> Iterator[Finding]:
    offer, clang, cuda = plan.facts.cuda_offer, host_clang(plan.facts, plan.toolchain), plan.toolchain.cuda_version
    if not clang or not offer.is_complete or not offer.clangs_with_ptx:
        return
    if clang not in offer.clangs_with_ptx:
        known = f"Clang {min(offer.clangs_with_ptx)} to {max(offer.clangs_with_ptx)}"
        yield error(f"This tree's CUDA rules know {known}, and not {clang}.", "Name one of those in `compiler`.")
    if plan.facts.settings.cuda_path and cuda[:2] not in offer.cudas_with_ptx:
        yield error(
            f"With Clang, this tree's rules know CUDA {', '.join(map(dotted, offer.cudas_with_ptx))}, "
            f"and not {dotted(cuda[:2])}.",
            "Name one of those in `cuda_path`, or remove that, and the tree downloads its own.",
        )


def check_capability(plan: Plan, capability: Capability) -> Iterator[Finding]:
    cuda, offer, name = plan.toolchain.cuda_version, plan.facts.cuda_offer, capability.dotted
    needed = cuda_tables.first_cuda(capability.number)
    if not cuda_tables.is_known(capability.number):
        yield warning(f"tfbackend does not know compute capability {name}.", "Check `compute_capabilities`.")
    elif cuda and needed[: len(cuda)] > cuda:
        fix = "Raise `cuda_version`, or change `compute_capabilities`."
        if offer.is_complete and max(offer.versions["CUDA"], default=needed) < needed:
            fix = 'This tree lists none so new. Use a newer tree, or compute_capabilities = "compute_90" for PTX.'
        fix = f"{fix} {release_that_serves(plan.facts, needed)}".strip()
        yield error(f"Compute capability {name} needs CUDA {dotted(needed)}, not {dotted(cuda)}.", fix)
    elif cuda_tables.dropped_by(cuda, capability.number):
        fix = "Lower `cuda_version`, or change `compute_capabilities`."
        yield error(f"CUDA {dotted(cuda)} no longer compiles for compute capability {name}.", fix)


def release_that_serves(facts: Facts, cuda: Numbers) -> str:
    """A sentence that names the first release for this CUDA, if the tree seems to be from before it."""
    first, offer = cuda_tables.first_release(cuda), facts.cuda_offer
    is_beyond_list = offer.is_complete and max(offer.versions["CUDA"], default=cuda) < cuda
    is_too_old = facts.tree.release < first or (facts.tree.release == first and is_beyond_list)
    if not facts.tree.release or not is_too_old:
        return ""
    return f"The first release that builds with CUDA {dotted(cuda[:2])} is TensorFlow {dotted(first)}."
