import itertools

import pytest

from tfbackend.state.cache import Cache


def test_a_value_is_computed_once(tmp_path):
    first = Cache(tmp_path / "cache")
    assert first.get(("question",), lambda: "answer") == "answer"
    first.save()
    assert Cache(tmp_path / "cache").get(("question",), lambda: "asked again") == "answer"


@pytest.mark.parametrize("damage", [lambda text: "[1, 2]", lambda text: text.replace('"answer"', "[3]")])
def test_a_damaged_file_only_costs_time(tmp_path, damage):
    first = Cache(tmp_path / "cache")
    first.get(("question",), lambda: "answer")
    first.save()
    (tmp_path / "cache").write_text(damage((tmp_path / "cache").read_text()))
    assert Cache(tmp_path / "cache").get(("question",), lambda: "asked again") == "asked again"


def test_an_answer_holds_until_a_file_under_it_changes(tmp_path):
    cache, file, answers = Cache(), tmp_path / "file", itertools.count()

    def recall():
        return cache.get_until_files_change(("question",), lambda: (next(answers), [str(file)]))

    assert (recall(), recall()) == (0, 0)
    file.touch()
    assert (recall(), recall()) == (1, 1)
