import contextlib
import os
import signal
import subprocess
import sys
import zipfile

import psutil
import pytest

from rig import PROJECT, append, tools, write
from rig.checkout import wait_until
from rig.editable import commit, committed_checkout, install, prebuilt_wheel
from tfbackend.products.editable.installed import Install
from tfbackend.products.editable.overlay import uncommitted_digests
from tfbackend.tree.git import head_commit
from tfbackend.tree.model import read_tree

pytestmark = pytest.mark.venv

OPS = "tensorflow/python/ops"
PASSING = """import os, subprocess, sys, unittest
from tensorflow.python.ops import math_ops, only_for_tests

class Sums(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(math_ops.reduce_sum([1, 2]), 3)

    def test_data(self):
        self.assertTrue(os.path.isfile(os.environ["TEST_SRCDIR"] + "/org_tensorflow/tensorflow/core/op.h"))
        self.assertNotIn("API_TOKEN", os.environ)

    def test_starts_itself(self):
        subprocess.run([sys.argv[0], "Sums.test_sum"], check=True)

class Others(unittest.TestCase):
    def test_wrong(self):
        self.assertEqual("FAIL_HERE" in os.environ, False)

unittest.main()
"""
CASES = "import unittest\nclass Cases(unittest.TestCase):\n    def test_wrong(self): self.fail()\n"
NOISY_EXIT = "import atexit\natexit.register(print, 'x' * {})\nunittest.main()"
# It starts a child in a session of its own, which fills TEST_TMPDIR. Neither heeds Ctrl-C.
WITH_A_DAEMON = """import os, signal, subprocess, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
fill = 'while :; do n=$((n + 1)); true > "$TEST_TMPDIR/$((n % 500))"; done'
daemon = subprocess.Popen(["sh", "-c", fill], start_new_session=True)
with open(os.environ["NOTES"], "w") as notes:
    print(os.getpid(), daemon.pid, os.environ["TMPDIR"], file=notes)
"""
RULES = """
tf_py_test(name = "sum_test", srcs = ["sum_test.py"], deps = [":a"] + other())
tf_py_test(name = "renamed", srcs = ["built_test.py"])
tf_py_test(name = "inside_test", srcs = ["inside_test.py"], tags = ["no_oss"])
tf_python_pybind_extension(name = "helper", srcs = ["helper.cc"])
tf_gen_op_wrapper_private_py(name = "spare_ops_gen")
tf_py_test(name = "bridge_test", srcs = ["bridge_test.py"], deps = ["//tensorflow/python/framework:is_xla_test_true"])
tf_xla_py_test(name = "device_test", srcs = ["device_test.py"], use_xla_device = False)
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = committed_checkout(tmp_path / "checkout")
    files = {"sum_test.py": PASSING, "only_for_tests.py": "", "BUILD": RULES, "inside_test.py": "raise SystemExit(1)"}
    files["subprocess.py"] = "raise SystemExit('It hides the standard library.')"
    write(root / OPS, files | {"only_test.proto": "", "../framework/is_xla_test_true.py": ""})
    monkeypatch.chdir(root)
    monkeypatch.setenv("TFBUILD_PYTHON", str(install(tmp_path, prebuilt=str(prebuilt_wheel(tmp_path)))))
    monkeypatch.setenv("API_TOKEN", "marker-123")
    return root


def test_files_folders_and_cases(root, cli, monkeypatch):
    said = cli("test", OPS)
    assert f"LEFT OUT      {OPS}/inside_test.py  (it is tagged no_oss)" in said
    assert "Test files: 1 passed, 1 left out, in" in said
    monkeypatch.setenv("FAIL_HERE", "1")
    said = cli("test", "ops/sum_test.py", code=1)
    assert "FAIL: test_wrong" in said
    assert "Test files: 1 failed" in said
    monkeypatch.chdir(root / OPS)
    cli("test", "sum_test.py::Sums::test_sum", "sum_test.py::Sums")
    cli("test", "sum_test.py::Sums::test_absent", code=1)
    assert "leave it out, as it is tagged no_oss" in cli("test", "inside_test.py", code=1)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from tensorflow.python.ops import helper", f"tfbackend bazel test //{OPS}:renamed"),
        ("from tensorflow.python.ops import gen_spare_ops", "1 needs a build"),
        ("from tensorflow.python.ops import gen_spar_ops", "1 failed"),
        (CASES + "    def test_built(self): from tensorflow.python.ops import helper\nunittest.main()", "1 failed"),
        (CASES, "does it end by calling test.main()?"),
        ("from tensorflow.python.ops import only_test_pb2_grpc", "1 needs a build"),
        ("raise OSError('/x/_test_op.so: cannot open shared object file')", "it uses _test_op.so"),
        ("from tensorflow.python.ops import mistyped", "1 failed"),
        ("print('F op.cc] Why\\nFatal Python error: Aborted' + '\\n\\tframe' * 99); exit(6)", "F op.cc] Why"),
        (CASES + "unittest.main(exit=False)", "1 of its cases failed"),
        (CASES.replace("self.fail()", "__import__('os')._exit(0)") + "unittest.main()", "exited before its last case"),
        ("import portpicker", "it imports portpicker, which is not installed"),
        ("import time; time.sleep(600)", "stopped after"),
        pytest.param(CASES + NOISY_EXIT.format(1_500_000), "FAIL: test_wrong", id="noisy exit"),
        ("import os; os.remove(__file__)", "No such file"),
    ],
)
def test_the_cause_of_a_failure_is_named(root, cli, source, expected):
    write(root, {f"{OPS}/built_test.py": source})
    limit = "1" if "sleep" in source else "60"
    assert expected in cli("test", "--timeout", limit, f"{OPS}/built_test.py", code=1)


def test_a_test_gets_the_switches_and_the_device_of_its_rule_alone(root, cli):
    switch = "import tensorflow.python.framework.is_xla_test_true"
    device = "import sys; assert '--test_device=CPU' in sys.argv"
    write(root / OPS, {"bridge_test.py": switch, "built_test.py": switch, "device_test.py": device})
    assert "2 passed" in cli("test", f"{OPS}/bridge_test.py", f"{OPS}/device_test.py")
    assert "No module named" in cli("test", f"{OPS}/built_test.py", code=1)


def test_from_a_project_beside_the_checkout(root, cli, monkeypatch):
    monkeypatch.chdir(root.parent)
    assert "1 passed" in cli("test", f"{root.name}/{OPS}/sum_test.py::Sums")


def test_files_run_side_by_side(root, cli, tmp_path):
    waits = "import os, time\nopen('{0}/{1}', 'w')\nwhile not os.path.exists('{0}/{2}'): time.sleep(0.01)"
    write(
        root, {"both/a_test.py": waits.format(tmp_path, "a", "b"), "both/b_test.py": waits.format(tmp_path, "b", "a")}
    )
    assert "2 passed" in cli("test", "both", "-Cjobs=2", "--timeout=60")


MIXED = """import unittest
class Mixed(unittest.TestCase):
    def test_session(self): self.skipTest("Not a test.")
    def testShapes(self): pass
    testShapes0 = testShapes_named = testShapes
    del testShapes
    def testShapesOfAnother(self): self.fail()
    def testRunsAnother(self): unittest.TextTestRunner().run(Mixed("testShapesOfAnother"))
    def testOnGpu(self): self.skipTest("Needs a GPU")
    def testInBothModes(self):
        for mode in ("graph", "eager"):
            with self.subTest(mode): pass
    def testInNeitherMode(self):
        for mode in ("graph", "eager"):
            with self.subTest(mode): self.skipTest("Not in any mode")
