from tfbackend.state.probes import Probes


def test_a_probe_is_asked_once(tmp_path):
    first = Probes(tmp_path / "probes")
    assert first.recall(("question",), lambda: "answer") == "answer"
    first.save()
    assert Probes(tmp_path / "probes").recall(("question",), lambda: "asked again") == "answer"
