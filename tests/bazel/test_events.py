import json
import random
from pathlib import Path

from rig import write
from tfbackend.bazel.events import read_events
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
        paths = sorted(output.path for output in read_events(tmp_path / "events").outputs)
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
            outcomes.add(type(read_events(tmp_path / "events").outputs))
        except BackendError:
            outcomes.add(BackendError)
    assert outcomes == {list, BackendError}
