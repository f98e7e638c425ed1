"""The commands that work on the checkout in the current folder. Their docstrings are their help."""

from __future__ import annotations

import json
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.pipeline import building, container, libraries
from tfbackend.pipeline import configure as configuring
from tfbackend.pipeline import cost as costing
from tfbackend.pipeline.initialise import initialise
from tfbackend.pipeline.job import Job
from tfbackend.pipeline.prefetch import prefetch as gather
from tfbackend.pipeline.runner import build_command
from tfbackend.pipeline.turns import checkout_turn
from tfbackend.pipeline.wheel import make_wheel, wheel_recipe
from tfbackend.tree.model import VENDORED_XLA, workspace_file_in


def init(arguments: Namespace) -> None:
    """Write pyproject.toml, so that pip and uv can build this checkout.

    An existing file keeps its content, and the answers of an earlier ./configure are imported.
    """
    if arguments.config:
        raise BackendError("`init` does not store settings from -C.", "Run it without, then edit [tool.tfbuild].")
    print(*initialise(Path.cwd(), vendored=arguments.vendor), sep="\n")
    print("Next: `tfbackend doctor`, then `pip install .`")


def plan(arguments: Namespace) -> int | None:
    """Show what a build would do. It changes nothing, and needs no Bazel without --cost."""
    job = _job(arguments)
    if job.settings.container:
        return _ask_in_container(job, arguments)
    made, shown = job.plan, job.settings.shown()
    targets = _targets(job, arguments)
    command = build_command(made, [job.settings.bazel or "bazel"], targets)
    cost = costing.estimate(job, targets) if arguments.cost else None
    if arguments.json:
        settings = {name: {"value": value, "source": job.settings.origins[name]} for name, value in shown.items()}
        rc = {"bazelrc": made.rc_text, "bazelrc_path": str(made.rc_path)}
        report = {"wheel": made.wheel, "command": command, **rc, "settings": settings}
        print(json.dumps(report | ({"cost": cost._asdict()} if cost else {}), indent=2))
        return None
    print(f"Wheel:    {made.wheel or 'not known before a build'}")
    print(f"Compiler: {'hermetic' if made.toolchain.hermetic else made.toolchain.compiler or 'none found'}")
    print(f"Command:  {shlex.join(command)}")
    print("Settings:" if shown else "Settings: all at their defaults")
    for name, value in shown.items():
        print(f"  {name} = {json.dumps(value)}  (from {job.settings.origins[name]})")
    print(f"\n{made.rc_path}:\n{made.rc_text}", end="")
    if cost:
        print(f"\nCost: {cost.to_run:,} of {cost.compiles:,} compiles would run.")
        for reason in cost.because:
            print(f"  - {reason}")
        print(costing.NOT_COUNTED)
    return None


def doctor(arguments: Namespace) -> int:
    """Run the checks that come before every build, and print each finding."""
    job = _job(arguments)
    if job.settings.container:
        return _ask_in_container(job, arguments)
    findings = building.findings(job)
    healthy = all(finding.level != "error" for finding in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "findings": [finding._asdict() for finding in findings]}, indent=2))
    else:
        for finding in findings:
            print(
                f"{finding.level:8}{finding.check:10}{finding.message}"
                + (f"\n{'':18}Fix: {finding.fix}" if finding.fix else "")
            )
    return 0 if healthy else 1


def configure(arguments: Namespace) -> int | None:
    """Write the rc only, for running Bazel by hand."""
    job = _job(arguments)
    if job.settings.container:
        return _ask_in_container(job, arguments)
    with checkout_turn(job.tree.root):
        configuring.configure(job)
    print(f"Wrote {job.plan.rc_path}")
    if job.plan.startup:
        print(f"Bazel reads it when started as: bazel {shlex.join(job.plan.startup)} build ...")
    return None


def build(arguments: Namespace) -> None:
    """Build the wheel, the C and C++ libraries or XLA, with live progress."""
    job = _job(arguments)
    if arguments.goal == "wheel":
        print(make_wheel(job, arguments.out.resolve()))
    elif job.settings.container:
        prefix = [arguments.prefix.resolve()] if arguments.prefix else []
        container.build_in_container(
            job, ["build", *(f"--prefix={path}" for path in prefix), *_goal(arguments)], prefix
        )
    elif arguments.goal == "xla":
        libraries.build_xla(job, _targets(job, arguments))
    else:
        libraries.make_libraries(job, arguments.prefix.resolve())


def prefetch(arguments: Namespace) -> None:
    """Gather every download into DIR, for `offline = "DIR"` on a machine without network."""
    job, folder = _job(arguments), arguments.folder.resolve()
    if job.settings.container:
        container.build_in_container(job, ["prefetch", str(folder), *_goal(arguments)], [folder])
    else:
        gather(job, folder, _targets(job, arguments))


def _job(arguments: Namespace) -> Job:
    root = Path.cwd()
    vendored = arguments.goal == "xla" and workspace_file_in(root / VENDORED_XLA)
    job = Job(root, arguments.config, workspace=VENDORED_XLA if vendored else ".")
    arguments.goal = arguments.goal or ("xla" if job.tree.kind == "xla" and not job.recipe else "wheel")
    return job


def _goal(arguments: Namespace) -> list[str]:
    return [arguments.goal, *arguments.targets]


def _targets(job: Job, arguments: Namespace) -> list[str]:
    if arguments.goal == "xla":
        return list(arguments.targets or [libraries.ALL_OF_XLA])
    own = libraries.own_targets(job) if arguments.goal == "libtensorflow" else []
    return own or [wheel_recipe(job).target]


def _ask_in_container(job: Job, arguments: Namespace) -> int:
    switches = [f"--{name}" for name in ("json", "cost") if vars(arguments).get(name)]
    result = container.ask_in_container(job, [arguments.command, *_goal(arguments), *switches])
    sys.stdout.write(result.stdout)
    console.relay(result.stderr)
    return 0 if result.ok else 1
