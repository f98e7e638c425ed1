"""Reads the list of CUDA downloads where a tree really gets it: in the rules_ml_toolchain that it pins.

The archive is small, and is taken from Bazel's stores if it is there, or else from the mirror or its own addresses.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator

from tfbackend import web
from tfbackend.files import MAX_TEXT_BYTES, read_text
from tfbackend.plan.model import Facts
from tfbackend.state.bundle import offline_bundle
from tfbackend.state.cache import Cache
from tfbackend.tree.cuda_list import LIST_NAME, parse_cuda_list
from tfbackend.tree.dependencies import TOOLCHAIN_RULES, Archive


def with_cuda_offer(facts: Facts, cache: Cache) -> Facts:
    """The facts with that list, if the build is for CUDA and the list can be had."""
    tree = facts.tree
    archive = tree.dependencies.toolchain_rules
    if not facts.settings.cuda or tree.cuda_list.is_complete or archive is None:
        return facts
    if folder := facts.requested().overrides(tree.root).get(TOOLCHAIN_RULES):
        text = next(map(read_text, sorted(folder.rglob(LIST_NAME))), "")
    else:
        text = cache.get(("list of CUDA", archive.sha256), lambda: _list_in(archive, facts))
    return facts._replace(pinned_cuda_list=parse_cuda_list(text, tree.bazelrc, is_complete=True)) if text else facts


def _list_in(archive: Archive, facts: Facts) -> str:
    for content in _copies_of(archive, facts):
        if hashlib.sha256(content).hexdigest() == archive.sha256 and tarfile.is_tarfile(io.BytesIO(content)):
            with tarfile.open(fileobj=io.BytesIO(content)) as files:
                lists = (files.extractfile(each) for each in files if posixpath.basename(each.name) == LIST_NAME)
                return next((file.read().decode() for file in lists if file), "")
    return ""


def _copies_of(archive: Archive, facts: Facts) -> Iterator[bytes]:
    """Those on this machine, and then those on the network."""
    settings, requested, root = facts.settings, facts.requested(), facts.tree.root
    bundle = offline_bundle(settings)
    stores = [bundle and bundle.downloads, requested.folder("repository_cache", root), facts.state.downloads]
    paths = [store / "content_addressable/sha256" / archive.sha256 / "file" for store in stores if store]
    paths += [root / folder / posixpath.basename(url) for folder in requested.values("distdir") for url in archive.urls]
    for path in paths:
        with contextlib.suppress(OSError):
            yield path.read_bytes()
    urls = [each for url in archive.urls for each in web.mirror_first(url, settings.download_mirror)]
    for url in [] if settings.offline else urls:
        with (
            contextlib.suppress(*web.FAILURES),
            web.open_url(url, settings.ca_certificates, timeout=web.TIMEOUT_SECONDS) as reply,
        ):
            yield reply.read(MAX_TEXT_BYTES)
