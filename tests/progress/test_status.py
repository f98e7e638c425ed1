import pytest

from rig import write
from rig.checkout import wait_for_next_tick
from rig.hosts import plan_for
from tfbackend.bazel import disk_cache
from tfbackend.progress.history import resumed_build
from tfbackend.progress.status import StatusLine
from tfbackend.state.records import recording


@pytest.mark.parametrize("timestamp", ["", "(12:00:01) "])
def test_the_status_line_follows_bazels_own_count(timestamp):
    now = [0.0]
    line = StatusLine(lambda: now[0])
    line.on_line(f"{timestamp}Analyzing: target //:wheel (3 packages loaded)\n")
    assert line.status() == ["downloading and analysing", "0 s"]
    for now[0] in (100, 200):
        line.on_line(f"{timestamp}[{now[0] * 25:,} / 10,000] x\n")
    assert line.status() == ["building", "5,000 of 10,000 actions", "3 min 20 s"]


@pytest.mark.parametrize(
    ("lines", "count"),
    [(["[0 / 4]"], 250), (["[0 / 4]", "[40 / 138]"], 292), (["[90 / 390]"], 250), (["[0 / 4]", "[300 / 390]"], 300)],
)
def test_a_resumed_build_counts_on_from_what_was_kept(monkeypatch, capsys, lines, count):
    stopped = {"done": {"count": 250, "total": 390, "unit": "actions", "share": None}}
    monkeypatch.setattr("tfbackend.progress.status.resumed_build", lambda *_: stopped)
    line = StatusLine()
    line.on_session_start(None, {})
    assert "Resuming. Done and kept: 250 of 390 actions." in capsys.readouterr().err
    for text in lines:
        line.on_line(text)
    assert (line.done()["count"], line.done()["total"]) == (count, 390)


def test_a_new_runner_with_only_the_disk_cache_resumes_the_build_that_made_it(tree, tmp_path):
    plan, asked = plan_for(tree(), state_dir=str(tmp_path / "state")), {"goal": "wheel", "checkout": "this"}
    with recording(plan.facts.state, asked) as stopped:
        wait_for_next_tick(tmp_path)
        disk_cache.claim(plan.disk_cache)
        write(plan.disk_cache, {"ac/00/result": "kept"})
    stopped.update({"state": "interrupted"})
    assert resumed_build(plan, asked | {"log": "new"})["log"] == str(stopped.log)
    (plan.disk_cache / "ac/00/result").unlink()
    assert resumed_build(plan, asked | {"log": "new"}) is None
