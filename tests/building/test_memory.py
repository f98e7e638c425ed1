"""A build runs a job on each core, and stays within `local_ram_resources`."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from rig import write
from rig.checkout import add_step, wait_until
from rig.hosts import LINUX, MACOS, plan_for, written
from rig.memory import hog, sampling
from tfbackend.bazel.actions import ActionFinder
from tfbackend.bazel.events import Outcome
from tfbackend.building.memory.policy import Action, decide
from tfbackend.building.recovery import Recovery

LAPTOP = LINUX._replace(cores=16, memory=16 * 1024)


@pytest.mark.parametrize(
    ("given", "in_rc", "while_watched"),
    [
        ({}, 6, 16),
        ({"local_ram_resources": "2GB"}, 1, 4),
        ({"jobs": "3"}, 3, 3),
        ({"bazel_flags": "--jobs=5"}, 5, 5),
    ],
)
def test_jobs_rise_only_while_watched_and_only_if_the_user_gave_none(tree, given, in_rc, while_watched):
    plan = plan_for(tree(), LAPTOP, **given)
    assert [flag for flag in written(plan) if "--jobs" in flag][-1] == f"--jobs={in_rc}"
    assert Recovery(plan).flags == ([f"--jobs={while_watched}"] if while_watched != in_rc else [])
    assert plan.memory_watch.jobs == while_watched


def test_nothing_is_watched_on_other_systems_or_with_a_remote_executor(tree):
    assert plan_for(tree(), MACOS._replace(memory=16 * 1024)).most_jobs == 6
    assert plan_for(tree(), LAPTOP, remote_executor="grpc://far.invalid").memory_watch is None


def test_a_kill_despite_watching_resumes_with_no_more_than_the_safe_number(tree):
    recovery = Recovery(plan_for(tree(), LAPTOP))
    assert recovery.should_retry(1, Outcome(action_exit_codes=[137]))
    assert recovery.flags == ["--jobs=6"]


@pytest.mark.parametrize(
    ("held", "room", "running"),
    [([900, 800, 30], 4000, 3), ([900, 800, 30], 400, 2), ([900, 800, 30], 200, 1), ([9000], -5000, 1), ([], 0, 0)],
)
def test_the_newest_wait_and_the_oldest_never_does(held, room, running):
    assert decide([Action(False, each) for each in held], room) == (running, None)


def test_only_a_waiting_compile_that_holds_much_is_restarted_and_only_twice():
    oldest, compiling, linking, just_begun = Action(True, 3000), Action(True, 700), Action(False, 900), Action(True, 30)
    for _ in range(2):
        assert decide([oldest, compiling, linking, just_begun], 50).to_restart is compiling
        compiling.note_restart()
        assert decide([oldest, compiling], 1000).running == 1  # That is too little for what it has shown it needs.
        compiling.held = 700
    assert decide([oldest, compiling], 50) == (1, None)
    assert decide([oldest, compiling], 2000).running == 2
    assert decide([compiling], 50).running == 1


def test_the_next_runs_too_while_all_the_older_ones_do_nothing():
    assert decide([Action(False, 900, is_stalled=True), Action(False, 30), Action(False, 30)], 0).running == 2


def test_an_orphan_is_not_taken_for_the_child_of_a_later_process_with_its_parents_number(monkeypatch):
    parents = {1: 0, 50: 1, 51: 50}
    monkeypatch.setattr(psutil, "pids", lambda: list(parents))
    monkeypatch.setattr(psutil, "Process", lambda pid: SimpleNamespace(pid=pid, ppid=lambda: parents[pid]))
    finder = ActionFinder()
    for parents in ({1: 0, 50: 1, 51: 50}, {1: 0, 51: 1}, {1: 0, 50: 1, 51: 1}):  # noqa: B007
        children = finder._children_by_parent()
    assert children[50] == []


def test_any_action_waits_for_memory_and_one_beyond_the_budget_runs_alone(checkout, tmp_path):
    for name, megabytes in (("a", 400), ("b", 400), ("c", 700)):
        add_step(checkout, f"{hog(tmp_path, megabytes)}; touch $@", name=name)
    with sampling(tmp_path) as samples:
        checkout.build(local_ram_resources=600, jobs=2)
    assert max(map(len, samples)) == 2
    assert max(map(max, filter(None, samples))) > 650
    assert all(sorted(held)[0] < 200 for held in samples if len(held) == 2)


@pytest.mark.parametrize("version", ["7.7.1", "6.5.0"])
def test_a_compile_gives_way_to_an_older_one_and_runs_again(on_bazel, tmp_path, version):
    checkout = on_bazel(version)
    script = f'#!/bin/sh\ncase "$*" in *" -c minitf/"[ko]*) exec {hog(tmp_path, 900)} gcc "$@";; esac\nexec gcc "$@"\n'
    with sampling(tmp_path) as samples:
        checkout.build(local_ram_resources=1300, jobs=2, compiler=write(tmp_path, {"cc": script}) / "cc")
    assert 900 < max(map(sum, samples)) < 1400
    assert (tmp_path / "starts").read_text() == "..."
    assert "Resuming" not in checkout.said
    assert checkout.compiled_with()["features"] == ["cpu"]


def test_if_watching_fails_the_build_goes_on_by_the_safe_rule(checkout, tmp_path):
    add_step(checkout, f"sleep 2; touch $@ # {tmp_path}")
    broken = "from tfbackend import cli; from tfbackend.host import hardware; del hardware.free_memory; cli.main()"
    said = checkout.run(sys.executable, "-c", broken, "build", "-Clocal_ram_resources=2000")
    assert "cannot be watched" in said
    first, second = (line for line in checkout.log.splitlines() if line.startswith("tfbackend: running"))
    assert ("--jobs=1" in first, "--jobs=1" in second) == (False, True)


@pytest.mark.slow
def test_nothing_stays_paused_when_we_are_killed():
    script = """
import psutil, sys
from tfbackend import process
with process.pausing() as pause_only:
    pause_only([psutil.Process(int(sys.argv[1]))])
    sys.stdin.read()
"""
    with (
        psutil.Popen(["sleep", "600"]) as action,
        subprocess.Popen([sys.executable, "-c", script, str(action.pid)], stdin=subprocess.PIPE) as backend,
    ):
        try:
            wait_until(lambda: action.status() == psutil.STATUS_STOPPED, 30)
            backend.kill()
            wait_until(lambda: action.status() != psutil.STATUS_STOPPED, 30)
        finally:
            action.kill()
