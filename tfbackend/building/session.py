"""The steps that every build takes: preflight, wait, configure, run, tidy up."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tfbackend import console
from tfbackend.about import VERSION
from tfbackend.bazel import disk_cache
from tfbackend.bazel.server import stop_server
from tfbackend.building.configure import configure, output_folders, refusal_to_overwrite
from tfbackend.building.job import Job, ensure_bazel
from tfbackend.building.listeners import Listener, Listeners
from tfbackend.building.runner import Runner
from tfbackend.building.storage import mark_machine
from tfbackend.diagnose import preflight
from tfbackend.diagnose.findings import CheckContext, Finding
from tfbackend.files import remove
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import hermetic_clang
from tfbackend.state.locks import checkout_lock, machine_lock
from tfbackend.state.records import RecordFields, recording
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
    with machine_lock(job.state) as waited, checkout_lock(job.tree.root) as waited_here:
        if waited or waited_here:
            job.refresh()
        plan = job.plan
        had_outputs = bool(output_folders(plan))
        with recording(job.state, _description(plan, title)) as record:
            all_listeners = Listeners(listeners, record.folder)
            for choice in plan.choices:
                console.announce(choice)
            console.say(f"Building {title}. Log: {record.log}")
            with record.heartbeat(all_listeners.status), console.live_status(all_listeners.status):
                bazel = ensure_bazel(job)
                record.update({"versions": _versions(plan) | {"bazel": bazel.version}})
                configure(plan, job.checkout)
                if plan.output_base:
                    mark_machine(plan.output_base)
                job.cache.save()
                runner = Runner(plan, bazel, job.cache, record, all_listeners)
                try:
                    yield runner
                finally:
                    _free_disk_space(runner, had_outputs=had_outputs)


def _description(plan: Plan, title: str) -> RecordFields:
    return {
        "tfbackend": VERSION,
        "goal": title,
        "checkout": str(plan.facts.tree.root),
        "machine": this_machine(),
        "commit": head_commit(plan.facts.tree.root),
        "settings": plan.facts.settings.shown(),
        "compiler": str(plan.toolchain),
        "cpu_flags": [flag for flag in plan.options.values("copt") if flag.startswith(("-m", "/arch"))],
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
