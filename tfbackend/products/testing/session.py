"""Runs the selected test files in parallel, and prints their results."""

from __future__ import annotations

import collections
import contextlib
import re
import sys
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FOLDER, read_text, short_hash
from tfbackend.host.hardware import usable_cores, usable_memory
from tfbackend.host.python import running_python
from tfbackend.plan.resources import job_count
from tfbackend.products.editable.installed import Install
from tfbackend.products.editable.overlay import warn_of_compiled
from tfbackend.products.editable.trial import installed_versions
from tfbackend.products.testing.changed import GOLDEN_TEST
from tfbackend.products.testing.running import Run, Shard, TestRunner
from tfbackend.products.testing.selection import Narrowing, TestFile, command_for
from tfbackend.products.testing.verdicts import Result, Verdict, failed_cases, judge
from tfbackend.settings.model import Settings
from tfbackend.state.venvs import ensure_venv, finished_venv
from tfbackend.versions import numbers

_LINES_SHOWN = 30
_LINES_AROUND_A_CRASH = 10
_OWN_FRAMES_SHOWN = 4
_PROTOC = "protoc"  # The name of its environment.
_REASONS_SHOWN = 5
_COLOURS = {Verdict.PASSED: console.GREEN, Verdict.FAILED: console.RED, Verdict.SKIPPED: console.YELLOW}


def run_tests(
    job: Job, install: Install, tests: Sequence[TestFile], narrowing: Narrowing, timeout: float
) -> set[Verdict]:
    """Return the verdicts that the files got. The summary is printed after Ctrl-C too."""
    started, root = time.monotonic(), job.tree.root
    for notice in install.notices:
        console.warn(notice)
    with contextlib.suppress(OSError):  # A folder that cannot be read is no reason not to test.
        warn_of_compiled(
            install.changed_files(job.tree, [job.state.root]), is_prebuilt=install.is_prebuilt is not False
        )
    job.state.create()
    job.state.test_logs.mkdir(PRIVATE_FOLDER, exist_ok=True)
    logs, protoc = job.state.test_logs / short_hash(root), finished_venv(job.state.pythons / _PROTOC)
    runner = TestRunner(install.python, root, logs, timeout, narrowing, protoc, threading.Event())
    results = []
    try:
        with contextlib.closing(_results(job, runner, tests)) as arriving:
            for result in arriving:
                results.append(result)
                _print_verdict(result)
    finally:
        for result in results:
            _explain(result)
        counts = collections.Counter(result.verdict for result in results)
        if counts[Verdict.FAILED]:
            _warn_of_newer_packages(job, install.python)
        counts[Verdict.INTERRUPTED] = len(tests) - len(results)
        summary = ", ".join(f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict])
        console.show(f"\nTest files: {summary}, in {console.duration(time.monotonic() - started)}.")
    return {result.verdict for result in results}


def _warn_of_newer_packages(job: Job, python: str) -> None:
    """A wheel allows versions that came out after it, and these two then break tests that have nothing wrong."""
    lock = read_text(job.tree.python_locks.get(running_python().hermetic_name, Path()))
    pins = re.findall(r"^(protobuf|numpy)==(\S+)", lock, re.MULTILINE)
    versions = installed_versions(python) if pins else {}
    for name, pinned in pins:
        if numbers(versions.get(name, ""))[:1] > numbers(pinned)[:1]:
            console.warn(
                f"This tree is tested with {name} {pinned}, and you have {versions[name]}. "
                f"If a failure is not yours, run `pip install {name}=={pinned}`."
            )


def heading(verdict: Verdict) -> str:
    text = f"{verdict.value.upper():14}"
    return console.coloured(text, _COLOURS[verdict]) if verdict in _COLOURS else text


def _print_verdict(result: Result) -> None:
    doctests = "doctests of " if result.test.doctests_of else ""
    console.show(f"{heading(result.verdict)}{doctests}{result.test.name}  ({result.detail})")
    for reason, cases in list(result.skipped.items())[:_REASONS_SHOWN]:
        more = f" and {len(cases) - 1:,} more" if cases[1:] else ""
        console.show(f"  SKIPPED     {cases[0]}{more}: {reason[:200]}")


