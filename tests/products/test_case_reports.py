"""A test that Bazel runs is not called passed when no case ran."""

import pytest

from tfbackend.products.testing.case_reports import why_nothing_ran

RAN = '<testcase name="Adds" status="run" result="completed"/>'
SKIPPED = '<testcase name="OnGpu" status="run" result="skipped"><skipped message="a.cc:4&#x0A;No GPU"/></testcase>'
NOT_RUN = '<testcase name="test_old" status="notrun" result="suppressed"/>'
HELPER = '<testcase name="test_session" status="run" result="completed"/>'


def report(cases):
    return f"<testsuites><testsuite>{cases}</testsuite></testsuites>"


@pytest.mark.parametrize(
    ("shards", "reason"),
    [
        ([RAN + SKIPPED], None),
        (["", SKIPPED, RAN], None),
        ([SKIPPED, SKIPPED], "2 cases: a.cc:4 No GPU"),
        ([NOT_RUN + HELPER], "1 case: no reason is given"),
        (["", HELPER], "it has no case to run, or none that -k matches"),
        (["<cut"], None),
    ],
)
def test_the_reports_of_all_shards_give_one_reason(tmp_path, shards, reason):
    paths = [tmp_path / f"{number}.xml" for number in range(len(shards))]
    for path, cases in zip(paths, shards):
        path.write_text(report(cases))
    assert why_nothing_ran(paths) == reason


def test_a_report_that_stayed_on_a_remote_machine_is_no_skip(tmp_path):
    assert why_nothing_ran([tmp_path / "absent.xml"]) is None


@pytest.mark.parametrize("version", ["7.7.1", "6.5.0"])
def test_a_test_with_only_skips_does_not_pass_even_from_the_cache(on_bazel, version):
    checkout = on_bazel(version)
    for name, cases in {"runs": RAN, "skips": SKIPPED}.items():
        checkout.append("minitf/BUILD", f'sh_test(name = "{name}", srcs = ["{name}.sh"])\n')
        checkout.write({f"minitf/{name}.sh": f"#!/bin/sh\necho '{report(cases)}' > $XML_OUTPUT_FILE\n"})
    line = "SKIPPED       //minitf:skips  (1 case: a.cc:4 No GPU)"
    assert line in checkout.tfbackend("test", "//minitf:skips", ok=False)
    said = checkout.tfbackend("test", "//minitf:skips", "//minitf:runs")
    assert "(cached)" in said
    assert [each for each in said.splitlines() if each.startswith("SKIPPED")] == [line]
