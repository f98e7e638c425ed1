"""Runs one test file in a process of its own, with the runfiles and variables that Bazel would give it."""

from __future__ import annotations

import json
import os
import shlex
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tfbackend import console, process
from tfbackend.files import PRIVATE_FILE, remove, write_if_changed
from tfbackend.products.editable.finder import QUIET, SHOWN_MODULES
from tfbackend.products.editable.overlay import SWITCH_MODULES
from tfbackend.products.testing import harness
from tfbackend.products.testing.selection import Narrowing, TestFile
from tfbackend.secrets import is_secret_variable
from tfbackend.tree.model import VENDORED_XLA
from tfbackend.tree.rules import Rule

_WORKSPACE = "org_tensorflow"
_OTHER_REPOSITORIES = {"local_xla": VENDORED_XLA, "xla": VENDORED_XLA, "local_tsl": f"{VENDORED_XLA}/third_party/tsl"}
_XLA_TYPES = (
    "DT_HALF,DT_FLOAT,DT_DOUBLE,DT_UINT8,DT_QUINT8,DT_INT8,DT_QINT8,DT_INT32,DT_QINT32,DT_INT64,DT_BOOL,"
    "DT_COMPLEX64,DT_COMPLEX128"
)


class Shard(NamedTuple):
    number: int  # From 0.
    total: int


class Outcome(NamedTuple):
    """A line of the harness's report."""

    kind: str  # passed, failed or skipped for a case, unknown for a name that none has, began or ended for the run.
    case: str
    detail: str


class Run(NamedTuple):
    code: int | None  # None if it timed out.
    log: Path
    outcomes: list[Outcome]
    seconds: float

    def output(self) -> str:
        return self.log.read_text("utf-8", "replace")


class TestRunner(NamedTuple):
    python: str
    root: Path
    logs: Path
    timeout: float
    narrowing: Narrowing
    python_with_protoc: Path | None  # None until it has been installed.
    cancelled: threading.Event

    def run(self, test: TestFile, shard: Shard) -> Run:
        suffix = f".{shard.number + 1}.log" if shard.total > 1 else ".log"
        log = self.logs / (test.name.removesuffix(".py") + suffix)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(PRIVATE_FILE)
        started = time.monotonic()
        scratch = Path(tempfile.mkdtemp(prefix="tfb-"))  # Short, since tests put sockets in it.
        report = scratch / "outcomes"
        try:
            code = process.logged(
                [*self._command(test, scratch), *_arguments(test), *self.narrowing.arguments],
                log,
                cwd=self._lay_out_runfiles(scratch / "runfiles"),
                env=_environment(test, shard, scratch) | self._for_harness(test, report),
                scratch=scratch,
                timeout=self.timeout,
                cancelled=self.cancelled,
            )
            lines = report.read_bytes().split(b"\n")[:-1] if report.is_file() else []  # A kill may cut the last.
            outcomes = [Outcome(*json.loads(line)) for line in lines]
            return Run(code=code, log=log, outcomes=outcomes, seconds=time.monotonic() - started)
        finally:
            try:
                remove(scratch)
            except OSError as error:
                console.warn(f"{test.name} left {scratch} behind ({error.strerror}). Delete it yourself.")

    def _command(self, test: TestFile, scratch: Path) -> list[str]:
        """The command for a test. Its sys.argv[0] is a script that starts it again, as multi-process tests need."""
        launcher = scratch / Path(test.name).stem
        command = [self.python, harness.__file__, str(self.root / test.program), str(launcher)]
        write_if_changed(launcher, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', mode=0o755)
        return command

    def _for_harness(self, test: TestFile, report: Path) -> dict[str, str]:
        request = {
            "report": str(report),
            "cases": test.cases,
            "patterns": self.narrowing.patterns,
            "doctests_of": test.doctests_of,
        }
        protos = [str(self.root), str(self.python_with_protoc or "")]
        return {harness.REQUEST: json.dumps(request), harness.PROTOS: json.dumps(protos), QUIET: "1"}

    def _lay_out_runfiles(self, runfiles: Path) -> Path:
        """Link the checkout in where tests look for their data, and return the folder that they run in."""
        workspace = runfiles / _WORKSPACE
        workspace.mkdir(parents=True)
        for entry in self.root.iterdir():
            if not entry.name.startswith((".", "bazel-")):
                (workspace / entry.name).symlink_to(entry, target_is_directory=entry.is_dir())
        for name, folder in _OTHER_REPOSITORIES.items():
            if (self.root / folder).is_dir():
                (runfiles / name).symlink_to(self.root / folder, target_is_directory=True)
        return workspace


def _arguments(test: TestFile) -> list[str]:
    if test.doctests_of:
        return [f"--module={test.doctests_of.partition('python.')[2]}"]
    if test.rule is None:
        return []
    literal = [argument for argument in test.rule.texts("args") if "$(" not in argument]
    if test.rule.kind.startswith("tf_xla_py"):  # As that macro runs it on the CPU.
        device = "CPU" if test.rule.attributes.get("use_xla_device") is False else "XLA_CPU"
        return [f"--test_device={device}", f"--types={_XLA_TYPES}", *literal]
    return literal


def _switch_modules(rule: Rule) -> list[str]:
    """The switch modules that Bazel would give a test. GPU macros add XLA's only to a second target."""
    names = {label.rpartition(":")[2] for label in rule.texts("deps")}
    if rule.kind.startswith("tf_py") and rule.attributes.get("xla_enable_strict_auto_jit") is True:
        names.add("is_xla_test_true")
    return [module for module in SWITCH_MODULES if module.rpartition(".")[2] in names]


def _environment(test: TestFile, shard: Shard, scratch: Path) -> dict[str, str]:
    for name in ("tmp", "outputs"):
        (scratch / name).mkdir()
    environment = {
        "TF2_BEHAVIOR": "1",
        "TEST_SRCDIR": str(scratch / "runfiles"),
        "TEST_WORKSPACE": _WORKSPACE,
        "TEST_TMPDIR": str(scratch / "tmp"),
        "TEST_UNDECLARED_OUTPUTS_DIR": str(scratch / "outputs"),
        "XML_OUTPUT_FILE": str(scratch / "report.xml"),
        "TMPDIR": str(scratch),
    }
    if test.rule:
        environment[SHOWN_MODULES] = " ".join(_switch_modules(test.rule))
    if shard.total > 1:
        environment |= {"TEST_TOTAL_SHARDS": str(shard.total), "TEST_SHARD_INDEX": str(shard.number)}
    if test.rule and isinstance(own := test.rule.attributes.get("env"), dict):
        environment |= {str(name): str(value) for name, value in own.items()}
    # Some tests print their whole environment into the log.
    return {name: value for name, value in os.environ.items() if not is_secret_variable(name, value)} | environment
