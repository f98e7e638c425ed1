"""Runs one test file in a process of its own, with the runfiles and variables that Bazel would give it."""

from __future__ import annotations

import os
import shlex
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tfbackend import console, process
from tfbackend.files import PRIVATE_FILE, remove, write_if_changed
from tfbackend.products.editable.finder import SHOWN_MODULES
from tfbackend.products.editable.overlay import SWITCH_MODULES
from tfbackend.products.testing.selection import TestFile
from tfbackend.secrets import is_secret_variable
from tfbackend.tree.model import VENDORED_XLA
from tfbackend.tree.rules import Rule

_WORKSPACE = "org_tensorflow"
_OTHER_REPOSITORIES = {"local_xla": VENDORED_XLA, "xla": VENDORED_XLA, "local_tsl": f"{VENDORED_XLA}/third_party/tsl"}
_XLA_TYPES = (
    "DT_HALF,DT_FLOAT,DT_DOUBLE,DT_UINT8,DT_QUINT8,DT_INT8,DT_QINT8,DT_INT32,DT_QINT32,DT_INT64,DT_BOOL,"
    "DT_COMPLEX64,DT_COMPLEX128"
)
# Unlike `python FILE`, it keeps the file's folder off sys.path, where a `signal` or `types` would hide Python's own.
_START = """\
import sys
del sys.path[0]
_, __file__, *sys.argv = sys.argv
exec(compile(open(__file__, "rb").read(), __file__, "exec"))
"""


class Shard(NamedTuple):
    number: int  # From 0.
    total: int


class Run(NamedTuple):
    code: int | None  # None if it timed out.
    log: Path
    report: str  # JUnit XML, if it wrote any.
    seconds: float

    def output(self) -> str:
        return self.log.read_text("utf-8", "replace")


class TestRunner(NamedTuple):
    python: str
    root: Path
    logs: Path
    timeout: float
    cancelled: threading.Event

    def run(self, test: TestFile, shard: Shard) -> Run:
        suffix = f".{shard.number + 1}.log" if shard.total > 1 else ".log"
        log = self.logs / (test.name.removesuffix(".py") + suffix)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(PRIVATE_FILE)
        started = time.monotonic()
        scratch = Path(tempfile.mkdtemp(prefix="tfb-"))  # Short, since tests put sockets in it.
        try:
            code = process.logged(
                [*self._command(test, scratch), *_arguments(test), *test.cases],
                log,
                cwd=self._lay_out_runfiles(scratch / "runfiles"),
                env=_environment(test, shard, scratch),
                scratch=scratch,
                timeout=self.timeout,
                cancelled=self.cancelled,
            )
            report = scratch / "report.xml"
            xml = report.read_text("utf-8", "replace") if report.is_file() else ""
            return Run(code=code, log=log, report=xml, seconds=time.monotonic() - started)
        finally:
            try:
                remove(scratch)
            except OSError as error:
                console.warn(f"{test.name} left {scratch} behind ({error.strerror}). Delete it yourself.")

    def _command(self, test: TestFile, scratch: Path) -> list[str]:
        """The command for a test. Its sys.argv[0] is a script that starts it again, as multi-process tests need."""
        launcher = scratch / Path(test.name).stem
        command = [self.python, "-c", _START, str(self.root / test.name), str(launcher)]
        write_if_changed(launcher, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', mode=0o755)
        return command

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
