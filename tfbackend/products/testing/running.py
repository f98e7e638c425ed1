"""Runs one test file in a process of its own, in the surroundings that Bazel would give it."""

from __future__ import annotations

import os
import shlex
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.files import PRIVATE_FILE, write_if_changed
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
    place: int
    total: int


class Run(NamedTuple):
    code: int | None  # None if it ran out of time.
    log: Path
    report: str  # JUnit XML, if it wrote any.
    seconds: float


class TestRunner(NamedTuple):
    python: str
    root: Path
    logs: Path
    timeout: float
    stopping: threading.Event

    def run(self, test: TestFile, shard: Shard) -> Run:
        log = self.logs / f"{test.name.removesuffix('.py')}{f'.{shard.place + 1}' if shard.total > 1 else ''}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(PRIVATE_FILE)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="tfb-") as name:  # Short, since tests put sockets in it.
            scratch = Path(name)
            command = [*self._start(test, scratch), *_arguments(test), *test.cases]
            code = process.logged(
                command,
                log,
                cwd=self._lay_out_runfiles(scratch / "runfiles"),
                env=_environment(test, shard, scratch),
                timeout=self.timeout,
                stopping=self.stopping,
            )
            report = scratch / "report.xml"
            text = report.read_text("utf-8", "replace") if report.is_file() else ""
        return Run(code, log, text, time.monotonic() - started)

    def _start(self, test: TestFile, scratch: Path) -> list[str]:
        """The command for a test. Its own name for itself is a script that repeats it, as multi-process tests need."""
        itself = scratch / Path(test.name).stem
        command = [self.python, "-c", _START, str(self.root / test.name), str(itself)]
        write_if_changed(itself, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', mode=0o755)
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
    """Those that Bazel would give this test. Macros for GPUs add the one for XLA only to a second target."""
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
        environment |= {"TEST_TOTAL_SHARDS": str(shard.total), "TEST_SHARD_INDEX": str(shard.place)}
    if test.rule and isinstance(own := test.rule.attributes.get("env"), dict):
        environment |= {str(name): str(value) for name, value in own.items()}
    # Some tests print their whole environment into the log.
    return {name: value for name, value in os.environ.items() if not is_secret_variable(name, value)} | environment
