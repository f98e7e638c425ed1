"""Decides whether a test file passed, failed, or lacks something that only a build makes."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.console import plural, short_list
from tfbackend.errors import closest_name
from tfbackend.products.testing.running import Outcome, Run
from tfbackend.products.testing.selection import TestFile
from tfbackend.tree.recipe import build_file
from tfbackend.tree.rules import package_of, rules_in

_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_MISSING_MEMBER = re.compile(r"^ImportError: cannot import name '(\w+)' from '([\w.]+)'", re.MULTILINE)
# Matching only from the start of a word keeps the search linear on a very long one.
_MISSING_LIBRARY = re.compile(r"(?<![\w.-])([\w.-]+\.so): cannot open shared object file")
_MISSING_FILE = re.compile(r"No such file or directory: '([^']+)'|(?<![^\s:'])([^\s:']+); No such file or directory")
_NAME_OF_A_BUILT_MODULE = re.compile(r"gen_(\w+)|(\w+)_pb2(?:_grpc)?|_?(pywrap_\w+)|(\w+?)(?:_py)?_generated")
_NO_TEST_RAN = 5
NO_CASE = "it has no case to run, or none that -k matches"
NO_REASON = "no reason is given"


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NEEDS_BUILD = "needs a build"
    LEFT_OUT = "left out"
    INTERRUPTED = "interrupted"


class Result(NamedTuple):
    test: TestFile
    verdict: Verdict
    detail: str
    failed_run: Run | None = None
    skipped: Mapping[str, list[str]] = {}  # In a file where others ran, the skipped cases by their reason.
    missing: str = ""  # What only a build makes.


def judge(test: TestFile, runs: Sequence[Run], root: Path) -> Result:
    """The result of a file, from the runs of all its shards."""
    outcomes = [outcome for run in runs for outcome in run.outcomes]
    for outcome in outcomes:
        if outcome.kind == "unknown":
            return Result(test, Verdict.FAILED, _unknown_case(outcome))
    failed = next(filter(_has_failed, runs), None)
    if failed is None:
        return _judge_success(test, outcomes, max(run.seconds for run in runs), root)
    known = f"; TensorFlow's own runs leave it out, as {test.exclusion_reason}" if test.exclusion_reason else ""
    if failed.code is None:
        return Result(test, Verdict.FAILED, f"stopped after {failed.seconds:.0f} s; see --timeout{known}", failed)
    output = failed.output()
    missing = [_missing_build_output(report, root) for report in failed_cases(output) or [output]]
    if all(missing):
        return Result(
            test, Verdict.NEEDS_BUILD, f"it uses {missing[0]}, which the wheel lacks", failed, missing=missing[0] or ""
        )
    failures = len({outcome.case for outcome in outcomes if outcome.kind == "failed"})
    return Result(test, Verdict.FAILED, _failure_detail(output, failures, failed.code) + known, failed)


def _has_failed(run: Run) -> bool:
    kinds = {outcome.kind for outcome in run.outcomes}
    if "failed" in kinds or ("began" in kinds and "ended" not in kinds):  # Whatever its exit status says.
        return True
    # unittest has an exit status of its own for a run in which nothing ran, as in a shard of skipped cases.
    return run.code != 0 and not (run.code == _NO_TEST_RAN and "ended" in kinds and "passed" not in kinds)


def _unknown_case(outcome: Outcome) -> str:
    parts = outcome.case.count(".") + 1
    names = {".".join(each.split(".")[-parts:]) for each in outcome.detail.split()}
    nearest = closest_name(outcome.case, names | {each.partition(".")[0] for each in outcome.detail.split()})
    return f"it has no case {outcome.case}" + (f"; the nearest is {nearest}" if nearest else "")


def _judge_success(test: TestFile, outcomes: Sequence[Outcome], seconds: float, root: Path) -> Result:
    duration = f"{seconds:.0f} s"
    passed = {outcome.case for outcome in outcomes if outcome.kind == "passed"}
    reasons = {each.case: each.detail for each in outcomes if each.kind == "skipped" and each.case not in passed}
    skipped: dict[str, list[str]] = {}
    for case, reason in reasons.items():
        skipped.setdefault(" ".join(reason.split()) or NO_REASON, []).append(case)
    if passed:
        others = f", {len(reasons):,} skipped" if reasons else ""
        return Result(test, Verdict.PASSED, f"{plural(len(passed), 'case')}{others}, {duration}", skipped=skipped)
    if skipped:
        return Result(test, Verdict.SKIPPED, f"{plural(len(reasons), 'case')}: {short_list(list(skipped))}")
    if outcomes:
        return Result(test, Verdict.SKIPPED, NO_CASE)
    source = (root / test.name).read_bytes()
    if not test.name.endswith("_test.py") and test.rule is None and b"__main__" not in source:
        return Result(test, Verdict.SKIPPED, "it is no test, and has no doctests that TensorFlow runs")
    if not test.cases and not re.search(rb"^[ \t]+def test", source, re.MULTILINE):
        return Result(test, Verdict.PASSED, duration)  # A plain script, whose exit status is its verdict.
    if test.rule is None and not test.was_named:
        return Result(test, Verdict.LEFT_OUT, "it runs no test, and no rule has it as one")
    return Result(test, Verdict.FAILED, "it ran none of its tests; does it end by calling test.main()?")


def failed_cases(output: str) -> list[str]:
    """The report that unittest printed for each failed case."""
    return re.findall(r"^={70}\n((?:ERROR|FAIL):.*?)(?=^={70}|^-{70}\nRan |\Z)", output, re.MULTILINE | re.DOTALL)


def _failure_detail(output: str, failures: int, code: int) -> str:
    packages = [name for name in _MISSING_MODULE.findall(output) if not name.startswith("tensorflow.")]
    if packages:
        return f"it imports {packages[-1]}, which is not installed"
    if failures:
        return f"{failures:,} of its cases failed"
    if code == 0:
        return "it exited before its last case had ended"
    return f"exit code {code}" if code > 0 else f"killed by signal {-code}"


def _missing_build_output(output: str, root: Path) -> str | None:
    """The module, library or file that the test missed, if it is one that Bazel makes."""
    modules = _MISSING_MODULE.findall(output) + [f"{module}.{name}" for name, module in _MISSING_MEMBER.findall(output)]
    for module in modules:
        path = root / module.replace(".", "/")
        is_built = _is_generated(root, path) or _is_made_by_a_rule(root, path)
        if module.startswith("tensorflow.") and is_built and not path.with_suffix(".py").is_file():
            return str(module)
    for library in _MISSING_LIBRARY.findall(output):
        if not library.startswith("lib"):  # Others are the system's, such as CUDA's, which TensorFlow only tries.
            return str(library)
    for name in ("".join(groups) for groups in _MISSING_FILE.findall(output)):
        _, inside, below = name.rpartition("/tensorflow/")
        if inside and _is_made_by_a_rule(root, root / "tensorflow" / below):
            return f"tensorflow/{below}"
    return None


def _is_generated(root: Path, path: Path) -> bool:
    """Whether a module is named as macros name theirs, after a source or a rule that exists. A typo is not."""
    named = _NAME_OF_A_BUILT_MODULE.fullmatch(path.name)
    if not named:
        return False
    stem = "".join(named.groups(""))
    folders = [folder for folder in path.parents if root in folder.parents]
    return path.with_name(f"{stem}.proto").is_file() or any(stem in build_file(folder) for folder in folders)


def _is_made_by_a_rule(root: Path, path: Path) -> bool:
    package = package_of(root, path)
    if package is None or path.exists():
        return False
    name = path.relative_to(package).as_posix()
    names = {name, f"{name}.py", f"{name}.so"}
    for rule in rules_in(root, package):
        is_only_python = "py" in rule.kind and "library" in rule.kind
        outputs = {*rule.texts("outs"), str(rule.attributes.get("out"))}
        if not names.isdisjoint(outputs) or (rule.attributes["name"] in names and not is_only_python):
            return True
    return False
