import json

from rig import write
from tfbackend.state import records
from tfbackend.state.layout import State


def test_old_logs_are_pruned_and_a_dead_build_is_not_called_running(tmp_path, cli):
    assert "No build" in cli("status")
    state = State.locate(tmp_path / "state")
    stored = json.dumps(
        {"format": 1, "state": "running", "started": 0, "updated": 5, "goal": "w", "checkout": "/c", "log": "/l"}
    )
    write(state.builds, {f"19990101-{number:06}/record.json": stored for number in range(60)})
    assert cli("status").startswith("interrupted: w")
    with records.recording(state, {"goal": "new", "checkout": "/c"}):
        assert cli("status").startswith("running: new")
    assert len(list(state.builds.iterdir())) == records.KEPT
