import hashlib
import os

import pytest

from rig import servers
from tfbackend.bazel.download import download_bazel
from tfbackend.errors import BackendError
from tfbackend.settings.model import Settings

BINARY = b"#!/bin/sh\necho bazel 7.4.1\n"


def release(binary=BINARY):
    return lambda path: (
        f"{hashlib.sha256(BINARY).hexdigest()}  bazel\n".encode() if path.endswith(".sha256") else binary
    )


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def download(tmp_path):
    return lambda **given: download_bazel("7.4.1", Settings(bazel_download="official", **given), tmp_path / "store")


def test_a_mirror_serves_the_release(download):
    with servers.web(release()) as (url, asked):
        program = download(download_mirror=url)
    assert program.read_bytes() == BINARY
    assert os.access(program, os.X_OK)
    assert asked[1].startswith("/github.com/bazelbuild/bazel/releases/download/7.4.1/bazel-7.4.1-")


@pytest.mark.parametrize(
    "reply",
    [release((BINARY[:9], len(BINARY))), release(b"other"), release(503), lambda _: b"<html>Please log in"],
    ids=["truncated", "corrupt", "busy", "portal"],
)
def test_a_bad_reply_leaves_nothing(download, tmp_path, monkeypatch, reply):
    with servers.web(reply) as (url, _):
        monkeypatch.setenv("BAZELISK_BASE_URL", url)
        with pytest.raises(BackendError, match="could not be downloaded"):
            download()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_proxy_is_honoured(download, monkeypatch):
    origin = f"http://127.0.0.1:{servers.free_port()}"
    with servers.web(release()) as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("BAZELISK_BASE_URL", origin)
        download()
    assert asked[0].startswith(f"{origin}/7.4.1/")


def test_a_company_authority_is_trusted_only_when_named(download, tmp_path, monkeypatch):
    certificate = servers.self_signed(tmp_path)
    with servers.web(release(), certificate) as (url, _):
        monkeypatch.setenv("BAZELISK_BASE_URL", url)
        with pytest.raises(BackendError, match="CERTIFICATE_VERIFY_FAILED"):
            download()
        assert download(ca_certificates=certificate).exists()
