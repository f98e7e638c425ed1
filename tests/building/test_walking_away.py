"""A build outlives its terminal, stops at its time limit, and says how much it has kept."""

import json
import re
import signal
import time

import psutil
import pytest

from rig import tools
from rig.checkout import Stalled, wait_until
from tfbackend.boundary import reporting_failures
from tfbackend.building.time_limit import stopping_at_limit


def kept(text):
    return tuple(map(int, re.search(r"(?:kept|Kept): +(\d+) of (\d+) actions", text).groups()))


def test_a_time_limit_keeps_the_work_and_the_next_build_goes_on(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    stalled.release()
    checkout.build()
    stalled.hold()
    with checkout.start(*checkout.PYTHON, "tfbackend", "build", "-Ctime_limit=15s") as started:
        wait_until(stalled.action)
    said = checkout.started_log.read_text()
    assert (started.returncode, stalled.action()) == (75, [])
    assert "Stopped at the time limit of 15 s" in said
    done, total = kept(said)
    assert 0 < done < total

    status = checkout.tfbackend("status")
    assert status.startswith("interrupted")
    assert kept(status) == (done, total)
    assert "actions run" not in status
    with checkout.start(*checkout.PYTHON, "tfbackend", "status", "--follow") as following:
        pass
    assert following.returncode == 75

    stalled.release()
    report = json.loads(checkout.run(*checkout.PYTHON, "tfbackend", "build", "--json", "-Ctime_limit=1h", stderr=-1))
    assert report["actions_run"] <= 2
    assert (report["settings"]["time_limit"], report["units"], report["container"]) == (3600, {"time_limit": "s"}, None)
    assert report["wheel_bytes"] == next(checkout.root.glob("dist/*.whl")).stat().st_size
    assert report["duration_seconds"] > 0


def test_a_limit_that_has_passed_starts_nothing_and_ctrl_c_is_not_taken_for_it(capsys):
    with pytest.raises(SystemExit, match="75"), reporting_failures(), stopping_at_limit(1, time.monotonic() - 2):
        pytest.fail("It was too late to start.")
    with pytest.raises(SystemExit, match="1"), reporting_failures(), stopping_at_limit(600, time.monotonic()):
        signal.raise_signal(signal.SIGINT)
    assert "Interrupted" in capsys.readouterr().err


def test_ctrl_z_pauses_bazel_and_its_actions_each_time(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    with checkout.start(*checkout.PYTHON, "tfbackend", "build", as_shell_job=True) as started:
        (action,) = wait_until(stalled.action)
        everyone = [psutil.Process(started.pid), *checkout.servers(), action]
        for _ in range(2):
            started.send_signal(signal.SIGTSTP)
            wait_until(lambda: all(each.status() == psutil.STATUS_STOPPED for each in everyone), 30)
            started.send_signal(signal.SIGCONT)
            wait_until(lambda: all(each.status() != psutil.STATUS_STOPPED for each in everyone), 30)
            time.sleep(1)  # As long as a person would take.
        action.kill()
    assert started.returncode == 0


def test_a_detached_build_outlives_its_terminal_and_can_be_followed_stopped_and_resumed(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    tmux = [tools.program("tmux"), "-S", tmp_path / "tmux"]
    detach = f"{' '.join(checkout.PYTHON)} tfbackend build --detach > {tmp_path}/said 2>&1; touch {tmp_path}/returned"
    checkout.run(*tmux, "new-session", "-d", f"{detach}; sleep 600")
    try:
        wait_until((tmp_path / "returned").exists)
    finally:
        checkout.run(*tmux, "kill-server")
    wait_until(stalled.action)
    wait_until(lambda: "actions" in checkout.tfbackend("status"))
    pid = int(re.search(r"Stop it: +kill (\d+)", (tmp_path / "said").read_text())[1])

    follow = [*checkout.PYTHON, "tfbackend", "status", "--follow"]
    with checkout.start(*follow) as following:
        wait_until(lambda: f"To stop the build: kill {pid}" in checkout.started_log.read_text())
        psutil.Process(pid).terminate()
    assert following.returncode == 1
    before = kept(checkout.started_log.read_text())

    stalled.release()
    checkout.tfbackend("build", "--detach", "--out", checkout.out)
    assert f"Result:   {checkout.out}/minitf-" in checkout.run(*follow)
    assert kept(next(checkout.state.glob("v1/generated/detached-*")).read_text()) == before
    assert checkout.wheel.exists()


@pytest.mark.compiler
def test_a_detached_build_that_cannot_start_fails_in_the_foreground(tree, cli):
    tree()
    assert "only for editable" in cli("build", "--detach", "-Cprebuilt=x", code=1)