def _results(job: Job, runner: TestRunner, tests: Sequence[TestFile]) -> Generator[Result, None, None]:
    """Each file's result, as soon as it is known. The first that needs a proto compiled has protoc installed."""
    again = []
    with contextlib.closing(_run_all(runner, tests, _parallel_files(job))) as arriving:
        for result in arriving:
            if result.missing.endswith("_pb2") and runner.python_with_protoc is None:
                again.append(result)
            else:
                yield result
    if again:
        console.say(f"Installing protoc in the state folder, once, to make {again[0].missing}.")
        try:
            protoc = ensure_venv(job.state.pythons / _PROTOC, sys.executable, job.settings, ["grpcio-tools"])
        except BackendError as error:
            console.warn(error.problem)
            yield from again
        else:
            yield from _results(
                job,
                runner._replace(python_with_protoc=protoc, cancelled=threading.Event()),
                [each.test for each in again],
            )


def _run_all(runner: TestRunner, tests: Sequence[TestFile], jobs: int) -> Generator[Result, None, None]:
    wanted = []
    for test in tests:
        if test.exclusion_reason and not test.was_named:
            yield Result(test, Verdict.LEFT_OUT, test.exclusion_reason)
        else:
            wanted.append(test)
    may_split = not any(runner.narrowing)  # An argument may have it write files, as --update_goldens does.
    shards = {test.name: _shard_count(test, spare_jobs=jobs // len(wanted)) if may_split else 1 for test in wanted}
    finished: dict[str, list[Future[Run]]] = collections.defaultdict(list)
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {
            pool.submit(runner.run, test, Shard(number, shards[test.name])): test
            for test in wanted
            for number in range(shards[test.name])
        }
        for future in as_completed(futures):
            test = futures[future]
            finished[test.name].append(future)
            if len(finished[test.name]) == shards[test.name]:
                try:
                    yield judge(test, [each.result() for each in finished[test.name]], runner.root)
                except (OSError, BackendError) as error:  # The other files still get their verdicts.
                    yield Result(test, Verdict.FAILED, str(error))
    finally:
        runner.cancelled.set()
        pool.shutdown(cancel_futures=True)


def _shard_count(test: TestFile, spare_jobs: int) -> int:
    """A file is split only as far as its rule allows, and only when cores would otherwise idle."""
    allowed = test.rule.attributes.get("shard_count") if test.rule and not test.cases else None
    return max(1, min(allowed, spare_jobs)) if isinstance(allowed, int) else 1


def _parallel_files(job: Job) -> int:
    """The job count of a local build. `job.plan` has one too, but it needs a compiler and may count remote jobs."""
    settings = Settings(jobs=job.settings.jobs, local_ram_resources=job.settings.local_ram_resources)
    return job_count(settings, usable_cores(), usable_memory())


def _explain(result: Result) -> None:
    if result.failed_run is None:
        return
    if result.verdict is Verdict.NEEDS_BUILD:
        console.show(f"\n{result.test.name} needs a build: {result.detail}.\n    {command_for(result.test)}")
    else:
        console.show(f"\n{result.test.name} failed:\n{_excerpt(result.failed_run.output(), result.test)}")
        if result.test.name == GOLDEN_TEST:
            _explain_goldens(result.failed_run.output())
    console.show(f"    Log: {result.failed_run.log}")


def _explain_goldens(output: str) -> None:
    """The test's failure only counts the differences. It names them among hundreds of other lines."""
    if names := sorted(set(re.findall(r"(?:python object:|New object|Object) (tensorflow[\w.]*\w)", output))):
        console.show(f"    The API differs from its goldens in {console.short_list(names)}.")
        console.show("    Differences that you did not make mean that another version of Python wrote the goldens.")
        console.show(f"    To accept them all: tfbackend test {GOLDEN_TEST} -- --update_goldens True")


def _excerpt(output: str, test: TestFile) -> str:
    """The first failure that unittest reports, or else the last lines. After a crash those are a C stack."""
    before, crashed, after = output.partition("Fatal Python error")
    if crashed:
        output = "\n".join(
            [*before.splitlines()[-_LINES_AROUND_A_CRASH:], *(crashed + after).splitlines()[:_LINES_AROUND_A_CRASH]]
        )
    first = next(iter(failed_cases(output)), "")
    lines = (first or output).strip().splitlines()
    if len(lines) > _LINES_SHOWN:
        heading = lines[:1] if first else []
        # Of the frames that are cut, the test's own stay: the one that says where, and the line of code after it.
        own = [number for number, line in enumerate(lines[:-_LINES_SHOWN]) if f'{Path(test.name).name}", line' in line]
        kept = [line for number in own[-_OWN_FRAMES_SHOWN:] for line in lines[number : number + 2]]
        lines = [*heading, *kept, "...", *lines[-_LINES_SHOWN:]]
    return "\n".join(f"    {line[:300]}" for line in lines)
