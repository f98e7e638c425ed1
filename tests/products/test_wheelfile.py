"""Reading, checking and writing small wheels."""

import json

import pytest

from rig.wheels import make_wheel
from tfbackend.errors import BackendError
from tfbackend.products.renaming import Renaming, write_renamed
from tfbackend.products.wheelfile import check_identity, check_record, check_tags, open_wheel
from tfbackend.tree.identity import Identity


def test_tags_must_fit_the_planned_python(tmp_path):
    for tag in ("cp311-cp311-linux_x86_64", "py3-none-any"):
        with open_wheel(make_wheel(tmp_path, {}, tag=tag)) as wheel:
            check_tags(wheel, "cp311-cp311-linux_x86_64")
    with (
        open_wheel(make_wheel(tmp_path, {}, tag="cp310-cp310-linux_x86_64")) as wheel,
        pytest.raises(BackendError, match="not fit"),
    ):
        check_tags(wheel, "cp311-cp311-linux_x86_64")


@pytest.mark.parametrize(
    ("tampered", "message"),
    [
        ({"a.py": "changed"}, "a.py does not match"),
        ({"b.py": ""}, "b.py has no hash"),
        ({"a.py": None}, "a.py, which is missing"),
    ],
)
def test_verify_finds_damage(tmp_path, cli, tampered, message):
    assert message in cli("verify", make_wheel(tmp_path, {"a.py": ""}, tampered=tampered), code=1)


def test_verify_refuses_a_truncated_file(tmp_path, cli):
    wheel = make_wheel(tmp_path, {"a.py": ""})
    wheel.write_bytes(wheel.read_bytes()[:-30])
    assert "not a sound wheel" in cli("verify", wheel, code=1)


@pytest.mark.parametrize("expected", [("other", None), ("demo", "2.0")])
def test_name_and_version_must_be_the_planned_ones(tmp_path, expected):
    with open_wheel(make_wheel(tmp_path, {})) as wheel:
        check_identity(wheel, Identity("Demo", "1", {}))
        with pytest.raises(BackendError, match="the plan expects"):
            check_identity(wheel, Identity(*expected, {}))


def test_an_error_of_our_own_is_not_blamed_on_the_wheel(tmp_path):
    with pytest.raises(json.JSONDecodeError), open_wheel(make_wheel(tmp_path, {})):
        json.loads("not JSON")


def test_a_rewritten_wheel_repeats_byte_for_byte_and_is_sound(tmp_path):
    built, name = make_wheel(tmp_path, {"demo/a.py": "text"}), "demo-1.0+mine-py3-none-any.whl"
    for folder in ("first", "second"):
        with open_wheel(built) as wheel:
            write_renamed(Renaming(wheel, name), tmp_path / folder / name)
    assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    with open_wheel(tmp_path / "first" / name) as wheel:
        check_record(wheel)
        record = wheel.archive.getinfo(wheel.record)
    assert (record.date_time[0], record.external_attr >> 16 & 0o777) == (1980, 0o644)
