"""Tiny real compiles, in the environment that actions will have. Successes are remembered."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.diagnose.findings import Subject
from tfbackend.plan.environment import seen_by_actions

_TIMEOUT_SECONDS = 120


class Program(NamedTuple):
    """One source file."""

    name: str
    text: str


EMPTY = Program("empty.cc", "")


def attempt(
    subject: Subject, program: Program, command: Sequence[str], *, then_run_in: Mapping[str, str] | None = None
) -> process.Result:
    """Run `command` beside a source file. With `then_run_in`, run the `./trial` that it made in that environment."""
    facts, toolchain = subject.plan.facts, subject.plan.toolchain
    environment = seen_by_actions(facts, toolchain)
    failures = []

    def ask() -> list[str] | None:
        result = _run(program, command, environment, then_run_in)
        if not result.ok:
            failures.append(result)
        return [result.stdout, result.stderr] if result.ok else None

    contents = facts.host.contents
    tools = (toolchain, contents.compiling, contents.linking, contents.others, facts.host.cuda)
    answer = subject.probes.recall(("trial and its output", *tools, program, command, environment, then_run_in), ask)
    return failures[0] if failures else process.Result(0, *answer)


def variables_lacking(subject: Subject, program: Program, command: Sequence[str]) -> list[str]:
    """The few exported variables with which a command that fails for actions would work, if there are such."""
    facts = subject.plan.facts
    for_actions = seen_by_actions(facts, subject.plan.toolchain)

    def works_with(names: Sequence[str]) -> bool:
        return _run(program, command, for_actions | {name: facts.host.environ[name] for name in names}, None).ok

    needed = sorted(name for name, value in facts.host.environ.items() if for_actions.get(name) != value)
    if not works_with(needed):
        return []
    step = len(needed)
    while step > 1:  # Drop ever smaller runs of them.
        step = (step + 1) // 2
        for run in [needed[start : start + step] for start in range(0, len(needed), step)]:
            others = [name for name in needed if name not in run]
            if works_with(others):
                needed = others
    return needed


def _run(
    program: Program, command: Sequence[str], environment: dict[str, str], then_run_in: Mapping[str, str] | None
) -> process.Result:
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as name:
        folder = Path(name)
        (folder / program.name).write_text(program.text, encoding="utf-8")
        result = process.capture(command, cwd=folder, env=environment | {"TMPDIR": name}, timeout=_TIMEOUT_SECONDS)
        if result.ok and then_run_in is not None:
            return process.capture([folder / "trial"], env=then_run_in, timeout=_TIMEOUT_SECONDS)
        return result
