"""Decides whether a test file passed, failed, or lacks something that only a build makes."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.process import MAX_LOG_BYTES
from tfbackend.products.testing.running import Run
from tfbackend.products.testing.selection import TestFile
from tfbackend.tree.recipe import build_file
from tfbackend.tree.rules import package_of, rules_in

_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_MISSING_MEMBER = re.compile(r"^ImportError: cannot import name '(\w+)' from '([\w.]+)'", re.MULTILINE)
# Matching only from the start of a word keeps the search linear on a very long one.
_MISSING_LIBRARY = re.compile(r"(?<![\w.-])([\w.-]+\.so): cannot open shared object file")
_MISSING_FILE = re.compile(r"No such file or directory: '([^']+)'|(?<![^\s:'])([^\s:']+); No such file or directory")
_NAME_OF_A_BUILT_MODULE = re.compile(r"gen_(\w+)|(\w+)_pb2(?:_grpc)?|_?(pywrap_\w+)|(\w+?)(?:_py)?_generated")


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    NEEDS_BUILD = "needs a build"
    LEFT_OUT = "left out"
    INTERRUPTED = "interrupted"


class Result(NamedTuple):
    test: TestFile
    verdict: Verdict
    detail: str
    failed_run: Run | None = None


def judge(test: TestFile, runs: Sequence[Run], root: Path) -> Result:
    """The result of a file, from the runs of all its shards."""
    failed = next((run for run in runs if run.code != 0), None)
    if failed is None:
        return _judge_success(test, runs, root)
    known = f"; TensorFlow's own runs leave it out, as {test.exclusion_reason}" if test.exclusion_reason else ""
    if failed.code is None:
        return Result(test, Verdict.FAILED, f"stopped after {failed.seconds:.0f} s; see --timeout{known}", failed)
    output = failed.output()
    missing = [_missing_build_output(report, root) for report in failed_cases(output) or [output]]
    if all(missing):
        return Result(test, Verdict.NEEDS_BUILD, f"it uses {missing[0]}, which the wheel lacks", failed)
    failures = sum(len(re.findall("<(?:failure|error) ", run.report)) for run in runs)
    return Result(test, Verdict.FAILED, _failure_detail(output, failures, failed.code) + known, failed)


def _judge_success(test: TestFile, runs: Sequence[Run], root: Path) -> Result:
    cases = sum(run.report.count("<testcase ") for run in runs)
    skipped = sum(len(re.findall(r'<testcase [^>]*result="(?:suppressed|skipped)"', run.report)) for run in runs)
    duration = f"{max(run.seconds for run in runs):.0f} s"
    if skipped:
        return Result(test, Verdict.PASSED, f"{cases - skipped:,} of {cases:,} cases ran, {duration}")
    if cases:
        return Result(test, Verdict.PASSED, f"{cases:,} cases, {duration}")
    defines_cases = test.cases or re.search(rb"^[ \t]+def test", (root / test.name).read_bytes(), re.MULTILINE)
    if not defines_cases or any(map(_ran_unittest, runs)):
        return Result(test, Verdict.PASSED, duration)
    if test.rule is None and not test.was_named:
        return Result(test, Verdict.LEFT_OUT, "it runs no test, and no rule has it as one")
    return Result(test, Verdict.FAILED, "it ran none of its tests; does it end by calling test.main()?")


def failed_cases(output: str) -> list[str]:
    """The report that unittest printed for each failed case."""
    return re.findall(r"^={70}\n((?:ERROR|FAIL):.*?)(?=^={70}|^-{70}\nRan |\Z)", output, re.MULTILINE | re.DOTALL)


def _ran_unittest(run: Run) -> bool:
    """Whether the log has unittest's summary, or may have had it in the part that was left out."""
    return run.log.stat().st_size > MAX_LOG_BYTES or bool(re.search(r"^Ran \d+ test", run.output(), re.MULTILINE))


def _failure_detail(output: str, failures: int, code: int) -> str:
    packages = [name for name in _MISSING_MODULE.findall(output) if not name.startswith("tensorflow.")]
    if packages:
        return f"it imports {packages[-1]}, which is not installed"
    if failures:
        return f"{failures:,} of its cases failed"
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
