"""Remote caches and executors. Credentials reach Bazel through a helper that reads a variable."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from tfbackend.errors import BackendError
from tfbackend.plan.model import Facts, PlannedFile
from tfbackend.plan.options import Option, options
from tfbackend.secrets import login_in, without_login
from tfbackend.settings.model import Settings

# Bazel's own log leaves out the values of variables with such names.
CREDENTIALS = "TFBACKEND_AUTH_TOKEN"


def remote_options(facts: Facts) -> Iterator[Option]:
    settings = facts.settings
    if not services(settings):
        return
    if settings.remote_cache:
        yield Option(f"--remote_cache={without_login(settings.remote_cache)}", "remote_cache")
    if settings.remote_executor:
        yield Option(f"--remote_executor={without_login(settings.remote_executor)}", "remote_executor")
        # TensorFlow's own rc forces every action to run locally.
        yield from options("remote_executor", "--spawn_strategy=remote,local", "--remote_local_fallback")
    if settings.remote_instance_name:
        yield Option(f"--remote_instance_name={settings.remote_instance_name}", "remote_instance_name")
    if settings.remote_cache_read_only:
        yield Option("--remote_upload_local_results=false", "remote_cache_read_only")
    if facts.bazel.remote_flags_govern_disk_cache:
        yield Option("--incompatible_remote_results_ignore_disk", "the disk cache is still written")
    if helper := credential_helper(facts):
        yield from _helper_options(facts, helper)


def services(settings: Settings) -> list[str]:
    return [url for url in (settings.remote_executor, settings.remote_cache) if url]


def address(url: str) -> tuple[str, int] | None:
    """The host and port of a service, unless it is a Unix socket."""
    if url.startswith("unix:"):
        return None
    if "://" not in url:
        url = f"grpcs://{url}"  # As Bazel assumes.
    parts = urlsplit(without_login(url))
    usual_port = 443 if parts.scheme.endswith("s") else 80
    try:
        return parts.hostname or "", parts.port or usual_port
    except ValueError:
        raise BackendError(f"{parts.geturl()} has a port above 65535.", "Correct the URL.") from None


def credentials(settings: Settings) -> str | None:
    """The JSON that Bazel's credential helper prints: the headers for the remote service, if there are any."""
    if not services(settings):
        return None
    headers: dict[str, list[str]] = {}
    for url in services(settings):
        if login := login_in(url):
            headers["Authorization"] = [f"Basic {base64.b64encode(unquote(login).encode()).decode()}"]
    for name, value in settings.remote_headers:
        headers.setdefault(name, []).append(value)
    return json.dumps({"headers": headers}) if headers else None


def credential_helper(facts: Facts) -> PlannedFile | None:
    """The script that hands Bazel the credentials. Under a `bazel` typed by hand it has none to give."""
    if not credentials(facts.settings):
        return None
    if facts.host.system == "windows":
        script = f"@if defined {CREDENTIALS} (echo %{CREDENTIALS}%) else (echo {{}})\r\n"
        return PlannedFile(facts.state.generated / "credentials.bat", script, mode=0o755)
    script = f'#!/bin/sh\nread -r request\nnone={{}}\nprintf %s "${{{CREDENTIALS}:-$none}}"\n'
    return PlannedFile(facts.state.generated / "credentials.sh", script, mode=0o755)


def _helper_options(facts: Facts, helper: PlannedFile) -> Iterator[Option]:
    if not facts.bazel.has_credential_helper:
        raise BackendError(
            "Credentials are set for the remote service, but Bazel before 5.3 would print them in its log.",
            "Put the login in ~/.netrc, which Bazel reads for HTTP caches.",
        )
    flag = facts.bazel.credential_helper_flag
    # Scoped to these hosts, since the same helper would otherwise be asked about every download.
    addresses = [address(url) or ("localhost", 0) for url in services(facts.settings)]
    for host in dict.fromkeys(host for host, _ in addresses):
        yield Option(f"{flag}={host}={helper.path.as_posix()}", "remote_headers")
    yield Option(f"{flag}_cache_duration=10s", "a corrected credential is noticed")
