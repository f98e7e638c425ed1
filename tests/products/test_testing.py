import sys

import pytest

from rig import write
from rig.editable import committed_checkout, install, prebuilt_wheel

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
        ("from tensorflow.python.ops import only_test_pb2", "1 needs a build"),
        ("raise OSError('/x/_test_op.so: cannot open shared object file')", "it uses _test_op.so"),
        ("from tensorflow.python.ops import mistyped", "1 failed"),
        ("print('F op.cc] Why\\nFatal Python error: Aborted' + '\\n\\tframe' * 99); exit(6)", "F op.cc] Why"),
        ("import portpicker", "it imports portpicker, which is not installed"),
        ("import time; time.sleep(600)", "stopped after"),
    ],
)
def test_what_a_failure_is_put_down_to(root, cli, source, expected):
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


def test_mistakes(root, cli):
    assert "The nearest is sum_test.py" in cli("test", f"{OPS}/sum_tset.py", code=1)
    assert "outside the checkout" in cli("test", sys.executable, code=1)
    assert "has no file named *_test.py" in cli("test", "tensorflow/core", code=1)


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
