"""Metadata, checks, prebuilt editables and the SDK, on small wheels."""

import pytest

from rig.wheels import make_wheel
from tfbackend.errors import BackendError
from tfbackend.products.wheelfile import check_identity, check_tags, open_wheel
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
