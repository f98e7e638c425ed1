"""Runs a test file as its main program, with some of its cases chosen, and reports how each case ended.

It is started as a script by the install's own Python, so it needs only the standard library:
`python harness.py FILE NAME_OF_PROGRAM ARGUMENT...`, with a request in JSON in a variable.
"""

from __future__ import annotations

import sys

if __name__ == "__main__":
    del sys.path[0]  # This file's folder. The test's is not added, as a `signal` there would hide Python's own.

import fnmatch
import importlib
import json
import os
import pkgutil
import re
import subprocess
import tempfile
import types
import unittest
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

REQUEST = "_TFBACKEND_TEST_REQUEST"
PROTOS = "_TFBACKEND_TEST_PROTOS"  # The checkout, and a Python with protoc, for the test's children too.
NOT_A_TEST = "test_session"  # A helper of TensorFlow's TestCase, which unittest takes for a case.
# For each package, the folder that its protos' paths start from, and the start of those paths.
_PROTO_ROOTS = {
    "tensorflow.compiler.xla.": ("third_party/xla", "xla/"),
    "tensorflow.tsl.": ("third_party/xla/third_party/tsl", "tsl/"),
    "tensorflow.": ("", "tensorflow/"),
}


def main() -> None:
    _, path, *sys.argv = sys.argv
    with open(path, "rb") as file:
        source = file.read()
    sys.meta_path.append(_ProtoImporter(*json.loads(os.environ[PROTOS])))
    # A test that starts itself again, as those of several processes do, makes no second report.
    if request := json.loads(os.environ.pop(REQUEST, "null")):
        report = _Report(request["report"])
        report.listen()
        _choose_cases(request["cases"], request["patterns"], request["doctests_of"], source, report)
        if request["doctests_of"]:
            importlib.import_module(request["doctests_of"])
            # Some trees would import every module, and so run the checkout's tests.
            pkgutil.walk_packages = lambda *_, **__: iter(())
    program = sys.modules["__main__"] = types.ModuleType("__main__")
    program.__file__ = path
    exec(compile(source, path, "exec", dont_inherit=True), vars(program))


class _Report:
    """Writes a line of JSON for each outcome as it comes, so that a crash loses none."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._process = os.getpid()
        self.has_begun = False
        self._running: list[unittest.TestResult] = []  # The result of each case that has begun, outermost first.

    def add(self, outcome: str, name: str, detail: str = "") -> None:
        if os.getpid() == self._process and not name.endswith(f".{NOT_A_TEST}"):
            with open(self._path, "a", encoding="utf-8") as report:
                print(json.dumps([outcome, name, detail]), file=report)

    def listen(self) -> None:
        """Hear of each outcome from the class that every runner's result extends."""
        start, stop = unittest.TestResult.startTest, unittest.TestResult.stopTest

        def start_test(result: unittest.TestResult, test: unittest.TestCase) -> None:
            self._running.append(result)
            start(result, test)

        def stop_test(result: unittest.TestResult, test: unittest.TestCase) -> None:
            stop(result, test)
            del self._running[-1:]

        for name, replacement in (("startTest", start_test), ("stopTest", stop_test)):
            setattr(unittest.TestResult, name, replacement)
        outcomes = dict.fromkeys(("addSuccess", "addExpectedFailure"), "passed")
        outcomes |= dict.fromkeys(("addFailure", "addError", "addUnexpectedSuccess"), "failed")
        for method, outcome in {**outcomes, "addSkip": "skipped", "addSubTest": ""}.items():
            setattr(unittest.TestResult, method, self._reporting(getattr(unittest.TestResult, method), outcome))

    def _reporting(self, method: Any, outcome: str) -> Any:
        def report_and_call(result: unittest.TestResult, test: Any, *details: Any) -> Any:
            if self._running and result is not self._running[0]:  # A case runs another, which may be meant to fail.
                return method(result, test, *details)
            if not self.has_begun and isinstance(test, unittest.FunctionTestCase):  # absl probes unittest at import.
                return method(result, test, *details)
            name = _name_of(getattr(test, "test_case", test))  # A subtest counts for its case.
            if outcome:
                self.add(outcome, name, str(details[0]) if outcome == "skipped" else "")
            else:
                self.add("passed" if details[1] is None else "failed", name)
            return method(result, test, *details)

        return report_and_call


