"""`tfbackend doctor`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from tfbackend import console
from tfbackend.building.session import findings
from tfbackend.cli.arguments import add_json
from tfbackend.cli.goal_arguments import add_goal, job_and_request, repeat_in_container
from tfbackend.diagnose.findings import Finding
from tfbackend.errors import BackendError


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
    if arguments.json:
        console.show_json({"ok": healthy, "findings": [finding._asdict() for finding in found]})
    else:
        for finding in found:
            console.show(f"{finding.level:8}{finding.check:12}{finding.message}")
            if finding.fix:
                console.show(f"{'':20}Fix: {finding.fix}")
    return 0 if healthy else 1
