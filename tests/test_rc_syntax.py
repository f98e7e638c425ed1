import random

import pytest

from rig import write
from tfbackend import rc_syntax
from tfbackend.errors import BackendError


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"'C:\dir\x y'", ["C:dirx y"]),
        (r'"C:\\dir"', [r"C:\dir"]),
        ("a#b --next", ["a"]),
        ('"a#b" "" c', ["a#b", "c"]),
        ('x "never closed', ["x", "never closed"]),
    ],
)
def test_words_split_as_bazel_splits_them(line, words):
    assert rc_syntax.split(line) == words


def test_any_word_survives_quoting():
    generator = random.Random(3)
    for _ in range(3000):
        word = "".join(generator.choices("ab \t\\\"'#$%=é~*", k=generator.randrange(1, 9)))
        assert rc_syntax.parse(f"build {rc_syntax.quote(word)}  # why\nbuild next") == [
            ("build", (word,)),
            ("build", ("next",)),
        ]


def test_a_line_break_cannot_start_another_option():
    with pytest.raises(BackendError, match="line break"):
        rc_syntax.quote("a\nbuild --evil")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "import %workspace%/b", "b": "try-import %workspace%/a"}, "imports itself"),
        ({"a": "build --config=x\nbuild:x --config=y\nbuild:y --config=x"}, "includes itself"),
        (
            {"a": "build --config=0\n" + "".join(f"build:{n} --config={n + 1} --config={n + 1}\n" for n in range(30))},
            "50,000",
        ),
    ],
)
def test_endless_rc_files_are_refused(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(BackendError, match=message):
        rc_syntax.expand(rc_syntax.read(tmp_path / "a", tmp_path, tmp_path / "ours"))


def test_always_comes_before_common_and_build_wherever_it_stands():
    lines = rc_syntax.parse("build --c --config=x\ncommon --b\nalways --a\nbuild:x --e\nalways:x --d\nalways:y --f")
    assert rc_syntax.expand(lines) == ["--a", "--b", "--c", "--config=x", "--d", "--e"]
    assert rc_syntax.configs(lines) == {"x", "y"}
