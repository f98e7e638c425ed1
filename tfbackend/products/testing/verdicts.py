"""What a test file's runs amount to, and whether a failure is only for want of something compiled."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text
from tfbackend.products.testing.running import Run
from tfbackend.products.testing.selection import TestFile
from tfbackend.tree.recipe import build_file
from tfbackend.tree.rules import package_of, rules_in

_READ_BYTES = 1 << 20
_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_MISSING_MEMBER = re.compile(r"^ImportError: cannot import name '(\w+)' from '([\w.]+)'", re.MULTILINE)
_MISSING_LIBRARY = re.compile(r"([\w.-]+\.so): cannot open shared object file")
_MISSING_FILE = re.compile(r"No such file or directory: '([^']+)'|([^\s:']+); No such file or directory")
_NAME_OF_A_BUILT_MODULE = re.compile(r"gen_(\w+)|(\w+)_pb2(?:_grpc)?|_?(pywrap_\w+)|(\w+?)(?:_py)?_generated")


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    NEEDS_BUILD = "needs a build"
    LEFT_OUT = "left out"


class Result(NamedTuple):
    test: TestFile
    verdict: Verdict
    detail: str
    log: Path | None = None  # Of the run that went wrong.


def judge(test: TestFile, runs: Sequence[Run], root: Path) -> Result:
    cases = sum(run.report.count("<testcase ") for run in runs)
    bad = next((run for run in runs if run.code != 0), None)
    if bad is None and not cases and _forgot_to_run(test, runs, root):
        if test.rule is None and not test.was_named:
            return Result(test, Verdict.LEFT_OUT, "it runs no test, and no rule has it as one")
        return Result(test, Verdict.FAILED, "it ran none of its tests; does it end by calling test.main()?")
    if bad is None:
        skipped = sum(len(re.findall(r'<testcase [^>]*result="(?:suppressed|skipped)"', run.report)) for run in runs)
        counts = f"{cases - skipped:,} of {cases:,} cases ran, " if skipped else f"{cases:,} cases, " if cases else ""
        return Result(test, Verdict.PASSED, f"{counts}{max(run.seconds for run in runs):.0f} s")
    known = f"; TensorFlow's own runs leave it out, as {test.exclusion_reason}" if test.exclusion_reason else ""
    if bad.code is None:
        return Result(test, Verdict.FAILED, f"stopped after {bad.seconds:.0f} s; see --timeout{known}", bad.log)
    output = end_of(bad.log)
    missed = [_missing_product(report, root) for report in failed_cases(output) or [output]]
    if all(missed):
        return Result(test, Verdict.NEEDS_BUILD, f"it uses {missed[0]}, which the wheel lacks", bad.log)
    detail = _failure(output, sum(len(re.findall("<(?:failure|error) ", run.report)) for run in runs), bad.code)
    return Result(test, Verdict.FAILED, detail + known, bad.log)


def failed_cases(output: str) -> list[str]:
    """What unittest reports of each case that failed."""
    return re.findall(r"^={70}\n((?:ERROR|FAIL):.*?)(?=^={70}|^-{70}\nRan |\Z)", output, re.MULTILINE | re.DOTALL)


def _forgot_to_run(test: TestFile, runs: Sequence[Run], root: Path) -> bool:
    """Whether a file that has cases ended without unittest's summary. A plain script needs none."""
    has_cases = test.cases or re.search(r"^\s+def test", read_text(root / test.name), re.MULTILINE)
    return bool(has_cases) and not any(re.search(r"^Ran \d+ test", end_of(run.log), re.MULTILINE) for run in runs)


def end_of(log: Path) -> str:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _READ_BYTES))
        return stream.read().decode("utf-8", "replace")


def _failure(output: str, failures: int, code: int) -> str:
    packages = [name for name in _MISSING_MODULE.findall(output) if not name.startswith("tensorflow.")]
    if packages:
        return f"it imports {packages[-1]}, which is not installed"
    if failures:
        return f"{failures:,} of its cases failed"
    return f"exit code {code}" if code > 0 else f"killed by signal {-code}"


def _missing_product(output: str, root: Path) -> str | None:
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
    """Whether a module is named as macros name theirs, after a source or a rule that exists. A typing slip is not."""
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
