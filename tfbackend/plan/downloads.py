"""Where Bazel's downloads come from: the network, a mirror, or a prefetched folder."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend import rcfile
from tfbackend.bundle import Bundle
from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, repo_env, requested_flags
from tfbackend.versions import Numbers

_DEFAULT_REGISTRY = "https://bcr.bazel.build"
# Newer Bazels keep unpacked repositories inside the store of downloads, unless they are told this.
_NO_CONTENTS_CACHE = "--repo_contents_cache="


def offline_options(facts: Facts, bundle: Bundle | None) -> Iterator[Option]:
    bazel = facts.bazel
    if bazel < (4,):
        raise BackendError("Bazel before 4 cannot be told to stay offline.", "Build with network, or through a proxy.")
    yield Option(f"--{'' if bazel >= (7,) else 'experimental_'}repository_disable_download", "offline")
    if rules := registry_block(facts):
        yield _downloader_config(facts, rules[0], "offline")
    if not facts.tree.hermetic_python:
        yield from _pip_out_of_isolation("offline")
    yield repo_env("PIP_NO_INDEX", "1", "offline")
    if bundle:
        yield repo_env("PIP_FIND_LINKS", bundle.packages.as_uri(), "offline")
        yield from cache_in(bundle, bazel)


def cache_in(bundle: Bundle, bazel: Numbers) -> Iterator[Option]:
    """Options that make a prefetched folder Bazel's store of downloads, and of nothing else."""
    yield Option(f"--repository_cache={bundle.downloads.as_posix()}", "offline")
    if bazel >= (8, 3):
        yield Option(_NO_CONTENTS_CACHE, "offline")


def downloader_rules(facts: Facts) -> tuple[Path, str] | None:
    """The path and text of the downloader's configuration, if there is one."""
    if facts.settings.offline:
        return registry_block(facts)
    mirror = facts.settings.download_mirror
    if not mirror:
        return None
    rules = f"rewrite (.*) {mirror.rstrip('/')}/$1\nrewrite (.*) $1\n"  # The mirror first, then the original.
    return facts.state.generated / f"mirror-{short_hash(rules)}.cfg", rules


def registry_block(facts: Facts) -> tuple[Path, str] | None:
    """Downloader rules that keep Bzlmod from its registries, which it asks even with downloads disabled."""
    flags = requested_flags(facts.settings, facts.tree, facts.host.system)
    if not rcfile.is_on(flags, "enable_bzlmod", default=facts.bazel >= (7,)):
        return None
    registries = rcfile.values(flags, "registry") or [_DEFAULT_REGISTRY]
    hosts = dict.fromkeys(re.findall(r"^https?://(?:[^/]*@)?([^/:]+)", "\n".join(registries), re.MULTILINE))
    rules = "".join(f"block {host}\n" for host in hosts)
    return facts.state.generated / f"offline-{short_hash(rules)}.cfg", rules


def _downloader_config(facts: Facts, path: Path, reason: str) -> Option:
    flag = "--downloader_config" if facts.bazel >= (8, 2) else "--experimental_downloader_config"
    return Option(f"{flag}={path.as_posix()}", reason)


def _pip_out_of_isolation(reason: str) -> Iterator[Option]:
    """rules_python runs pip with --isolated, which hides the user's index, certificates and pip.conf from it."""
    yield repo_env("RULES_PYTHON_PIP_ISOLATED", "0", reason)
    yield repo_env("PIP_REQUIRE_VIRTUALENV", "0", reason)  # A common line in pip.conf, and this pip has none.


def _repository_cache(facts: Facts) -> Iterator[Option]:
    flags = requested_flags(facts.settings, facts.tree, facts.host.system)
    named = rcfile.values(flags, "repository_cache")
    if not named:
        yield Option(f"--repository_cache={facts.state.downloads.as_posix()}", "state_dir")
    folder = facts.tree.root / named[-1] if named else facts.state.downloads
    in_checkout = facts.tree.root in folder.parents
    if facts.bazel >= (8, 3) and in_checkout and not rcfile.values(flags, "repo_contents_cache"):
        yield Option(_NO_CONTENTS_CACHE, "Bazel refuses one inside the checkout")


def trust_store(facts: Facts) -> Path | None:
    """Named after its content, so that new certificates restart the server. A PEM copy lies beside it."""
    return facts.state.generated / f"trust-{facts.host.certificates}.jks" if facts.host.certificates else None


def download_options(facts: Facts) -> Iterator[Option]:
    offline = facts.settings.offline
    bundle = Bundle(offline) if isinstance(offline, Path) else None
    if bundle is None:
        yield from _repository_cache(facts)
    if facts.tree.hermetic_python:
        yield from _pip_out_of_isolation("pip uses your index")
    if offline:
        yield from offline_options(facts, bundle)
    elif rules := downloader_rules(facts):
        if facts.bazel < (4,):
            raise BackendError("Bazel before 4 cannot use a `download_mirror`.", "Use a proxy, through HTTPS_PROXY.")
        yield _downloader_config(facts, rules[0], "download_mirror")
    if store := trust_store(facts):
        yield Option(f"--host_jvm_args=-Djavax.net.ssl.trustStore={store.as_posix()}", "ca_certificates", "startup")
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"):
            yield repo_env(variable, store.with_suffix(".pem"), "ca_certificates")
