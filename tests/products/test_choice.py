import contextlib
import os
from http.server import BaseHTTPRequestHandler

import pytest

import tfbackend
from rig import servers, tools, write
from rig.editable import GENERATED, HAND_WRITTEN, commit, committed_checkout, prebuilt_wheel
from rig.wheels import make_wheel
from tfbackend.errors import BackendError
from tfbackend.files import remove
from tfbackend.host.python import running_python
from tfbackend.products.editable.prebuilt import stored_wheel
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import python_with_pip

pytestmark = pytest.mark.venv

NIGHTLIES = [("tf_nightly", "2.21.0.dev20250308"), ("tf_nightly_cpu", "2.21.0.dev20250312")]
NIGHTLIES += [
    ("tf_nightly", "2.21.0.dev20250312"),
    ("tf_nightly", "2.20.0.dev20250310"),
    ("tf_nightly", "2.21.0.dev20250501"),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """An index, and a state folder, in which making the environment with pip takes seconds. Its Python is noisy."""
    folder = tmp_path_factory.mktemp("choice")
    for name, version in [*NIGHTLIES, ("tensorflow", "2.21.0"), ("tensorflow_cpu", "2.21.0rc1")]:
        prebuilt_wheel(folder / "index", name, version)
    python_with_pip(running_python().executable, Settings(), State.locate(folder))
    (site,) = folder.glob("v1/pythons/*/lib/*/site-packages")
    write(site, {"noise.pth": "import sys; print('Available versions: none', end='')\n"})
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


def test_with_no_nightly_near_the_nearest_release_that_imports_is_taken(chosen, tmp_path, monkeypatch, shared):
    commit(tmp_path / "checkout", "2025-08-01")
    write(tmp_path / "checkout", {"tensorflow/python/ops/math_ops.py": "from .gen_math_ops import add as reduce_sum"})
    older = HAND_WRITTEN | GENERATED | {"tensorflow/python/ops/gen_math_ops.py": ""}
    make_wheel(tmp_path / "older", older, "tensorflow_cpu", "2.21.0rc0")
    prebuilt_wheel(tmp_path / "older", version="2.19.0")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{shared}/index {tmp_path}/older")
    name, said = chosen()
    assert "Passed over tensorflow-cpu==2.21.0rc0. `import tensorflow` would fail" in said
    assert "Chose tensorflow-cpu==2.21.0rc1: the nearest release or candidate" in said
    settings = {"prebuilt": "auto", "state_dir": str(shared)}
    assert tfbackend.prepare_metadata_for_build_editable(str(tmp_path), settings) == "tensorflow-2.21.0rc1.dist-info"
    assert name == "tensorflow-2.21.0rc1-py3-none-any.whl"


def test_when_none_is_near_the_sources_own_date_is_tried_and_then_the_user_is_told(chosen, tmp_path, monkeypatch):
    for nightly in NIGHTLIES:
        prebuilt_wheel(tmp_path / "nightlies", *nightly)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "nightlies"))
    commit(tmp_path / "checkout", "2025-08-01")
    name, said = chosen()
    assert name is None
    assert "The nearest is tf-nightly==2.21.0.dev20250501, 92 days before" in said
    assert "The index has none after 2025-05-01, so it may be out of date" in said
    commit(tmp_path / "checkout", "2025-04-05")
    assert "Rebase onto the main branch" in chosen()[1]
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


@pytest.fixture
def index(chosen, monkeypatch):
    """Makes pip ask only a server on loopback, whose `reply` is given the package's name."""
    tools.run("git", "tag", "v2.21.0")
    for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_RETRIES", "0")
    end_headers = BaseHTTPRequestHandler.end_headers

    def as_html(handler):  # pip skips a page of no type.
        handler.send_header("Content-Type", "text/html")
        end_headers(handler)

    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", as_html)
    with contextlib.ExitStack() as stack:

        def serve(reply, variable="PIP_INDEX_URL"):
            url, _ = stack.enter_context(servers.web(lambda path: reply(path.strip("/"))))
            monkeypatch.setenv(variable, url)

        yield serve


def page(wheel):
    return f'<!DOCTYPE html><a href="/{wheel}">{wheel}</a>'.encode()


@pytest.mark.parametrize(
    ("cpu", "full", "expected"),
    [
        (401, 401, "asks for a login (HTTP 401)"),
        (403, page("tensorflow-2.21.0-py3-none-any.whl"), "The index is at fault:\n    Could not fetch URL"),
        (404, 503, "too many 503"),
        (page("login"), page("login"), "It may have answered with a login page"),
        (404, page("tensorflow-2.21.0-cp27-cp27m-win32.whl"), "Use a Python that the release supports"),
    ],
    ids=["401", "403", "503", "login page", "another Python"],
)
def test_an_index_that_fails_is_told_from_one_that_lacks_the_wheel(chosen, index, cpu, full, expected):
    index({"tensorflow-cpu": cpu, "tensorflow": full}.get)
    name, said = chosen()
    assert name is None
    assert expected in said
    assert "Traceback" not in said
    assert "Chose" not in said


def test_an_extra_index_that_fails_draws_a_warning(chosen, index, shared):
    wheel = prebuilt_wheel(shared / "served")
    served = {"tensorflow-cpu": page(wheel.name), wheel.name: wheel.read_bytes()}
    index(served.get)
    index(lambda _: 403, "PIP_EXTRA_INDEX_URL")
    name, said = chosen()
    assert name == "tensorflow-2.21.0-py3-none-any.whl"
    assert "One index failed, so only the others were searched for tensorflow-cpu" in said
    served.clear()
    assert stored_wheel("tensorflow-cpu==2.21.0", Settings(), State.locate(shared)).name == wheel.name  # Cached.


def test_a_download_names_the_index_that_failed(index, shared):
    index(lambda _: 429)
    with pytest.raises(BackendError, match=r"Could not fetch URL .* 429"):
        stored_wheel("tensorflow==2.20.0", Settings(), State.locate(shared))


def test_sources_that_no_longer_name_their_day_are_dated_by_their_files(chosen, tmp_path):
    root = tmp_path / "checkout"
    write(root, {"tensorflow/python/compat/compat.py": "_FORWARD_COMPATIBILITY_HORIZON = datetime.date(2026, 1, 16)\n"})
    remove(root / ".git")
    os.utime(root / "WORKSPACE", (1741435200, 1741435200))
    assert "Chose tf-nightly==2.21.0.dev20250308: the nearest nightly, from the same day as the date of" in chosen()[1]
