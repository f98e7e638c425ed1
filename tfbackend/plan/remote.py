"""Remote caches and executors."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from tfbackend.errors import BackendError
from tfbackend.plan.credentials import Credentials, login_header
from tfbackend.plan.model import Facts
from tfbackend.plan.options import Option, options
from tfbackend.secrets import login_in, without_login
from tfbackend.settings.model import Settings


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
    if credentials(facts) and not facts.bazel.has_credential_helper:
        raise BackendError(
            "Credentials are set for the remote service, but Bazel before 5.3 would print them in its log.",
            "Put the login in ~/.netrc, which Bazel reads for HTTP caches.",
        )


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


def credentials(facts: Facts) -> list[Credentials]:
    """The headers for the remote service, if there are any."""
    urls = services(facts.settings)
    headers: dict[str, list[str]] = {}
    for login in filter(None, map(login_in, urls)):
        headers |= login_header(login)
    for name, value in facts.settings.remote_headers:
        headers.setdefault(name, []).append(value)
    if not urls or not headers:
        return []
    hosts = [host for host, _ in (address(url) or ("localhost", 0) for url in urls)]
    return [Credentials("credentials", "TFBACKEND_AUTH_TOKEN", hosts, headers, "remote_headers")]
