"""Runs the selected test files in parallel, and prints their results."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from tfbackend import console, process
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FOLDER, digest_of, short_hash
from tfbackend.host.hardware import usable_cores, usable_memory
from tfbackend.host.programs import find_program
from tfbackend.plan.resources import job_count
from tfbackend.products.editable.overlay import warn_of_compiled
from tfbackend.products.editable.packing import FINDER_PREFIX
from tfbackend.products.testing.running import Run, Shard, TestRunner
from tfbackend.products.testing.selection import TestFile, command_for
from tfbackend.products.testing.verdicts import Result, Verdict, failed_cases, judge
from tfbackend.settings.model import Settings
from tfbackend.tree.git import ancestor, files_unlike, walk_files

# The finder of 0.1.0 has no `base`, and that of 0.2.0 no `built_edits`.
_LIST_INSTALLS = f"""
import os, sys
answer = [
    dict(
        checkout=each.checkout,
        base=getattr(each, "base", None),
        built_edits=getattr(each, "built_edits", dict()),
        installed_at=os.path.getmtime(sys.modules[each.__module__].__file__),
    )
    for each in sys.meta_path
    if type(each).__module__.startswith("{FINDER_PREFIX}") and hasattr(each, "checkout")
]
"""
_LINES_SHOWN = 30
_LINES_AROUND_A_CRASH = 10


@dataclass(frozen=True)
class Install:
    python: str
    checkout: str  # This and the next two are the finder's attributes.
    base: str | None
    built_edits: dict[str, str]
    installed_at: float

    def changed_files(self, root: Path, skipped: list[Path]) -> list[str]:
        """The files that differ from what the binaries were built from. Without a commit, go by their times."""
        if self.base is None or ancestor(root, self.base) is None:
            names = walk_files(root, root, skipped)
            return [name for name in names if (root / name).lstat().st_mtime > self.installed_at]
        undone_or_edited = [name for name, digest in self.built_edits.items() if digest_of(root / name) != digest]
        return [*undone_or_edited, *files_unlike(root, self.base).difference(self.built_edits)]


def find_install(root: Path, settings: Settings) -> Install | None:
    """Look in the Python that the settings name, the one that runs us, the shell's, and the checkout's .venv."""
    named = find_program(settings.python, root) if settings.python else None
    venv_path = os.pathsep.join(str(root / ".venv" / name) for name in ("bin", "Scripts"))
    pythons = (named, sys.executable, shutil.which("python"), shutil.which("python", path=venv_path))
    for python in dict.fromkeys(filter(None, pythons)):
        for fields in process.ask_python(python, _LIST_INSTALLS) or []:
            install = Install(python, **fields)
            checkout = Path(install.checkout)  # It may have moved since, leaving a link.
            if root in (checkout.resolve(), checkout.parent.resolve()):
                return install
    return None


def run_tests(job: Job, install: Install, tests: Sequence[TestFile], timeout: float) -> bool:
    """Return whether every test that should have run has passed. The summary is printed after Ctrl-C too."""
    started, root = time.monotonic(), job.tree.root
    with contextlib.suppress(OSError):  # A folder that cannot be read is no reason not to test.
        warn_of_compiled(install.changed_files(root, skipped=[job.state.root]))
    job.state.create()
    job.state.test_logs.mkdir(PRIVATE_FOLDER, exist_ok=True)
    runner = TestRunner(install.python, root, job.state.test_logs / short_hash(root), timeout, threading.Event())
    results = []
    try:
        with contextlib.closing(_results(runner, tests, _parallel_files(job))) as arriving:
            for result in arriving:
                results.append(result)
                console.show(f"{result.verdict.value.upper():14}{result.test.name}  ({result.detail})")
    finally:
        for result in results:
            _explain(result)
        counts = collections.Counter(result.verdict for result in results)
        counts[Verdict.INTERRUPTED] = len(tests) - len(results)
        summary = ", ".join(f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict])
        console.show(f"\nTest files: {summary}, in {console.duration(time.monotonic() - started)}.")
    return bool(counts[Verdict.PASSED]) and not counts[Verdict.FAILED] and not counts[Verdict.NEEDS_BUILD]


def _results(runner: TestRunner, tests: Sequence[TestFile], jobs: int) -> Generator[Result, None, None]:
    """Each file's result, as soon as it is known."""
    wanted = []
    for test in tests:
        if test.exclusion_reason and not test.was_named:
            yield Result(test, Verdict.LEFT_OUT, test.exclusion_reason)
        else:
            wanted.append(test)
    shards = {test.name: _shard_count(test, spare_jobs=jobs // len(wanted)) for test in wanted}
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
        console.show(f"\n{result.test.name} failed:\n{_excerpt(result.failed_run.output())}")
    console.show(f"    Log: {result.failed_run.log}")


def _excerpt(output: str) -> str:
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
        lines = [*heading, "...", *lines[-_LINES_SHOWN:]]
    return "\n".join(f"    {line[:300]}" for line in lines)
