import json

import pytest

from rig import write
from rig.hosts import LINUX, plan_for
from tfbackend.progress import estimate, speed
from tfbackend.progress.analysis import Compile
from tfbackend.progress.estimate import Estimate, FirstBuildNotice, Hours, estimate_compiles, estimate_first_build
from tfbackend.progress.profile import shipped_profile
from tfbackend.state.cache import Cache
from tfbackend.state.records import recording

KERNELS = {"tensorflow/core/kernels/a.cc": ""}
KERNEL = Compile("bazel-out/k8-opt/bin/tensorflow/core/kernels/_objs/a/a.pic.o", "key", "a.cc")


@pytest.fixture
def like_the_profile(tree, monkeypatch):
    """A tree of the profile's size, on a machine of its speed."""
    monkeypatch.setattr(estimate, "_count_sources", lambda tree: shipped_profile().sources)
    monkeypatch.setattr(speed, "trial_seconds", lambda jobs: shipped_profile().trial_seconds)
    return tree(extra=KERNELS)


def first_build(root, cores=2, **settings):
    return estimate_first_build(plan_for(root, LINUX._replace(cores=cores, memory=256 * 1024), **settings), Cache())


def test_the_range_holds_the_profiles_own_build_and_falls_with_the_jobs(like_the_profile):
    low, high = first_build(like_the_profile).hours
    assert low < shipped_profile().compile_seconds / 2 / 3600 < high
    assert high / 8 < first_build(like_the_profile, cores=16).hours.high < high / 5
    assert first_build(like_the_profile, cores=16, jobs="2") == first_build(like_the_profile)
    assert first_build(like_the_profile, jobs="64") == first_build(like_the_profile)


def test_a_slower_machine_takes_longer(like_the_profile, monkeypatch):
    usual = first_build(like_the_profile).hours
    monkeypatch.setattr(speed, "trial_seconds", lambda jobs: shipped_profile().trial_seconds * 2)
    assert first_build(like_the_profile).hours == pytest.approx((usual.low * 2, usual.high * 2), abs=0.02)


def test_a_smaller_release_takes_less(tree):
    root = tree(extra=KERNELS)
    small = first_build(root).hours
    write(root, {f"third_party/xla/xla/{number}.cc": "" for number in range(300)})
    assert first_build(root).hours.high > 2 * small.high


def test_gpu_code_widens_the_range(like_the_profile):
    cpu, gpu = first_build(like_the_profile), first_build(like_the_profile, cuda="true", compute_capabilities="8.6")
    assert gpu.hours.high / gpu.hours.low > cpu.hours.high / cpu.hours.low
    assert gpu.disk_bytes > cpu.disk_bytes


@pytest.mark.parametrize(
    ("settings", "unknown"),
    [
        ({}, []),
        ({"cuda": "true", "compute_capabilities": "8.6"}, ["download_bytes"]),
        ({"dbg": "true"}, ["disk_bytes"]),
        ({"remote_executor": "grpc://far.invalid"}, ["hours"]),
    ],
)
def test_what_is_not_known_is_not_guessed(like_the_profile, settings, unknown):
    assert [name for name, value in first_build(like_the_profile, **settings)._asdict().items() if not value] == unknown


def test_a_change_costs_its_compiles_and_the_packing(like_the_profile):
    plan = plan_for(like_the_profile)
    one, many = (estimate_compiles(plan, Cache(), [KERNEL] * count, packs_wheel=True) for count in (1, 1000))
    assert estimate_compiles(plan, Cache(), [KERNEL], packs_wheel=False).high < one.high < many.high
    assert estimate_compiles(plan, Cache(), [], packs_wheel=True) is None


@pytest.mark.parametrize(
    ("known", "words"),
    [
        (Estimate(Hours(5.6, 11.2), 33 << 30, 2 << 30), "6 to 12 hours, about 33 GB of disk and 2 GB of downloads"),
        (Estimate(Hours(0.4, 1.0), 33 << 30, 0), "24 to 60 minutes and about 33 GB of disk"),
        (Estimate(Hours(0, 0.01)), "1 to 2 minutes"),
    ],
)
def test_it_is_one_sentence(known, words):
    assert known.describe() == f"A first build here takes {words}."


def test_doctor_ends_with_it_and_a_first_build_opens_with_it(like_the_profile, cli, capsys):
    options = ("-Cskip_checks=all",)
    assert cli("doctor", *options).splitlines()[-1].startswith("A first build here takes ")
    reported = json.loads(cli("doctor", "--json", *options))["estimate"]
    assert list(reported) == ["hours", "disk_bytes", "download_bytes"]
    assert 0 < reported["hours"][0] < reported["hours"][1]
    FirstBuildNotice(Cache()).on_session_start(plan_for(like_the_profile), {})
    assert capsys.readouterr().err.startswith("tfbackend: A first build here takes ")


@pytest.mark.parametrize(
    ("earlier", "is_first"),
    [
        ({"state": "failed"}, True),
        ({"state": "succeeded", "checkout": "another"}, True),
        ({"state": "succeeded"}, False),
        ({"state": "failed", "actions_run": 7000}, False),
        ({"state": "interrupted", "done": {"count": 9, "total": 99, "unit": "compiles", "share": 0.1}}, False),
    ],
)
def test_a_build_is_the_first_until_one_has_done_some_work(like_the_profile, tmp_path, capsys, earlier, is_first):
    plan = plan_for(like_the_profile, state_dir=str(tmp_path / "state"))
    with recording(plan.facts.state, {"goal": "wheel", "checkout": "this"}) as record:
        pass
    record.update(earlier)
    FirstBuildNotice(Cache()).on_session_start(plan, {"checkout": "this", "log": "new"})
    assert ("A first build" in capsys.readouterr().err) == is_first


def test_a_project_that_is_not_tensorflow_gets_none(tree, cli):
    tree()
    assert cli("doctor", "-Cskip_checks=all").splitlines()[-1] == "Ready to build."
    reported = json.loads(cli("doctor", "--json", "-Cskip_checks=all"))["estimate"]
    assert reported == {"hours": None, "disk_bytes": None, "download_bytes": None}
