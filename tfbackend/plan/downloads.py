"""Where Bazel's downloads come from: the network, a mirror, or a prefetched folder."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel.features import BazelFeatures
from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FILE, short_hash
from tfbackend.plan.model import Facts, PlannedFile
from tfbackend.plan.options import Option, repo_env
from tfbackend.plan.rewriting import registries, rewriting_rules
from tfbackend.state.bundle import Bundle, offline_bundle

# Newer Bazels keep unpacked repositories inside the store of downloads, unless they are told this.
_NO_CONTENTS_CACHE = "--repo_contents_cache="


def download_options(facts: Facts) -> Iterator[Option]:
    bundle = offline_bundle(facts.settings)
    if bundle is None:
        yield from _repository_cache(facts)
    if facts.tree.features.hermetic_python:
        yield from _expose_pip_config(facts, "pip uses your index")
    if facts.settings.offline:
        yield from offline_options(facts, bundle)
    elif rules := downloader_rules(facts):
        if not facts.bazel.controls_downloads:
            raise BackendError("Bazel before 4 cannot use a `download_mirror`.", "Use a proxy, through HTTPS_PROXY.")
        reason = "download_mirror" if facts.settings.download_mirror else "Bazel asks your index"
        yield Option(f"{facts.bazel.downloader_config_flag}={rules.path.as_posix()}", reason)
    if store := trust_store(facts):
        yield Option(f"--host_jvm_args=-Djavax.net.ssl.trustStore={store.as_posix()}", "ca_certificates", "startup")
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"):
            yield repo_env(variable, store.with_suffix(".pem"), "ca_certificates")


def offline_options(facts: Facts, bundle: Bundle | None) -> Iterator[Option]:
    bazel = facts.bazel
    if not bazel.controls_downloads:
        raise BackendError("Bazel before 4 cannot be told to stay offline.", "Build with network, or through a proxy.")
    yield Option(bazel.disable_download_flag, "offline")
    if rules := registry_block(facts):
        yield Option(f"{bazel.downloader_config_flag}={rules.path.as_posix()}", "offline")
    if not facts.tree.features.hermetic_python:  # Such a tree has these already.
        yield from _expose_pip_config(facts, "offline")
    yield repo_env("PIP_NO_INDEX", "1", "offline")
    if bundle:
        yield repo_env("PIP_FIND_LINKS", bundle.packages.as_uri(), "offline")
        yield from cache_in(bundle, bazel)


def cache_in(bundle: Bundle, bazel: BazelFeatures) -> Iterator[Option]:
    """Options that make a prefetched folder Bazel's store of downloads, and of nothing else."""
    yield Option(f"--repository_cache={bundle.downloads.as_posix()}", "offline")
    if bazel.has_contents_cache:
        yield Option(_NO_CONTENTS_CACHE, "offline")


def downloader_rules(facts: Facts) -> PlannedFile | None:
    """The downloader's configuration, if it needs one."""
    if facts.settings.offline:
        return registry_block(facts)
    if rules := rewriting_rules(facts):
        return PlannedFile(facts.state.generated / f"mirror-{short_hash(rules)}.cfg", rules, PRIVATE_FILE)
    return None


def registry_block(facts: Facts) -> PlannedFile | None:
    """Downloader rules that keep Bzlmod from its registries, which it asks even with downloads disabled."""
    if not facts.tree.dependencies.bzlmod:
        return None
    # Only a host can be blocked. A registry's may have archives too, and Bazel needs their addresses for their type.
    addresses = (re.escape(url.partition("://")[2]) for url in registries(facts))
    rules = "".join(rf"rewrite {address}/.*\.(bazel|json) offline.invalid/$0" + "\n" for address in addresses)
    rules += "block offline.invalid\n"
    return PlannedFile(facts.state.generated / f"offline-{short_hash(rules)}.cfg", rules)


def trust_store(facts: Facts) -> Path | None:
    """The JVM's trust store, with a PEM copy beside it. Named after its content, a new one restarts the server."""
    return facts.state.generated / f"trust-{facts.host.certificates}.jks" if facts.host.certificates else None


def _repository_cache(facts: Facts) -> Iterator[Option]:
    requested = facts.requested()
    if named := requested.values("repository_cache"):
        folder = facts.tree.root / named[-1]
    else:
        folder = facts.state.downloads
        yield Option(f"--repository_cache={folder.as_posix()}", "state_dir")
    in_checkout = facts.tree.root in folder.parents
    if facts.bazel.has_contents_cache and in_checkout and not requested.values("repo_contents_cache"):
        yield Option(_NO_CONTENTS_CACHE, "Bazel refuses one inside the checkout")


def _expose_pip_config(facts: Facts, reason: str) -> Iterator[Option]:
    """Options that show the user's index, certificates and pip.conf to the pip that rules_python runs."""
    if facts.tree.dependencies.bazel_asks_pypi:  # No pip is run, and this variable makes rules_python 2.3 fail.
        return
    yield repo_env("RULES_PYTHON_PIP_ISOLATED", "0", reason)
    yield repo_env("PIP_REQUIRE_VIRTUALENV", "0", reason)  # A common line in pip.conf, and this pip has none.
