"""Gets a missing Bazel, once."""

from __future__ import annotations

import http.client
import os
import re
import shutil
import ssl
import urllib.request
from pathlib import Path

from tfbackend import console
from tfbackend.bazel import conda
from tfbackend.bazel.find import INSTALL_IT_YOURSELF, PROGRAM, download_refusal
from tfbackend.errors import BackendError
from tfbackend.files import atomically, sha256
from tfbackend.secrets import login_in, without_login
from tfbackend.settings.model import Settings
from tfbackend.systems import this_architecture, this_system

_RELEASES = "github.com/bazelbuild/bazel/releases/download"
_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "arm64"}
_TIMEOUT_SECONDS = 60


def download_bazel(version: str, settings: Settings, store: Path) -> Path:
    if refused := download_refusal(version, settings):
        raise refused
    source = settings.bazel_download
    if source == "conda-forge" or (source == "auto" and conda.client()):
        console.announce(f"Installing Bazel {version} from conda-forge into {store / version}")
        try:
            return conda.install(version, store / version)
        except BackendError as error:
            if source != "auto":
                raise
            console.warn(f"{error.problem}\nTrying the official release.")
    return _official(version, settings, store / version / PROGRAM)


def _official(version: str, settings: Settings, program: Path) -> Path:
    failures = []
    for url in _urls(version, settings.download_mirror):
        console.announce(f"Downloading {without_login(url)}")
        try:
            _fetch(url, program, settings.ca_certificates)
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"    {without_login(url)}: {error}")
        else:
            return program
    raise BackendError(
        "\n".join([f"Bazel {version} could not be downloaded.", *failures]),
        f"Try again. Behind a proxy, set HTTPS_PROXY, `ca_certificates` or `download_mirror`. Or {INSTALL_IT_YOURSELF}",
    )


def _urls(version: str, mirror: str | None) -> list[str]:
    system, architecture = this_system().replace("macos", "darwin"), this_architecture()
    if architecture not in _ARCHITECTURES:
        raise BackendError(
            f"There is no official Bazel for {architecture}.", f"Use conda-forge's, or {INSTALL_IT_YOURSELF}"
        )
    name = f"bazel-{version}-{system}-{_ARCHITECTURES[architecture]}{Path(PROGRAM).suffix}"
    if base := os.environ.get("BAZELISK_BASE_URL"):
        return [f"{base.rstrip('/')}/{version}/{name}"]
    place = f"{_RELEASES}/{version}/{name}"
    official = f"https://{place}"
    return [f"{mirror.rstrip('/')}/{place}", official] if mirror else [official]


def _fetch(url: str, program: Path, certificates: Path | None) -> None:
    if login_in(url):
        raise ValueError("a password in the URL is not supported")
    context = ssl.create_default_context()
    if certificates:
        context.load_verify_locations(cadata=certificates.read_text(encoding="utf-8-sig"))
    with urllib.request.urlopen(f"{url}.sha256", timeout=_TIMEOUT_SECONDS, context=context) as reply:
        published = re.match(rb"\s*([0-9a-fA-F]{64})\b", reply.read(4096))
    if not published:
        raise ValueError("its .sha256 file holds no checksum")
    with atomically(program) as scratch:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS, context=context) as reply,
            scratch.open("wb") as file,
        ):
            shutil.copyfileobj(reply, file)
        if sha256(scratch) != published[1].decode().lower():
            raise ValueError("it does not match its SHA-256 checksum, so it was cut short or damaged")
        scratch.chmod(0o755)
