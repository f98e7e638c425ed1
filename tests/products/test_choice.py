import os

import pytest

import tfbackend
from rig import tools, write
from rig.editable import commit, committed_checkout, prebuilt_wheel

NIGHTLIES = [("tf_nightly", "2.21.0.dev20250308"), ("tf_nightly_cpu", "2.21.0.dev20250312")]
NIGHTLIES += [
    ("tf_nightly", "2.21.0.dev20250312"),
    ("tf_nightly", "2.20.0.dev20250310"),
    ("tf_nightly", "2.21.0.dev20250501"),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """An index, and a state folder, in which making the environment with pip takes seconds."""
    folder = tmp_path_factory.mktemp("choice")
    for name, version in [*NIGHTLIES, ("tensorflow", "2.21.0"), ("tensorflow_cpu", "2.21.0rc1")]:
        prebuilt_wheel(folder / "index", name, version)
    return folder


@pytest.fixture
def chosen(shared, tmp_path, monkeypatch, capsys):
    for name, value in {
        "PIP_NO_INDEX": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": f"{shared}/index",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(committed_checkout(tmp_path / "checkout"))

    def install():
        settings = {"prebuilt": "Auto", "state_dir": str(shared)}
        try:
            name = tfbackend.build_editable(str(tmp_path / "out"), settings)
        except SystemExit:
            name = None
        return name, capsys.readouterr().err

    return install


def test_a_branch_gets_the_nightly_nearest_to_its_fork(chosen, tmp_path):
    tools.run("git", "checkout", "-b", "mine")
    commit(tmp_path / "checkout", "2025-05-01")
    name, said = chosen()
    assert "Chose tf-nightly-cpu==2.21.0.dev20250312: the nearest nightly, 2 days after" in said
    assert name == "tensorflow-2.21.0.dev20250312-py3-none-any.whl"


@pytest.mark.parametrize(
    ("tag", "wheel"), [("v2.21.0", "tensorflow==2.21.0"), ("v2.21.0-rc1", "tensorflow-cpu==2.21.0rc1")]
)
def test_a_tag_gets_its_release(chosen, tmp_path, tag, wheel):
    tools.run("git", "tag", tag)
    commit(tmp_path / "checkout", "2025-05-01")
    assert f"Chose {wheel}: the release of {tag}, 1 commit behind" in chosen()[1]


def test_when_none_is_near_the_sources_own_date_is_tried_and_then_the_user_is_told(chosen, tmp_path):
    commit(tmp_path / "checkout", "2025-08-01")
    name, said = chosen()
    assert name is None
    assert "The nearest is tf-nightly==2.21.0.dev20250501, 92 days before" in said
    assert "Rebase onto the main branch" in said
    horizon = "_FORWARD_COMPATIBILITY_HORIZON = datetime.date(2025, 3, 8)\n"
    write(tmp_path, {"checkout/tensorflow/python/compat/compat.py": horizon})
    assert "Chose tf-nightly==2.21.0.dev20250308: the nearest nightly, from the same day as" in chosen()[1]


def test_a_tag_of_ones_own_is_no_release(chosen):
    tools.run("git", "tag", "v2.21.0-rc1-mine")
    assert "the nearest nightly" in chosen()[1]


def test_offline_is_named_as_the_cause(chosen, monkeypatch):
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setenv("TFBUILD_OFFLINE", "true")
    assert "but `offline` is on" in chosen()[1]