unittest.main()
"""


@pytest.mark.parametrize(
    ("words", "code", "expected"),
    [
        (["::testOnGpu"], 1, f"SKIPPED       {OPS}/mixed_test.py  (1 case: Needs a GPU)"),
        (["::Mixed::testInNeitherMode"], 1, "(1 case: Not in any mode)"),
        (["::Mixed::testInBothModes"], 0, "(1 case, "),
        (["::Mixed::testShapes"], 0, "(2 cases, "),
        (["::testRunsAnother"], 0, "(1 case, "),
        (["::testShapes0"], 0, "(1 case, "),
        (["::testShape"], 1, "it has no case testShape; the nearest is testShapes0"),
        (["", "-k", "InBoth", "-k", "*Gpu", "-k", "session"], 0, "(1 case, 1 skipped, "),
        (["", "-k", "Mode"], 0, "  SKIPPED     Mixed.testInNeitherMode: Not in any mode"),
        (["", "-k", "absent"], 1, "Test files: 1 skipped"),
        (["", "--", "Mixed.testShapes0"], 0, "(1 case, "),
    ],
)
def test_cases_are_chosen_and_counted_and_skips_are_told(root, cli, words, code, expected):
    write(root / OPS, {"mixed_test.py": MIXED})
    assert expected in cli("test", f"{OPS}/mixed_test.py{words[0]}", *words[1:], code=code)


def test_a_cut_traceback_keeps_the_tests_own_line(root, cli):
    deep = "".join(f"def f{number}(): f{number + 1}()\n" for number in range(40)) + "def f40(): raise KeyError"
    case = CASES.replace("self.fail()", "only_for_tests.f0()  # Its own line.")
    write(root / OPS, {"only_for_tests.py": deep})
    write(root / OPS, {"deep_test.py": f"from tensorflow.python.ops import only_for_tests\n{case}unittest.main()"})
    said = cli("test", f"{OPS}/deep_test.py", code=1)
    assert "# Its own line." in said
    assert "f3()" not in said


DOCTEST_RUNNER = """import doctest, sys, unittest
def load_tests(loader, tests, pattern):
    for name in [name for name in sys.modules if name.startswith("tensorflow.python." + wanted)]:
        tests.addTests(doctest.DocTestSuite(sys.modules[name]))
    return tests
