from tfbackend.bazel.progress import Progress


def test_the_estimate_waits_for_evidence_and_forgets_the_fast_start():
    now = [0.0]
    progress = Progress(lambda: now[0])
    progress.feed("Analyzing: target //:wheel (3 packages loaded)\n")
    assert progress.describe() == "downloading and analysing, 0 s"
    progress.feed("[5 / 10,000] x\n")
    now[0] = 20
    progress.feed("[5,000 / 10,000] x\n")
    assert progress.describe(4990) == "building, 5,000 of 10,000 actions, 4,990 cache hits, 20 s"
    for second in range(21, 1421):
        now[0] = second
        progress.feed(f"[{4980 + second:,} / 10,000] x\n")
    assert progress.describe().endswith("23 min 40 s, about 1 h 00 min left at this pace")


def test_the_summary_tells_work_from_hits():
    progress = Progress()
    progress.feed("INFO: 12 processes: 4 disk cache hit, 2 remote cache hit, 1 internal, 3 local, 2 remote.\n")
    assert (progress.executed, progress.cache_hits) == (5, 6)
