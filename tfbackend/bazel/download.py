"""Gets a missing Bazel, once."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from tfbackend import console, web
from tfbackend.bazel import conda
from tfbackend.bazel.find import INSTALL_IT_YOURSELF, OFFICIAL_ARCHITECTURES, PROGRAM, download_refusal, tries_conda
from tfbackend.errors import BackendError
from tfbackend.files import atomically, sha256
from tfbackend.secrets import without_login
from tfbackend.settings.model import Settings
from tfbackend.systems import this_architecture, this_system

_RELEASES = "https://github.com/bazelbuild/bazel/releases/download"
_TIMEOUT_SECONDS = 60


def download_bazel(version: str, settings: Settings, store: Path) -> Path:
    if refused := download_refusal(version, settings, this_architecture()):
        raise refused
    if tries_conda(settings):
        console.announce(f"Installing Bazel {version} from conda-forge into {store / version}")
        try:
            return conda.install(version, store / version)
        except BackendError as error:
            if settings.bazel_download != "auto" or this_architecture() not in OFFICIAL_ARCHITECTURES:
                raise
            console.warn(f"{error.problem}\nTrying the official release.")
    return _official(version, settings, store / version / PROGRAM)


def _official(version: str, settings: Settings, program: Path) -> Path:
    failures = []
    for url in _urls(version, settings.download_mirror):
        console.announce(f"Downloading {without_login(url)}")
        try:
            _fetch(url, program, settings.ca_certificates)
        except web.FAILURES as error:
            failures.append(f"    {without_login(url)}: {error}")
        else:
            return program
    raise BackendError(
        "\n".join([f"Bazel {version} could not be downloaded.", *failures]),
        f"Try again. Behind a proxy, set HTTPS_PROXY, `ca_certificates` or `download_mirror`. Or {INSTALL_IT_YOURSELF}",
    )


def _urls(version: str, mirror: str | None) -> list[str]:
    system, architecture = this_system().replace("macos", "darwin"), this_architecture()
    name = f"bazel-{version}-{system}-{OFFICIAL_ARCHITECTURES[architecture]}{Path(PROGRAM).suffix}"
    if base := os.environ.get("BAZELISK_BASE_URL"):
        return [f"{base.rstrip('/')}/{version}/{name}"]
    return web.mirror_first(f"{_RELEASES}/{version}/{name}", mirror)


def _fetch(url: str, program: Path, certificates: Path | None) -> None:
    with web.open_url(f"{url}.sha256", certificates, timeout=_TIMEOUT_SECONDS) as reply:
        published = re.match(rb"\s*([0-9a-fA-F]{64})\b", reply.read(4096))
    if not published:
        raise ValueError("its .sha256 file holds no checksum")
    with atomically(program) as scratch:
        with web.open_url(url, certificates, timeout=_TIMEOUT_SECONDS) as reply, scratch.open("wb") as file:
            shutil.copyfileobj(reply, file)
        if sha256(scratch) != published[1].decode().lower():
            raise ValueError("it does not match its SHA-256 checksum, so it was cut short or damaged")
        scratch.chmod(0o755)
