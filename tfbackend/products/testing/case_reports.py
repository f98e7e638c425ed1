"""Reads the JUnit reports of tests that Bazel ran. Bazel itself calls a test passed in which no case ran."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from tfbackend.console import plural, short_list
from tfbackend.products.testing.harness import NOT_A_TEST
from tfbackend.products.testing.verdicts import NO_CASE, NO_REASON


def why_nothing_ran(reports: Sequence[Path]) -> str | None:
    """The reason, from the reports of all a test's shards. None if a case ran, or if that cannot be told."""
    try:
        cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
    except (OSError, ElementTree.ParseError):  # A remote run may leave its report behind.
        return None
    reasons = [_why_skipped(case) for case in cases if case.get("name") != NOT_A_TEST]
    if not reasons:
        return NO_CASE
    if not all(reasons):
        return None
    return f"{plural(len(reasons), 'case')}: {short_list(list(dict.fromkeys(reasons)))}"


def _why_skipped(case: ElementTree.Element) -> str:
    """Empty for a case that ran. absl's skipped cases and GoogleTest's disabled ones come with no reason."""
    skipped = case.find("skipped")
    if skipped is not None:
        return " ".join(skipped.get("message", "").split()) or NO_REASON
    return NO_REASON if case.get("status") == "notrun" else ""
