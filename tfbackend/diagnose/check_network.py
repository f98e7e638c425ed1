"""Checks, before a first build, that its downloads can be reached. Bazel may wait many minutes for each."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tfbackend import web
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.plan.model import Facts
from tfbackend.plan.rewriting import logins_by_host, web_indexes
from tfbackend.rc_syntax import is_on
from tfbackend.settings.model import Settings

# TensorFlow asks its own mirror for each archive, and then the original, which is nearly always on GitHub.
SOURCES = ("https://storage.googleapis.com/", "https://github.com/")
_OTHER_WAYS = ("distdir", "repository_cache", "vendor_dir", "experimental_remote_downloader", "remote_downloader")
_FIX = "Set HTTPS_PROXY (with http://), `download_mirror`, or `offline` with a prefetched folder."


def check_network(context: CheckContext) -> Iterator[Finding]:
    yield from _check_indexes(context.plan.facts)
    yield from _check_hosts(context.plan.facts)


def _check_hosts(facts: Facts) -> Iterator[Finding]:
    settings = facts.settings
    has_downloaded = (facts.state.downloads / "content_addressable").exists()
    if not facts.tree.features.full_size or settings.offline or has_downloaded:
        return
    if _downloads_nothing(facts) or _downloads_another_way(facts):
        return
    if settings.download_mirror and not _why_unreachable(settings.download_mirror, settings):
        yield ok("The mirror answers.")
        return
    with ThreadPoolExecutor() as pool:
        reasons = list(pool.map(lambda url: _why_unreachable(url, settings), SOURCES))
    silent = ", ".join(f"{urlsplit(url).hostname} ({why})" for url, why in zip(SOURCES, reasons) if why)
    if all(reasons):
        yield error(f"The build has to download its dependencies, and cannot reach {silent}.", _FIX)
    elif silent:
        yield warning(f"The build downloads from {silent} too, which cannot be reached.", _FIX)
    elif settings.download_mirror:
        yield warning("`download_mirror` cannot be reached, and Bazel will try it first for each file.", "Correct it.")
    else:
        yield ok("The hosts of the downloads answer.")


def _downloads_another_way(facts: Facts) -> bool:
    """Whether the user has given Bazel a source or a proxy that we would not find."""
    requested = facts.requested()
    rules = [*requested.values("downloader_config"), *requested.values("experimental_downloader_config")]
    has_own_rules = any(name not in facts.tree.bazelrc for name in rules)
    startup = [word for line in facts.tree.rc if line.scope == "startup" for word in line.words]
    may_name_proxy = (*startup, *facts.settings.startup_flags, *requested.variables)
    has_own_proxy = any("proxy" in word.lower() for word in may_name_proxy)
    return has_own_rules or has_own_proxy or any(map(requested.values, _OTHER_WAYS))


def _downloads_nothing(facts: Facts) -> bool:
    flags = [flag.replace("experimental_", "", 1) for flag in facts.requested().flags]
    return not is_on(flags, "fetch", default=True) or is_on(flags, "repository_disable_download", default=False)


def _why_unreachable(url: str, settings: Settings) -> str:
    return web.probe(url, settings.ca_certificates).why_unreachable


def _check_indexes(facts: Facts) -> Iterator[Finding]:
    """Where Bazel asks the package index itself, it can follow only a part of what pip is told."""
    if facts.settings.offline or not facts.tree.dependencies.bazel_asks_pypi:
        return
    if facts.host.environ.get("PIP_NO_INDEX") or len(web_indexes(facts)) < len(facts.host.indexes):
        yield warning(
            "pip is told to take packages from a folder, but this tree has Bazel get them, and only from a server.",
            "Serve the folder as an index, or use `offline` with a prefetched folder.",
        )
    for host, logins in logins_by_host(facts).items():
        if len(set(logins)) > 1:
            yield warning(
                f"Your indexes on {host} have different logins, and Bazel can send only the first.",
                "Give them a login that serves all.",
            )
