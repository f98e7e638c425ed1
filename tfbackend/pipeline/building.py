"""The one pipeline: preflight, wait, configure, run, tidy up. Every kind of build happens inside `building`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from tfbackend import console, rcfile
from tfbackend.about import VERSION
from tfbackend.bazel import conda, disk_cache, installed
from tfbackend.bazel.progress import Progress
from tfbackend.diagnose import preflight
from tfbackend.diagnose.findings import Finding, Subject
from tfbackend.errors import BackendError
from tfbackend.files import remove
from tfbackend.pipeline.configure import configure, foreign_rc
from tfbackend.pipeline.job import Job
from tfbackend.pipeline.records import recording
from tfbackend.pipeline.runner import Runner
from tfbackend.pipeline.turns import checkout_turn, machine_turn
from tfbackend.plan import caches
from tfbackend.tree.listing import head_commit


def findings(job: Job) -> list[Finding]:
    found = preflight.examine(Subject(job.plan, job.bazel, job.probes))
    if foreign := foreign_rc(job):
        found.append(Finding("error", foreign.problem, foreign.cure, "rc"))
    return found


@contextlib.contextmanager
def building(job: Job, goal: str) -> Iterator[Runner]:
    preflight.enforce(findings(job))
    with machine_turn(job.state) as waited, checkout_turn(job.tree.root) as waited_here:
        if waited or waited_here:
            job.look_again()
        progress, cache = Progress(), caches.disk_cache(job.settings, job.state)
        hits = disk_cache.HitCounter(cache) if cache and console.has_terminal() else None
        commit = head_commit(job.tree.root)
        with recording(job.state, **_description(job, goal, commit)) as record:

            def describe() -> str:
                status = progress.describe(hits.count() if hits else None)
                record.heartbeat(status)
                return status

            console.say(f"Building {goal}. Log: {record.log}")
            try:
                with console.live_status(describe):
                    bazel = ready_bazel(job)
                    configure(job)
                    yield Runner(job.plan, bazel, record, progress, commit)
            finally:
                record.update(actions_run=progress.executed, cache_hits=progress.cache_hits)
                _tidy(job, progress)


def ready_bazel(job: Job) -> installed.Bazel:
    bazel = job.bazel or download_bazel(job)
    if prefix := conda.prefix_of(bazel.program):
        conda.refresh_dates(prefix)
    return bazel


def download_bazel(job: Job) -> installed.Bazel:
    from tfbackend.bazel import download

    version = job.tree.bazel_version or installed.DEFAULT_VERSION
    program = installed.stored(job.state.bazels / version) or download.download_bazel(
        version, job.settings, job.state.bazels
    )
    bazel = installed.examine(program, job.tree, job.probes)
    if bazel is None:
        raise BackendError(f"{program} does not run on this machine.", f"Delete its folder, or {installed.NAME_ONE}")
    return bazel


def summarise(runner: Runner, result: object) -> None:
    progress = runner.progress
    runner.record.update(result=str(result))
    counts = f"{progress.executed:,} actions run, {progress.cache_hits:,} cache hits"
    console.announce(f"Built {result} in {console.duration(progress.elapsed)}: {counts}.")
    if runner.plan.native:
        console.warn("It is built for this CPU, and may stop with an illegal instruction on another.")


def _description(job: Job, goal: str, commit: str | None) -> dict[str, Any]:
    plan = job.plan
    return {
        "tfbackend": VERSION,
        "goal": goal,
        "checkout": str(job.tree.root),
        "commit": commit,
        "settings": job.settings.shown(),
        "compiler": "hermetic" if plan.toolchain.hermetic else str(plan.toolchain.compiler or "none"),
        "cpu_flags": [flag for flag in rcfile.values(plan.flags, "copt") if flag.startswith(("-m", "/arch"))],
        "cpu": plan.facts.host.cpu,
    }


def _tidy(job: Job, progress: Progress) -> None:
    base, cache = job.plan.output_base, caches.disk_cache(job.settings, job.state)
    if job.tree.frozen and base:
        from tfbackend.bazel.server import stop_server

        stop_server(base)
        if cache:  # Without one, the outputs are all that the next build from an sdist can resume from.
            remove(base)
    if cache and (progress.executed or progress.cache_hits):
        disk_cache.trim(cache, job.settings.disk_cache_size << 20)
