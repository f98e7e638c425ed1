from tfbackend.bazel.progress import Progress


def test_bazels_own_count_gives_no_estimate():
    now = [0.0]
    progress = Progress(lambda: now[0])
    progress.feed("Analyzing: target //:wheel (3 packages loaded)\n")
    assert progress.describe() == "downloading and analysing, 0 s"
    for now[0] in (100, 200):
        progress.feed(f"[{now[0] * 25:,} / 10,000] x\n")
    assert progress.describe(4990) == "building, 5,000 of 10,000 actions, 4,990 cache hits, 3 min 20 s"


def test_the_summary_tells_work_from_hits():
    progress = Progress()
    progress.feed("INFO: 12 processes: 4 disk cache hit, 2 remote cache hit, 1 internal, 3 local, 2 remote.\n")
    assert (progress.executed, progress.cache_hits) == (5, 6)
