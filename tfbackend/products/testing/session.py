"""Runs the selected test files side by side, and reports on them."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.files import PRIVATE_FOLDER, short_hash
from tfbackend.host.resources import usable_cores, usable_memory
from tfbackend.plan.resources import MEGABYTES_PER_JOB
from tfbackend.products.editable.drift import changed_since, warn_of_compiled
from tfbackend.products.testing.install import Install
from tfbackend.products.testing.running import Run, Shard, TestRunner
from tfbackend.products.testing.selection import TestFile
from tfbackend.products.testing.verdicts import Result, Verdict, end_of, failed_cases, judge
from tfbackend.products.testing.with_bazel import command_for
from tfbackend.settings.kinds import Share

_LINES_SHOWN = 30
_LINES_AROUND_A_CRASH = 10


def run_tests(job: Job, install: Install, tests: Sequence[TestFile], timeout: float) -> bool:
    """Return whether every test that should have run has passed."""
    started, root = time.monotonic(), job.tree.root
    warn_of_compiled(changed_since(root, install.base))
    job.state.create()
    job.state.test_logs.mkdir(PRIVATE_FOLDER, exist_ok=True)
    runner = TestRunner(install.python, root, job.state.test_logs / short_hash(root), timeout, threading.Event())
    results = []
    for result in _results(runner, tests, _job_count(job)):
        console.show(f"{result.verdict.value.upper():14}{result.test.name}  ({result.detail})")
        results.append(result)
    for result in results:
        _explain(result)
    counts = collections.Counter(result.verdict for result in results)
    summary = ", ".join(f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict])
    console.show(f"\nTest files: {summary}, in {console.duration(time.monotonic() - started)}.")
    return bool(counts[Verdict.PASSED]) and not counts[Verdict.FAILED] and not counts[Verdict.NEEDS_BUILD]


def _results(runner: TestRunner, tests: Sequence[TestFile], jobs: int) -> Iterator[Result]:
    """Each file's result, as soon as it is known."""
    wanted = []
    for test in tests:
        if test.exclusion_reason and not test.was_named:
            yield Result(test, Verdict.LEFT_OUT, test.exclusion_reason)
        else:
            wanted.append(test)
    shards = {test.name: _shard_count(test, spare_jobs=jobs // len(wanted)) for test in wanted}
    runs: dict[str, list[Run]] = collections.defaultdict(list)
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {
            pool.submit(runner.run, test, Shard(index, shards[test.name])): test
            for test in wanted
            for index in range(shards[test.name])
        }
        for future in as_completed(futures):
            test = futures[future]
            runs[test.name].append(future.result())
            if len(runs[test.name]) == shards[test.name]:
                yield judge(test, runs[test.name], runner.root)
    finally:
        runner.stopping.set()
        pool.shutdown(cancel_futures=True)


def _shard_count(test: TestFile, spare_jobs: int) -> int:
    """A file is split only as far as its rule allows, and only when cores would otherwise idle."""
    allowed = test.rule.attributes.get("shard_count") if test.rule and not test.cases else None
    return max(1, min(allowed, spare_jobs)) if isinstance(allowed, int) else 1


def _job_count(job: Job) -> int:
    jobs = job.settings.jobs
    if isinstance(jobs, Share):
        return jobs.of(usable_cores())
    return jobs or max(1, min(usable_cores(), usable_memory() // MEGABYTES_PER_JOB))


def _explain(result: Result) -> None:
    if result.verdict is Verdict.NEEDS_BUILD:
        console.show(f"\n{result.test.name} needs a build: {result.detail}.")
        console.show(f"    {command_for(result.test)}\n    Log: {result.log}")
    elif result.verdict is Verdict.FAILED and result.log:
        console.show(f"\n{result.test.name} failed:\n{_decisive_lines(result.log)}\n    Log: {result.log}")


def _decisive_lines(log: Path) -> str:
    """The first failure that unittest reports, or else the last lines. After a crash those are a C stack."""
    output = end_of(log)
    before, crashed, after = output.partition("Fatal Python error")
    if crashed:
        output = "\n".join(
            [*before.splitlines()[-_LINES_AROUND_A_CRASH:], *(crashed + after).splitlines()[:_LINES_AROUND_A_CRASH]]
        )
    first = next(iter(failed_cases(output)), "")
    lines = (first or output).strip().splitlines()
    if len(lines) > _LINES_SHOWN:
        lines = [*lines[: 1 if first else 0], "...", *lines[-_LINES_SHOWN:]]
    return "\n".join(f"    {line[:300]}" for line in lines)
