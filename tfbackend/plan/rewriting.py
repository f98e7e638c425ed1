"""Rules for Bazel's downloader, which send it to a mirror or to the user's package index.

Bazel tries the result of every rule that matches an address, in order, and the address itself only if none does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urljoin, urlsplit

from tfbackend.host.indexes import PYPI
from tfbackend.plan.credentials import Credentials, login_header
from tfbackend.plan.model import Facts
from tfbackend.secrets import login_in, without_login

_DEFAULT_REGISTRY = "https://bcr.bazel.build"


def rewriting_rules(facts: Facts) -> str:
    """The text of the downloader's file, if we need one. Bazel takes only one, so it holds the tree's rules too."""
    mirror, for_indexes = facts.settings.download_mirror, "".join(_index_rules(facts))
    if not mirror and not for_indexes:
        return ""
    others = f"{for_indexes}{facts.tree.dependencies.downloader_rules}\n"
    if not mirror:
        return others
    unless_absent = _unless(f"{re.escape(url.partition('://')[2])}/.*" for url in facts.not_on_mirror)
    unless_rewritten = _unless(re.findall(r"^\s*rewrite\s+(\S+)", others, re.MULTILINE))
    return f"rewrite {unless_absent}(.*) {_literal(mirror.rstrip('/'))}/$1\n{others}rewrite {unless_rewritten}.* $0\n"


def registries(facts: Facts) -> list[str]:
    """The module registries that Bazel will ask over the network."""
    named = facts.requested().values("registry") or [_DEFAULT_REGISTRY]
    urls = [without_login(url).rstrip("/") for url in named if url.startswith(("http://", "https://"))]
    return urls if facts.tree.dependencies.bzlmod else []


def index_credentials(facts: Facts) -> list[Credentials]:
    return [
        Credentials(f"index-{number}", f"TFBACKEND_INDEX_TOKEN_{number}", [host], login_header(logins[0]), "your index")
        for number, (host, logins) in enumerate(logins_by_host(facts).items())
    ]


def logins_by_host(facts: Facts) -> dict[str, list[str]]:
    logins: dict[str, list[str]] = {}
    for url in _indexes(facts):
        if login := login_in(url):
            logins.setdefault(urlsplit(without_login(url)).hostname or "", []).append(login)
    return logins


def web_indexes(facts: Facts) -> list[str]:
    """The user's indexes, less the folders, to which Bazel cannot be sent."""
    return [url for url in facts.host.indexes if url.startswith(("http://", "https://"))]


def _indexes(facts: Facts) -> list[str]:
    """The indexes for Bazel to ask in PyPI's place."""
    usable = web_indexes(facts)
    return [] if usable == [PYPI] or facts.settings.offline else usable


def _index_rules(facts: Facts) -> Iterator[str]:
    for index in map(without_login, _indexes(facts)):
        yield rf"rewrite pypi\.org/simple/(.*) {_literal(index)}/$1" + "\n"
        # rules_python takes the page for PyPI's, and so looks there for a file at `../../name` or at `/name`.
        for folder in dict.fromkeys((urljoin(index, "."), urljoin(index, "/"))):
            yield rf"rewrite pypi\.org/(?!simple/)(.*) {_literal(folder)}$1" + "\n"


def _unless(patterns: Iterable[str]) -> str:
    """What to put before a pattern, so that it matches no address that one of these does."""
    any_of_them = "|".join(patterns)
    return f"(?!(?:{any_of_them})$)" if any_of_them else ""


def _literal(url: str) -> str:
    return url.replace("\\", "\\\\").replace("$", r"\$")
