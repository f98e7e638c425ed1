import json
import random
from pathlib import Path

from rig import write
from tfbackend.bazel.events import read_outcome, read_outputs
from tfbackend.errors import BackendError


def events_for(generator, count):
    """Files spread over nested sets, beside a set that belongs to no default output."""
    events = [{"id": {"workspace": {}}, "workspaceInfo": {"localExecRoot": "/root"}}]
    for number in range(count + 1):
        files = [{"name": f"f{number}", "pathPrefix": ["out"], "uri": "bytestream://cache/blob"}]
        inner = [
            {"id": str(each)} for each in {number - 1, generator.randrange(number + 1) - 1} if 0 <= each < count - 1
        ]
        events.append({"id": {"namedSet": {"id": str(number)}}, "namedSetOfFiles": {"files": files, "fileSets": inner}})
    groups = [
        {"name": "default", "fileSets": [{"id": str(count - 1)}]},
        {"name": "x", "fileSets": [{"id": str(count)}]},
    ]
    events.append({"id": {"targetCompleted": {"label": "//:w"}}, "completed": {"success": True, "outputGroup": groups}})
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def test_outputs_are_found_through_any_nesting(tmp_path):
    generator = random.Random(5)
    for count in (1, 2, 7, 3000):
        write(tmp_path, {"events": events_for(generator, count)})
        paths = sorted(output.path for output in read_outputs(tmp_path / "events").outputs)
        assert paths == sorted(Path(f"/root/out/f{number}") for number in range(count))


def test_damaged_events_never_give_a_traceback(tmp_path):
    generator, outcomes = random.Random(6), set()
    text = events_for(generator, 3)
    for _ in range(400):
        start = generator.randrange(len(text))
        write(
            tmp_path,
            {"events": text[:start] + generator.choice(["", "1", "[]", "x"]) + text[start + generator.randrange(9) :]},
        )
        try:
            outcomes.add(type(read_outputs(tmp_path / "events").outputs))
        except BackendError:
            outcomes.add(BackendError)
    assert outcomes == {list, BackendError}


def outcome_of(tmp_path, *events):
    write(tmp_path, {"events": "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)})
    return read_outcome(tmp_path / "events")


def metrics(**summary):
    return {"id": {"buildMetrics": {}}, "buildMetrics": {"actionSummary": summary}}


def test_work_is_told_from_cache_hits(tmp_path):
    counts = {"total": 12, "disk cache hit": 4, "remote cache hit": 2, "internal": 1, "local": 3, "remote": 2}
    outcome = outcome_of(tmp_path, metrics(runnerCount=[{"name": name, "count": counts[name]} for name in counts]))
    assert (outcome.actions_run, outcome.cache_hits) == (5, 6)
    assert outcome_of(tmp_path, metrics(actionsExecuted="4")).actions_run == 3


def test_a_run_that_was_not_counted_may_have_done_work(tmp_path):
    assert not outcome_of(tmp_path, metrics(runnerCount=[{"name": "total"}])).did_work
    assert outcome_of(tmp_path).did_work
    assert read_outcome(tmp_path / "absent").did_work


def test_a_failure_is_read_from_what_the_action_printed_and_not_from_the_console(tmp_path):
    printed = write(tmp_path, {"stderr": "from the compiler"}) / "stderr"
    detail = {"message": "gcc failed: its command", "spawn": {"spawnExitCode": 4}}
    outcome = outcome_of(
        tmp_path,
        {"id": {"progress": {}}, "progress": {"stderr": "from the console"}},
        {"id": {"actionCompleted": {}}, "action": {"stderr": {"uri": printed.as_uri()}, "failureDetail": detail}},
    )
    assert (outcome.errors, outcome.action_exit_codes) == (["from the compiler"], [4])
