"""The program that runs a test file and reports each case."""

import json
import sys

from rig import tools, write
from tfbackend.products.testing import harness

PROBES_AT_IMPORT = """
import unittest

unittest.FunctionTestCase(lambda: 1 / 0).run(unittest.TestResult())

class Cases(unittest.TestCase):
    def test_one(self):
        pass

unittest.main()
"""


def test_a_failure_that_an_import_provokes_on_purpose_is_no_case(tmp_path):
    program, report = write(tmp_path, {"a_test.py": PROBES_AT_IMPORT}) / "a_test.py", tmp_path / "report"
    request = {"report": str(report), "cases": [], "patterns": [], "doctests_of": None}
    environment = {harness.REQUEST: json.dumps(request), harness.PROTOS: json.dumps([str(tmp_path), ""])}
    tools.run(sys.executable, harness.__file__, program, "a_test", env=environment)
    outcomes = [json.loads(line)[:2] for line in report.read_text().splitlines()]
    assert outcomes == [["began", ""], ["passed", "Cases.test_one"], ["ended", ""]]
