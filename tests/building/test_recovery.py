import pytest

from rig.hosts import plan_for
from tfbackend.bazel.events import Outcome
from tfbackend.building import recovery
from tfbackend.building.recovery import Recovery
from tfbackend.diagnose.failures.signatures import signatures

MIRROR, ORIGIN = "http://mirror.invalid/a.zip", "http://origin.invalid/a.zip"


@pytest.fixture
def retries(tree, monkeypatch):
    """The flags of each retry that a failure gets, if it keeps happening."""
    monkeypatch.setattr(recovery.time, "sleep", lambda _: None)

    def run(code, outcome, **settings):
        recovering, flags = Recovery(plan_for(tree(), **settings)), []
        while recovering.should_retry(code, outcome):
            flags.append(" ".join(recovering.flags))
        return flags

    return run


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        (33, Outcome()),
        (37, Outcome()),
        (1, Outcome(action_exit_codes=[137])),
        (1, Outcome(errors=["gcc: fatal error: Killed signal terminated program cc1plus"], action_exit_codes=[1])),
    ],
)
def test_running_out_of_memory_halves_the_jobs(retries, code, outcome):
    assert retries(code, outcome, jobs="16") == ["--jobs=8", "--jobs=4", "--jobs=2"]
    assert retries(code, outcome, jobs="1") == ["--jobs=1"]


@pytest.mark.parametrize("flag", ["--jobs=4", "-j 4", "--jobs=HOST_CPUS*.25"])
def test_the_jobs_that_are_halved_are_those_of_the_users_own_flag(retries, flag):
    assert retries(37, Outcome(), bazel_flags=flag) == ["--jobs=2", "--jobs=1"]


@pytest.mark.parametrize(
    ("addresses", "reason", "expected"),
    [([ORIGIN], "Read timed out", 3), ([ORIGIN], "GET returned 404", 0), ([MIRROR, ORIGIN], "GET returned 404", 1)],
)
def test_a_download_is_retried_where_that_may_help(retries, addresses, reason, expected):
    error = f"java.io.IOException: Error downloading [{', '.join(addresses)}] to /a.zip: {reason}"
    assert retries(1, Outcome(errors=[error], failed_downloads=addresses)) == [""] * expected


def test_a_compile_error_is_not_retried_although_a_mirror_had_failed(retries):
    outcome = Outcome(errors=["a.cc:1:1: error: expected ';'"], failed_downloads=[MIRROR, ORIGIN])
    assert retries(1, outcome) == []


def test_any_kind_of_failure_can_be_transient(tree, monkeypatch):
    monkeypatch.setattr(recovery.time, "sleep", lambda _: None)
    recovering = Recovery(plan_for(tree()))
    for kind in {signature.kind for signature in signatures()}:
        monkeypatch.setattr(recovery, "_transient_failure", lambda *_, kind=kind: recovery._TransientFailure(kind, ""))
        assert recovering.should_retry(1, Outcome())


def test_a_remote_service_that_fails_is_dropped_once(retries):
    assert retries(34, Outcome(), remote_cache="http://cache.invalid") == ["--remote_cache= --remote_executor="]


def test_a_download_with_the_wrong_checksum_is_tried_again(retries):
    error = f"java.io.IOException: Error downloading [{ORIGIN}] to /a.zip: Checksum was 9f86d081 but wanted 60303ae2"
    assert len(retries(1, Outcome(errors=[error]))) == 3