def _name_of(case: Any) -> str:
    """`Class.test`, or for a doctest the whole name of what it documents."""
    return str(case.id()).partition(" ")[0].removeprefix("__main__.") if hasattr(case, "_testMethodName") else str(case)


def _choose_cases(names: list[str], patterns: list[str], module: str | None, source: bytes, report: _Report) -> None:
    """Have unittest run only the cases that are named, if any are, and that match a pattern, if there is one."""
    defined = {name.decode() for name in re.findall(rb"def (test\w*)", source)}
    run_tests = unittest.TestProgram.runTests

    def is_named(case: str, name: str) -> bool:
        # A parameterised case adds to the name of its function.
        owner, _, method = case.rpartition(".")
        function = max(
            (each for each in defined if method.startswith(each)), key=len, default=method.rstrip("0123456789")
        )
        return any(f".{each}".endswith(f".{name}") for each in (case, owner, f"{owner}.{function}"))

    def is_chosen(case: str) -> bool:
        named = not names or any(is_named(case, name) for name in names)
        matching = not patterns or any(
            fnmatch.fnmatchcase(case, each if "*" in each else f"*{each}*") for each in patterns
        )
        return named and matching and (not module or f"{case}.".startswith(f"{module}."))

    def run_chosen(program: Any) -> None:
        if names or patterns or module:
            cases = list(_cases_in(program.test))
            all_names = [_name_of(case) for case in cases]
            for name in names:
                if not any(is_named(each, name) for each in all_names):
                    report.add("unknown", name, " ".join(each for each in all_names if not each.endswith(NOT_A_TEST)))
            program.test = unittest.TestSuite(case for case, name in zip(cases, all_names) if is_chosen(name))
        report.has_begun = True
        report.add("began", "")
        try:
            run_tests(program)
        finally:
            report.add("ended", "")

    unittest.TestProgram.runTests = run_chosen  # type: ignore[method-assign,assignment]


def _cases_in(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestSuite):
        for member in suite:
            yield from _cases_in(member)
    else:
        yield suite


class _ProtoImporter:
    """Makes a `_pb2` module that the wheel lacks from the checkout's .proto file, each time that it is imported.

    protoc only parses it. Its own Python output would need a protobuf library as new as itself.
    """

    def __init__(self, checkout: str, python_with_protoc: str) -> None:
        self._checkout = checkout
        self._python = python_with_protoc

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.endswith("_pb2") or not self._python:
            return None
        for package, (folder, start) in _PROTO_ROOTS.items():
            proto = start + name.removeprefix(package).removesuffix("_pb2").replace(".", "/") + ".proto"
            if name.startswith(package) and os.path.isfile(os.path.join(self._checkout, folder, proto)):
                return ModuleSpec(name, self, loader_state=proto)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        descriptor_pb2, descriptor_pool, builder = (
            importlib.import_module(f"google.protobuf.{name}")
            for name in ("descriptor_pb2", "descriptor_pool", "internal.builder")
        )
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(self._parsed(module.__spec__.loader_state)).file
        for imported in file.dependency:
            importlib.import_module(imported.removesuffix(".proto").replace("/", ".") + "_pb2")
        module.DESCRIPTOR = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
        builder.BuildMessageAndEnumDescriptors(module.DESCRIPTOR, vars(module))
        builder.BuildTopDescriptorsAndMessages(module.DESCRIPTOR, module.__name__, vars(module))

    def _parsed(self, proto: str) -> bytes:
        folders = [os.path.join(self._checkout, folder) for folder, _ in _PROTO_ROOTS.values()]
        with tempfile.TemporaryDirectory() as scratch:
            output = os.path.join(scratch, "descriptors")
            paths = [f"--proto_path={folder}" for folder in folders if os.path.isdir(folder)]
            command = [self._python, "-I", "-m", "grpc_tools.protoc", *paths, f"--descriptor_set_out={output}", proto]
            if subprocess.call(command, cwd=scratch):
                raise SyntaxError(f"protoc cannot read {proto}, as it says above.")
            with open(output, "rb") as descriptors:
                return descriptors.read()


if __name__ == "__main__":
    harness = sys.modules["__main__"]  # Keeps this module alive once the test has taken its name.
    main()
