"""The steps that every build takes: preflight, wait, configure, run, tidy up."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from tfbackend import console
from tfbackend.about import VERSION
from tfbackend.bazel import disk_cache
from tfbackend.bazel.progress import Progress
from tfbackend.bazel.server import stop_server
from tfbackend.building.configure import configure, refusal_to_overwrite
from tfbackend.building.job import Job
from tfbackend.building.obtain_bazel import ensure_bazel
from tfbackend.building.runner import Runner
from tfbackend.building.staleness import Staleness
from tfbackend.diagnose import preflight
from tfbackend.diagnose.findings import CheckContext, Finding
from tfbackend.files import remove
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import hermetic_clang
from tfbackend.state.locks import checkout_lock, machine_lock
from tfbackend.state.records import recording
from tfbackend.tree.git import head_commit
from tfbackend.versions import dotted


def findings(job: Job, *, is_doctor: bool = False) -> list[Finding]:
    """What the checks before a build have to say."""
    found = preflight.examine(CheckContext(job.plan, job.bazel, job.cache, is_doctor))
    found += [Finding("ok", choice, check="cuda") for choice in job.plan.choices]
    if refusal := refusal_to_overwrite(job.plan):
        found.append(Finding("error", refusal.problem, refusal.cure, "rc"))
    return found


@contextlib.contextmanager
def build_session(job: Job, title: str) -> Iterator[Runner]:
    """Get ready to run Bazel, and record what happens in the block. `title` says what is being built."""
    preflight.enforce(findings(job))
    with machine_lock(job.state) as waited, checkout_lock(job.tree.root) as waited_here:
        settled = Staleness(job.plan, job.cache).settle_last_build()
        if waited or waited_here or settled:
            job.refresh()
        plan = job.plan
        progress = Progress()
        hits = disk_cache.HitCounter(plan.disk_cache) if plan.disk_cache and console.has_terminal() else None
        commit = head_commit(job.tree.root)
        with recording(job.state, **_description(plan, title, commit)) as record:

            def describe() -> str:
                status = progress.describe(hits.count() if hits else None)
                record.heartbeat(status)
                return status

            for choice in plan.choices:
                console.announce(choice)
            console.say(f"Building {title}. Log: {record.log}")
            try:
                with console.live_status(describe):
                    bazel = ensure_bazel(job)
                    record.update(versions=_versions(plan) | {"bazel": bazel.version})
                    configure(plan, job.checkout)
                    job.cache.save()
                    yield Runner(plan, bazel, record, progress, job.cache, commit)
            finally:
                record.update(actions_run=progress.executed, cache_hits=progress.cache_hits)
                _tidy(plan, progress)


def _description(plan: Plan, title: str, commit: str | None) -> dict[str, Any]:
    return {
        "tfbackend": VERSION,
        "goal": title,
        "checkout": str(plan.facts.tree.root),
        "commit": commit,
        "settings": plan.facts.settings.shown(),
        "compiler": str(plan.toolchain),
        "cpu_flags": [flag for flag in plan.options.values("copt") if flag.startswith(("-m", "/arch"))],
        "cpu": plan.facts.host.cpu,
    }


def _versions(plan: Plan) -> dict[str, str | None]:
    toolchain = plan.toolchain
    compiler = f"clang {hermetic_clang(plan.facts)}" if toolchain.hermetic else None
    if toolchain.compiler:
        compiler = f"{toolchain.compiler.vendor} {dotted(toolchain.compiler.version)}"
    return {"compiler": compiler, "cuda": dotted(toolchain.cuda_version) or None}


def _tidy(plan: Plan, progress: Progress) -> None:
    from_sdist = plan.facts.tree.sdist_identity is not None
    if from_sdist and plan.output_base:
        stop_server(plan.output_base)
        if plan.disk_cache:  # Without one, the outputs are all that the next build from an sdist can resume from.
            remove(plan.output_base)
    if plan.disk_cache and progress.did_work():
        disk_cache.trim(plan.disk_cache, plan.facts.settings.disk_cache_size << 20)
