"""`tfbackend doctor`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from tfbackend import console
from tfbackend.building.session import findings
from tfbackend.cli.arguments import add_json
from tfbackend.cli.goal_arguments import add_goal, job_and_request, repeat_in_container
from tfbackend.diagnose.findings import Finding
from tfbackend.errors import BackendError
from tfbackend.progress.estimate import Estimate, estimate_first_build

_COLOURS = {"ok": console.GREEN, "warning": console.YELLOW, "error": console.RED}  # In the order of printing.
_ONLY_IF_WRONG = ("workspace", "tools")  # That these are in order tells a reader nothing.
_FIRST_IS_ENOUGH = ("disk",)


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    add_goal(parser)


def run(arguments: Namespace) -> int:
    """Run the checks that come before every build, and print each finding."""
    job, request = job_and_request(arguments)
    if job.settings.container:
        return repeat_in_container(job, request, arguments)
    found = findings(job, packs_wheel=request.packs_wheel(job), is_doctor=True)
    try:
        request.check_tools(job)
    except BackendError as refusal:
        found.append(Finding("error", refusal.problem, refusal.cure, "repair"))
    healthy = all(finding.level != "error" for finding in found)
    estimate = estimate_first_build(job.plan, job.cache) if request.packs_wheel(job) else Estimate()
    if arguments.json:
        listed = [finding._asdict() for finding in found]
        console.show_json({"ok": healthy, "findings": listed, "estimate": estimate._asdict()})
    else:
        _print_findings(found)
        console.show_wrapped(f"\n{_verdict(found)}")
        if sentence := estimate.describe():
            console.show_wrapped(sentence)
    return 0 if healthy else 1


def _print_findings(found: Sequence[Finding]) -> None:
    """One entry for each check that passed, and then the problems, with the worst last, where the eye ends."""
    passed: dict[str, list[str]] = {}
    for finding in found:
        if finding.level == "ok" and finding.check not in _ONLY_IF_WRONG:
            passed.setdefault(finding.check, []).append(finding.message)
    entries = [
        Finding("ok", messages[0] if check in _FIRST_IS_ENOUGH else " ".join(messages), check=check)
        for check, messages in passed.items()
    ]
    entries += [finding for level in ("warning", "error") for finding in found if finding.level == level]
    width = max((len(entry.check) for entry in entries), default=0) + 2
    for entry in entries:
        heading = console.coloured(f"{entry.level:8}", _COLOURS[entry.level]) + f"{entry.check:{width}}"
        text = f"{entry.message}\nFix: {entry.fix}" if entry.fix else entry.message
        console.show_wrapped(text, heading=heading, indent=8 + width)


def _verdict(found: Sequence[Finding]) -> str:
    errors, warnings = (sum(finding.level == level for finding in found) for level in ("error", "warning"))
    if errors:
        return console.coloured(f"Not ready: mend {console.plural(errors, 'error')} first.", console.RED)
    if warnings:
        return console.coloured(f"Ready to build, with {console.plural(warnings, 'warning')}.", console.YELLOW)
    return console.coloured("Ready to build.", console.GREEN)
