import itertools

import pytest

from tfbackend.state.probes import Probes


def test_a_probe_is_asked_once(tmp_path):
    first = Probes(tmp_path / "probes")
    assert first.recall(("question",), lambda: "answer") == "answer"
    first.save()
    assert Probes(tmp_path / "probes").recall(("question",), lambda: "asked again") == "answer"


@pytest.mark.parametrize("damage", [lambda text: "[1, 2]", lambda text: text.replace('"answer"', "[3]")])
def test_a_damaged_file_only_costs_time(tmp_path, damage):
    first = Probes(tmp_path / "probes")
    first.recall(("question",), lambda: "answer")
    first.save()
    (tmp_path / "probes").write_text(damage((tmp_path / "probes").read_text()))
    assert Probes(tmp_path / "probes").recall(("question",), lambda: "asked again") == "asked again"


def test_an_answer_holds_until_a_file_under_it_changes(tmp_path):
    probes, file, answers = Probes(), tmp_path / "file", itertools.count()

    def recall():
        return probes.resting_on_files(("question",), lambda: (next(answers), [str(file)]))

    assert (recall(), recall()) == (0, 0)
    file.touch()
    assert (recall(), recall()) == (1, 1)
