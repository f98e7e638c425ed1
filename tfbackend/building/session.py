"""The steps that every build takes: preflight, wait, configure, run, tidy up."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence

from tfbackend import console
from tfbackend.about import VERSION
from tfbackend.bazel import disk_cache
from tfbackend.bazel.server import stop_server
from tfbackend.building.configure import configure, output_folders, refusal_to_overwrite
from tfbackend.building.container import OUTER_PROCESS
from tfbackend.building.job import Job, ensure_bazel
from tfbackend.building.listeners import Listener, Listeners
from tfbackend.building.runner import Runner
from tfbackend.building.storage import mark_machine
from tfbackend.building.time_limit import stopping_at_limit
from tfbackend.diagnose import preflight
from tfbackend.diagnose.findings import CheckContext, Finding
from tfbackend.errors import OutOfTime
from tfbackend.files import remove
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import hermetic_clang
from tfbackend.state.locks import checkout_lock, machine_lock
from tfbackend.state.records import Record, RecordFields, describe_done, recording
from tfbackend.systems import this_machine
from tfbackend.tree.git import head_commit
from tfbackend.versions import dotted


def findings(job: Job, *, packs_wheel: bool, is_doctor: bool = False) -> list[Finding]:
    """What the checks before a build have to say."""
    found = preflight.examine(CheckContext(job.plan, job.bazel, job.cache, is_doctor, packs_wheel))
    found += [Finding("ok", choice, check="cuda") for choice in job.plan.choices]
    if refusal := refusal_to_overwrite(job.plan):
        found.append(Finding("error", refusal.problem, refusal.cure, "rc"))
    return found


@contextlib.contextmanager
def build_session(job: Job, title: str, listeners: Sequence[Listener], *, packs_wheel: bool) -> Iterator[Runner]:
    """Get ready to run Bazel, and record what happens in the block. `title` says what is being built."""
    preflight.enforce(findings(job, packs_wheel=packs_wheel))
    with contextlib.ExitStack() as turn:
        with stopping_at_limit(job.settings.time_limit, job.started):
            waited = turn.enter_context(machine_lock(job.state))
            waited |= turn.enter_context(checkout_lock(job.tree.root))
        if waited:
            job.refresh()
        record = turn.enter_context(recording(job.state, _description(job.plan, title)))
        try:
            with _running(job, record, Listeners(listeners, record.folder)) as runner:
                yield runner
        except (KeyboardInterrupt, OutOfTime):
            if "done" in record.fields:
                console.announce(f"Done and kept: {describe_done(record.fields['done'])}.")
            raise


@contextlib.contextmanager
def _running(job: Job, record: Record, listeners: Listeners) -> Iterator[Runner]:
    plan = job.plan
    had_outputs = bool(output_folders(plan))
    listeners.notify(lambda listener: listener.on_session_start(plan, record.fields))
    for choice in plan.choices:
        console.announce(choice)
    console.say(f"Building {record.fields['goal']}. Log: {record.log}")
    with record.heartbeat(listeners.progress), console.live_status(listeners.status):
        with stopping_at_limit(job.settings.time_limit, job.started):
            bazel = ensure_bazel(job)
            record.update({"versions": _versions(plan) | {"bazel": bazel.version}})
            configure(plan, job.checkout)
        if plan.output_base:
            mark_machine(plan.output_base)
        job.cache.save()
        runner = Runner(plan, bazel, job.cache, record, listeners)
        try:
            yield runner
        finally:
            _free_disk_space(runner, had_outputs=had_outputs)


def _description(plan: Plan, title: str) -> RecordFields:
    pid, _, pid_machine = os.environ.get(OUTER_PROCESS, f"{os.getpid()}@{this_machine()}").partition("@")
    return {
        "tfbackend": VERSION,
        "pid": int(pid),
        "pid_machine": pid_machine,
        "goal": title,
        "checkout": str(plan.facts.tree.root),
        "machine": this_machine(),
        "commit": head_commit(plan.facts.tree.root),
        "settings": plan.facts.settings.shown(),
        "compiler": str(plan.toolchain),
        "cpu_flags": plan.cpu_flags,
        "cpu": plan.facts.host.cpu,
        "actions_run": 0,
        "cache_hits": 0,
    }


def _versions(plan: Plan) -> dict[str, str | None]:
    toolchain = plan.toolchain
    compiler = f"clang {hermetic_clang(plan.facts)}" if toolchain.hermetic else None
    if toolchain.compiler:
        compiler = f"{toolchain.compiler.vendor} {dotted(toolchain.compiler.version)}"
    return {"compiler": compiler, "cuda": dotted(toolchain.cuda_version) or None}


def _free_disk_space(runner: Runner, *, had_outputs: bool) -> None:
    """Trim the disk cache. After a build from an sdist, delete the outputs too if that cache holds them all."""
    plan = runner.plan
    is_all_cached = bool(plan.disk_cache) and not had_outputs  # Bazel stores only what it has just made.
    if plan.disk_cache and runner.did_work():
        limit = plan.facts.settings.disk_cache_size << 20
        if disk_cache.trim(plan.disk_cache, limit) >= runner.record.fields["started"]:
            is_all_cached = False
            console.warn(
                f"The disk cache is limited to {console.size(limit)}, which is less than this one build needs. "
                "Raise `disk_cache_size`, or other checkouts and earlier settings will recompile."
            )
    if plan.facts.tree.sdist_identity and plan.output_base:
        stop_server(plan.output_base)
        if is_all_cached:
            remove(plan.output_base)
