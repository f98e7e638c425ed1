"""`tfbackend plan`."""

from __future__ import annotations

import json
import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from tfbackend import console
from tfbackend.building.runner import build_command
from tfbackend.cli.arguments import add_json
from tfbackend.cli.goal_arguments import add_goal, job_and_request, repeat_in_container
from tfbackend.plan.model import Plan
from tfbackend.progress.cost import NOT_COUNTED, Cost, estimate


def add_arguments(parser: ArgumentParser) -> None:
    add_json(parser)
    add_goal(parser)
    parser.add_argument("--cost", action="store_true", help="have Bazel analyse, and count the compiles that would run")


def run(arguments: Namespace) -> int | None:
    """Show what a build would do. It changes nothing, and needs no Bazel without --cost."""
    job, request = job_and_request(arguments)
    if job.settings.container:
        return repeat_in_container(job, request, arguments)
    plan = job.plan
    targets = request.targets(job)
    command = build_command(plan, [job.settings.bazel or "bazel"], targets)
    cost, warnings = estimate(job, targets, packs_wheel=request.packs_wheel(job)) if arguments.cost else (None, [])
    if arguments.json:
        console.show_json(_report(plan, command, cost, warnings))
    else:
        _print_plan(plan, command)
        if cost:
            _print_cost(cost)
    for warning in warnings:
        console.warn(warning)
    return None


def _report(plan: Plan, command: list[str], cost: Cost | None, warnings: list[str]) -> dict[str, Any]:
    settings = plan.facts.settings
    report = {
        "wheel": plan.wheel,
        "command": command,
        "notes": [*plan.choices, *warnings],
        "bazelrc": plan.rc_text,
        "bazelrc_path": str(plan.rc.path),
        "settings": {
            name: {"value": value, "source": str(settings.origins[name])} for name, value in settings.shown().items()
        },
    }
    if cost:
        report["cost"] = cost._asdict()
    return report


def _print_plan(plan: Plan, command: list[str]) -> None:
    settings = plan.facts.settings
    shown = settings.shown()
    console.show(f"Wheel:    {plan.wheel or 'not known before a build'}")
    console.show(f"Compiler: {plan.toolchain}")
    console.show(f"Command:  {shlex.join(command)}")
    for choice in plan.choices:
        console.show(f"Note:     {choice}")
    console.show("Settings:" if shown else "Settings: all at their defaults")
    for name, value in shown.items():
        console.show(f"  {name} = {json.dumps(value)}  (from {settings.origins[name]})")
    console.show(f"\n{plan.rc.path}:\n{plan.rc_text.rstrip()}")


def _print_cost(cost: Cost) -> None:
    taking = f", and the build would take {cost.hours}" if cost.hours else ""
    console.show(f"\nCost: {cost.to_run:,} of {cost.compiles:,} compiles would run{taking}.")
    for reason in cost.because:
        console.show(f"  - {reason}")
    console.show(NOT_COUNTED)
