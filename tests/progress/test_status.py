import pytest

from tfbackend.progress.status import StatusLine


@pytest.mark.parametrize("timestamp", ["", "(12:00:01) "])
def test_the_status_line_follows_bazels_own_count(timestamp):
    now = [0.0]
    line = StatusLine(lambda: now[0])
    line.on_line(f"{timestamp}Analyzing: target //:wheel (3 packages loaded)\n")
    assert line.status() == ["downloading and analysing", "0 s"]
    for now[0] in (100, 200):
        line.on_line(f"{timestamp}[{now[0] * 25:,} / 10,000] x\n")
    assert line.status() == ["building", "5,000 of 10,000 actions", "3 min 20 s"]
