"""Our own few requests. They go through the proxy that the environment names, as Bazel's do."""

from __future__ import annotations

import http.client
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import IO, NamedTuple

from tfbackend.secrets import login_in

FAILURES = (OSError, ValueError, http.client.HTTPException)
TIMEOUT_SECONDS = 10  # For a request that a build does not depend on.


class Probe(NamedTuple):
    is_missing: bool = False  # The server says that it has no such file.
    why_unreachable: str = ""


def open_url(url: str, certificates: Path | None, *, timeout: float) -> IO[bytes]:
    """`certificates` is a PEM file of more authorities to trust."""
    if login_in(url):
        raise ValueError("a password in the URL is not supported")
    context = ssl.create_default_context()
    if certificates:
        context.load_verify_locations(cadata=certificates.read_text(encoding="utf-8-sig"))
    reply: IO[bytes] = urllib.request.urlopen(url, timeout=timeout, context=context)
    return reply


def probe(url: str, certificates: Path | None) -> Probe:
    """Whether Bazel could get an answer. A refusal is one, and so is a certificate that only Bazel may trust."""
    try:
        open_url(url, certificates, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as answer:
        answer.close()
        return Probe(is_missing=answer.code == http.HTTPStatus.NOT_FOUND)
    except FAILURES as failure:
        reason = failure.reason if isinstance(failure, urllib.error.URLError) else failure
        return Probe(why_unreachable="" if isinstance(reason, ssl.SSLCertVerificationError) else str(reason))
    return Probe()


def mirror_first(url: str, mirror: str | None) -> list[str]:
    return [f"{mirror.rstrip('/')}/{url.partition('://')[2]}", url] if mirror else [url]