wanted = sys.argv.pop().removeprefix("--module=")
unittest.main()
"""


def test_with_no_path_the_branchs_own_tests_run_and_say_why(root, cli):
    golden = "tensorflow/tools/api/tests/api_compatibility_test.py"
    write(root, {"tensorflow/tools/docs/tf_doctest.py": DOCTEST_RUNNER, golden: "", "tensorflow/core/op_test.cc": ""})
    importing = "from tensorflow.python.ops import math_ops"
    write(
        root, {"tensorflow/python/kernel_tests/math_ops_test.py": importing, "tensorflow/lite/math_ops_test.py": "1/0"}
    )
    commit(root, "2025-03-11")
    assert "has changed nothing that has a test" in cli("test", code=1)

    tools.run("git", "switch", "--create", "mine")
    append(
        root / OPS / "math_ops.py", 'def one():\n    """tf_export()\n\n    >>> one()\n    1\n    """\n    return 1\n'
    )
    commit(root, "2025-03-12")
    append(root / OPS / "only_for_tests.py", "# Edited.\n")
    append(root / "tensorflow/core/op.h", "// Edited.\n")
    append(root / "tensorflow/python/framework/ops.py", "# Edited.\n")
    write(root, {"env/pyvenv.cfg": "", "env/lib/other_test.py": "1/0"})
    said = cli("test")
    assert f"Chose tensorflow/python/kernel_tests/math_ops_test.py\n    it is named after {OPS}/math_ops.py" in said
    assert f"PASSED        doctests of {OPS}/math_ops.py  (1 case" in said
    assert f"Chose {golden}\n    {OPS}/math_ops.py is part of the public API" in said
    assert "Not run, as it needs a build: tensorflow/core/op_test.cc" in said
    assert "No test was found for tensorflow/python/framework/ops.py." in said
    assert f"Chose {OPS}/sum_test.py\n    it imports {OPS}/only_for_tests.py" in said
    assert "Test files: 4 passed" in said


def test_a_proto_that_the_wheel_lacks_is_made_from_the_checkout(root, cli):
    tools.run(sys.executable, "-m", "uv", "pip", "install", "--python", os.environ["TFBUILD_PYTHON"], "protobuf")
    outer = f'syntax = "proto3"; import "{OPS}/inner.proto"; message Outer {{ Inner inner = 1; }}'
    use = "from tensorflow.python.ops import only_test_pb2\nassert only_test_pb2.Outer().inner.number == 0"
    inner = 'syntax = "proto3"; message Inner { int32 number = 1; }'
    write(root / OPS, {"only_test.proto": outer, "inner.proto": inner, "proto_test.py": use})
    assert "Installing protoc" in cli("test", f"{OPS}/proto_test.py")
    write(root / OPS, {"inner.proto": inner.replace("number", "renamed")})
    assert "AttributeError" in cli("test", f"{OPS}/proto_test.py", code=1)


def test_mistakes(root, cli):
    assert "The nearest is sum_test.py" in cli("test", f"{OPS}/sum_tset.py", code=1)
    assert "it is no test, and has no doctests" in cli("test", f"{OPS}/math_ops.py", code=1)
    assert "outside the checkout" in cli("test", sys.executable, code=1)
    assert "has no file named *_test.py" in cli("test", "tensorflow/core", code=1)
    for seconds in ("0", "-1", "nan", "soon"):
        assert "a number of seconds above 0" in cli("test", f"--timeout={seconds}", OPS, code=2)


def test_a_file_in_latin_1_gets_a_verdict(root, cli):
    source = "# coding: latin-1\n# \xe9\n" + CASES.replace("self.fail()", "pass") + "unittest.main()"
    (root / OPS / "latin_test.py").write_bytes(source.encode("latin-1"))
    assert "2 passed" in cli("test", OPS)


@pytest.mark.parametrize("size", [1_500_000, 40_000_000])
def test_a_log_is_bounded_and_noise_fails_nothing(root, cli, tmp_path, size):
    source = f"print('first', 'x' * {size}, flush=True)\n" + CASES.replace("self.fail()", "pass")
    write(root, {f"{OPS}/noisy_test.py": source + NOISY_EXIT.format(f"{size} + 'last'")})
    assert "1 passed" in cli("test", f"{OPS}/noisy_test.py")
    (log,) = (path.read_bytes() for path in tmp_path.glob("state/**/noisy_test.log"))
    assert (log[:5], log[-5:]) == (b"first", b"last\n")
    assert len(log) < 11 << 20
    assert (b"[tfbackend left out" in log) == (size > 5 << 20)


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """The file in which WITH_A_DAEMON names its processes and its folder."""
    path = write(tmp_path, {"notes": ""}) / "notes"
    monkeypatch.setenv("NOTES", str(path))
    yield path
    for each in survivors(path):
        each.kill()


def survivors(notes):
    found = []
    for pid in notes.read_text().split()[:2]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if (each := psutil.Process(int(pid))).status() != psutil.STATUS_ZOMBIE:
                found.append(each)
    return found


def is_cleaned_up(notes):
    return not survivors(notes) and not os.path.exists(notes.read_text().split()[2])


def test_a_child_in_its_own_session_ends_with_its_test(root, cli, notes):
    write(root, {f"{OPS}/daemon_test.py": WITH_A_DAEMON})
    assert "1 passed" in cli("test", f"{OPS}/daemon_test.py")
    assert is_cleaned_up(notes)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_stopped_run_leaves_nothing_behind(root, notes, stop):
    write(root / "all", {"a_test.py": "exit('Why')", "b_test.py": WITH_A_DAEMON + "time.sleep(600)", "c_test.py": ""})
    command = [sys.executable, "-m", "tfbackend", "test", "all", "//not:reached", "-Cjobs=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        assert "FAILED        all/a_test.py" in run.stdout.readline()
        wait_until(notes.read_text)
        run.send_signal(stop)
        said = run.stdout.read()
    assert wait_until(lambda: is_cleaned_up(notes), 30)
    if stop == signal.SIGINT:
        assert "all/a_test.py failed:\n    Why" in said
        assert "Test files: 1 failed, 2 interrupted, in" in said
        assert said.endswith("error: Interrupted.\n")
        assert run.returncode == 1


def test_a_checkout_that_moved_and_left_a_link(root, cli, tmp_path, monkeypatch):
    root.symlink_to(root.rename(tmp_path / "moved"))
    monkeypatch.chdir(root)
    assert "1 passed" in cli("test", f"{OPS}/sum_test.py")


def test_the_install_is_found_by_a_noisy_python_beside_a_json_module(root, cli, tmp_path, monkeypatch):
    write(tmp_path, {"noise/sitecustomize.py": "print('Welcome', end='')"})
    write(root / OPS, {"json.py": "raise SystemExit('It hides the standard library.')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "noise"))
    monkeypatch.chdir(root / OPS)
    assert "1 passed" in cli("test", "sum_test.py")


def test_only_edits_since_the_build_count_as_changes(tmp_path):
    root = committed_checkout(tmp_path)
    write(root, {"tensorflow/core/op.h": "// Built.\n", "tensorflow/core/built.cc": ""})
    built = Install(sys.executable, "finder.py", str(root), head_commit(root), uncommitted_digests(root), False)
    tree = read_tree(root)
    assert built.changed_files(tree, []) == []
    commit(root, "2025-03-11")
    assert built.changed_files(tree, []) == []
    write(root, {"tensorflow/core/op.h": "// As built.\n", "tensorflow/core/new.cc": ""})  # The first undoes an edit.
    (root / "tensorflow/core/built.cc").unlink()
    assert sorted(built.changed_files(tree, [])) == [
        f"tensorflow/core/{name}" for name in ("built.cc", "new.cc", "op.h")
    ]


@pytest.mark.parametrize("release", sorted(PROJECT.glob("tests/released/*/*.whl")), ids=lambda wheel: wheel.parent.name)
def test_an_install_by_an_earlier_release(tmp_path, cli, monkeypatch, release):
    root = committed_checkout(tmp_path / "checkout")
    python = tools.virtual_environment(tmp_path / "venv")
    with zipfile.ZipFile(release) as wheel:
        wheel.extractall(tmp_path / "release")
    script = "import sys, tfbackend; tfbackend.build_editable(sys.argv[1], {'prebuilt': sys.argv[2]})"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "release")}
    tools.run(sys.executable, "-c", script, tmp_path / "out", prebuilt_wheel(tmp_path), cwd=root, env=env)
    with zipfile.ZipFile(next(tmp_path.glob("out/*.whl"))) as editable:
        editable.extractall(next(tmp_path.glob("venv/lib/*/site-packages")))
    write(root, {"sum_test.py": "import tensorflow.python.ops.gen_math_ops"})
    monkeypatch.chdir(root)
    assert "warning" not in cli("test", "sum_test.py", f"-Cpython={python}")
    append(root / "tensorflow/core/op.h", "// Edited.\n")
    assert "proto files: tensorflow/core/op.h." in cli("test", "sum_test.py", f"-Cpython={python}")


def test_labels_and_a_checkout_with_no_install_go_to_bazel(checkout):
    rule = 'sh_test(name = "own", srcs = ["own_test.py"], data = [":_core.so"], size = "large")\n'
    checkout.append("minitf/BUILD", rule)  # The rc's filters leave out one so large.
    checkout.write({"minitf/own_test.py": '#!/bin/sh\n[ "$1" != Case.bad ]\n'})
    checkout.build()
    said = checkout.tfbackend("test", "//minitf:own")
    assert "PASSED" in said
    assert "Compiling" not in said
    assert "so Bazel builds and runs" in checkout.tfbackend("test", "minitf/own_test.py::Case::good")
    assert "//minitf:own" in checkout.tfbackend("test", "minitf/own_test.py::Case::bad", ok=False)
