"""Finds the module registries that `download_mirror` does not serve.

For an archive, Bazel falls back from the mirror to the original. For a registry's files it tries only the first.
"""

from __future__ import annotations

from tfbackend import web
from tfbackend.plan.model import Facts
from tfbackend.plan.rewriting import registries
from tfbackend.settings.model import Settings


def with_mirror_examined(facts: Facts) -> Facts:
    settings = facts.settings
    if not settings.download_mirror or settings.offline:
        return facts
    return facts._replace(not_on_mirror=tuple(url for url in registries(facts) if not _is_on_mirror(url, settings)))


def _is_on_mirror(registry: str, settings: Settings) -> bool:
    url = web.mirror_first(f"{registry}/bazel_registry.json", settings.download_mirror)[0]
    answer = web.probe(url, settings.ca_certificates)
    return not answer.is_missing and not answer.why_unreachable
