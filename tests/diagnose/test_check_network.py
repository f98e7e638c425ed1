import base64

import pytest

from rig import servers, write
from rig.hosts import LINUX, found, plan_for
from rig.trees import FULL_SIZE
from tfbackend.diagnose import check_network


@pytest.fixture
def network(tree, tmp_path, monkeypatch):
    """What the check says, given the hosts that a tree downloads from."""

    def check(*sources, **settings):
        monkeypatch.setattr(check_network, "SOURCES", sources)
        return found("network", plan_for(tree(extra=FULL_SIZE), state_dir=str(tmp_path / "state"), **settings))

    return check


def test_a_first_build_needs_some_host_to_answer(network):
    closed = f"http://127.0.0.1:{servers.free_port()}"
    with servers.web(lambda _: 403) as (url, _):
        assert network(url, url).startswith("ok")
        assert network(url, closed).startswith("warning")
        assert network(closed, download_mirror=url).startswith("ok")
        assert network(url, download_mirror=closed).startswith("warning: `download_mirror` cannot be reached")
    assert "error: The build has to download its dependencies, and cannot reach 127.0.0.1" in network(closed, closed)


def test_nothing_is_asked_where_the_files_may_come_another_way(network, tmp_path):
    with servers.web(lambda _: None) as (url, asked):
        network(url, offline="true")
        network(url, bazel_flags="--distdir=/archives")
        network(url, bazel_flags="--nofetch")
        network(url, bazel_flags="--experimental_repository_disable_download")
        network(url, bazel_flags="--repo_env=HTTPS_PROXY=http://proxy.test")
        write(tmp_path, {"state/v1/downloads/content_addressable/sha256/0/file": ""})
        network(url)
    assert not asked


def test_what_bazel_cannot_do_with_an_index_is_said(tree):
    root = tree("master", {"MODULE.bazel": 'bazel_dep(name = "rules_python", version = "2.4.5")'})
    folder = LINUX._replace(indexes=("file:///wheels",))
    assert "only from a server" in found("network", plan_for(root, folder))
    assert not found("network", plan_for(root, folder, offline="true"))
    two = plan_for(root, LINUX._replace(indexes=("https://a:first@git.test/1", "https://b:second@git.test/2")))
    assert "on git.test have different logins" in found("network", two)
    assert base64.b64encode(b"a:first").decode() in two.environment["TFBACKEND_INDEX_TOKEN_0"]
