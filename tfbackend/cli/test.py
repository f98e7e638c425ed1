"""The `tfbackend test` command."""

from __future__ import annotations

import contextlib
import functools
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.bazel.events import events_file, flags_to_write, read_test_reports
from tfbackend.building.job import Job
from tfbackend.cli.bazel import run_bazel_for
from tfbackend.errors import BackendError
from tfbackend.products.cpp.labels import labels_that_test
from tfbackend.products.editable.installed import Install, find_install
from tfbackend.products.testing.case_reports import why_nothing_ran
from tfbackend.products.testing.changed import tests_for_branch
from tfbackend.products.testing.selection import Narrowing, bazel_arguments, cpp_arguments, select
from tfbackend.products.testing.session import heading, run_tests
from tfbackend.products.testing.verdicts import Verdict
from tfbackend.tree.git import changed_modules
from tfbackend.tree.model import workspace_file_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [PATH ...] [-k PATTERN] [--timeout SECONDS] [-C KEY=VALUE] [-- ARG ...]"
    meaning = "a file, a folder, FILE::Class::test or a label (by default, the tests of this branch's changes)"
    parser.add_argument("paths", nargs="*", metavar="PATH", help=meaning)
    parser.add_argument(
        "-k", dest="patterns", action="append", default=[], metavar="PATTERN", help="only cases whose name has this"
    )
    parser.add_argument("--timeout", type=_seconds, default=3600, metavar="SECONDS", help="for each Python file (3600)")


def run(arguments: Namespace) -> int:
    """Run Python tests and doctests against the editable install, with no compile.

    C++ files, labels, and all tests where there is no editable install, go to `bazel test` with the build's own
    options. What follows `--` is given to each test.
    """
    verdicts: set[Verdict] = set()
    narrowing = Narrowing(arguments.patterns, arguments.passed_on)
    try:
        job = Job(_checkout(arguments.paths), arguments.config)
        root = job.tree.root
        look_for_install = functools.cache(lambda: find_install(root, job.settings, changed_modules(job.tree)))
        paths = arguments.paths or _tests_of_branch(job, look_for_install())
        selection = select(paths, root)
        if selection.files and (install := look_for_install()):
            verdicts = run_tests(job, install, selection.files, narrowing, arguments.timeout)
            selection = selection._replace(files=[], folders=[])
    except KeyboardInterrupt:  # The usual message is about resuming a build.
        raise BackendError("Interrupted.") from None
    runs = bazel_arguments(selection, narrowing)
    runs += [
        cpp_arguments(labels_that_test(job, path), cases, narrowing) for path, cases in selection.cpp_files.items()
    ]
    if selection.files:
        console.say("This checkout has no editable install here, so Bazel builds and runs the tests.")
    codes = []
    for words in runs:
        code, verdict = _test_with_bazel(job, words)
        codes.append(code)
        verdicts.add(verdict)
    has_passed = Verdict.PASSED in verdicts and verdicts.isdisjoint({Verdict.FAILED, Verdict.NEEDS_BUILD})
    return next(filter(None, codes), 0 if has_passed else 1)


def _test_with_bazel(job: Job, words: list[str]) -> tuple[int, Verdict]:
    """Run one `bazel test`, and name the tests in which no case ran. Return its exit status and its verdict."""
    command, *rest = words
    with events_file() as events:
        ours = [*_sharing_flags(job), *flags_to_write(events)]
        code = run_bazel_for(job, [command, *ours, *rest], writes_to=[events.parent])
        reasons = {label: why_nothing_ran(reports) for label, reports in read_test_reports(events).items()}
    for label, reason in reasons.items():
        if reason:
            console.show(f"{heading(Verdict.SKIPPED)}{label}  ({reason})")
    if code:
        return code, Verdict.FAILED
    return code, Verdict.SKIPPED if reasons and all(reasons.values()) else Verdict.PASSED


def _sharing_flags(job: Job) -> list[str]:
    """The wheel's objects are position-independent. An optimised test would compile its own that are not."""
    if job.settings.container or job.plan.facts.host.system != "linux" or job.plan.toolchain.crosstool:
        return []
    return ["--force_pic"]


def _tests_of_branch(job: Job, install: Install | None) -> list[str]:
    """The tests that belong to the branch's changes, each announced with its reason."""
    reasons, untested = tests_for_branch(job.tree)
    chosen = []
    for name, why in reasons.items():
        if name.endswith(".cc") and install and install.is_prebuilt is not False:  # That would compile for hours.
            console.show(f"Not run, as it needs a build: {name}\n    {why}; name it to run it")
        elif install or name.endswith(("_test.py", ".cc")):  # Doctests need an install.
            console.show(f"Chose {name}\n    {why}")
            chosen.append(str(job.tree.root / name))
    if untested:
        console.show(f"No test was found for {console.short_list(untested)}.")
    if not chosen:
        raise BackendError("This branch has changed nothing that has a test to run here.", "Name a file or a folder.")
    console.show("")
    return chosen


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ArgumentTypeError(f"should be a number of seconds above 0, such as 600, and not {text!r}")


def _checkout(paths: list[str]) -> Path:
    """The workspace that we are in or, from a project that only uses the checkout, the one that the test is in."""
    here, test = Path.cwd(), Path("".join(paths[:1]).partition("::")[0]).resolve()
    return next((folder for folder in (here, *here.parents, test, *test.parents) if workspace_file_in(folder)), here)
