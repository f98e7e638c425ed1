"""Our own few requests. They go through the proxy that the environment names, as Bazel's do."""

from __future__ import annotations

import http.client
import ssl
import urllib.request
from pathlib import Path
from typing import IO

from tfbackend.secrets import login_in

FAILURES = (OSError, ValueError, http.client.HTTPException)


def open_url(url: str, certificates: Path | None, *, timeout: float) -> IO[bytes]:
    """`certificates` is a PEM file of more authorities to trust."""
    if login_in(url):
        raise ValueError("a password in the URL is not supported")
    context = ssl.create_default_context()
    if certificates:
        context.load_verify_locations(cadata=certificates.read_text(encoding="utf-8-sig"))
    reply: IO[bytes] = urllib.request.urlopen(url, timeout=timeout, context=context)
    return reply


def mirror_first(url: str, mirror: str | None) -> list[str]:
    return [f"{mirror.rstrip('/')}/{url.partition('://')[2]}", url] if mirror else [url]
