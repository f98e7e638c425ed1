"""Takes snapshots of a build's options and sources, and tells what has changed between two of them."""

from __future__ import annotations

import json
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from tfbackend import console
from tfbackend.files import digest_of, last_changed, short_hash
from tfbackend.plan.model import Plan
from tfbackend.settings.model import DECLARATIONS, Recompiles
from tfbackend.tree.git import edited_files, untracked_files, walk_files
from tfbackend.tree.sources import can_affect_compiles

# Options that say how to build or report, and are in no compile's key. One that is not listed is taken to be.
_IN_NO_KEY = re.compile(
    r"--(no)?(experimental_|incompatible_)?(config|jobs|local_\w+|(disk|repository|repo_contents)_cache\w*|remote_\w+"
    r"|repository_disable_download|downloader_config|distdir|credential_helper\w*|\w*strategy|sandbox_\w+|bes_\w+"
    r"|(host_)?linkopt|verbose_\w+|keep_going|subcommands|announce_rc|color|curses|show_\w+|output_filter|profile"
    r"|explain|guard_against_concurrent_changes|inmemory_dotd_files|symlink_prefix|convenience_symlinks|(build|test)_\w+_filters)|-[ks]"
    r"|--repo_env=(WHEEL_NAME|PATH|HERMETIC_REQUIREMENTS_LOCK|\w*PIP_\w+|SSL_CERT_FILE|REQUESTS_CA_BUNDLE|GIT_SSL_CAINFO)"
)
_NAMED_BY_KEY = ("--action_env", "--host_action_env", "--repo_env", "--define")
_TOOLCHAIN = "the compiler, a standard header or one of `tools`"
_NO_CACHE = "the use of a cache"
_IN_WORDS = {
    "--action_env=TFBACKEND_TOOLCHAIN": _TOOLCHAIN,
    "--host_action_env=TFBACKEND_TOOLCHAIN": _TOOLCHAIN,
    "--repo_env=ABI_VERSION": _TOOLCHAIN,
    "--repo_env=HERMETIC_PYTHON_VERSION": "Python",
    "--repo_env=TF_PYTHON_VERSION": "Python",
    "--repo_env=PYTHON_BIN_PATH": "Python",
    "--action_env=PYTHON_BIN_PATH": "Python",
    "--copt=-DTFBACKEND_CPU": "the CPU",
}


class CompileOptions(NamedTuple):
    """The options that are in compiles' keys."""

    hashes: dict[str, str]  # A hash of each option's values, which may be secret, by the option's name.
    settings: dict[str, Any]  # Those that can recompile and are not at their defaults.

    def changes_since(self, earlier: CompileOptions) -> list[str]:
        """Why compiles may differ, in words: the settings that changed, or failing that the options."""
        options = _differing(earlier.hashes, self.hashes)
        if not options:
            return []
        if settings := _differing(earlier.settings, self.settings):
            return [f"`{name}` changed from {earlier._shown(name)} to {self._shown(name)}" for name in settings]
        return [f"{console.short_list(list(dict.fromkeys(_IN_WORDS.get(name, name) for name in options)))} changed"]

    def forgets_actions_of(self, earlier: CompileOptions) -> bool:
        """Whether Bazel will pass over its finished actions, though their commands are the same."""
        return (_NO_CACHE in self.hashes) != (_NO_CACHE in earlier.hashes)

    def _shown(self, setting: str) -> str:
        return json.dumps(self.settings[setting]) if setting in self.settings else "its default"


def compile_options(plan: Plan) -> CompileOptions:
    values: dict[str, list[str]] = {"Bazel's version": [str(plan.facts.bazel)]}
    for flag in plan.options.flags:
        if not _IN_NO_KEY.fullmatch(_name(flag)):
            values.setdefault(_name(flag), []).append(flag)
    has_cache = any(map(plan.options.last, ("disk_cache", "remote_cache", "remote_executor")))
    if plan.facts.bazel.forgets_actions_when_caching_changes and not has_cache:
        values[_NO_CACHE] = []
    settings = plan.facts.settings
    given = {
        name: value
        for name, value in settings.shown().items()
        if DECLARATIONS[name].recompiles is not Recompiles.NOTHING
        and getattr(settings, name) != DECLARATIONS[name].value
    }
    return CompileOptions({name: short_hash(*flags) for name, flags in values.items()}, given)


def _name(flag: str) -> str:
    """An option's name: `--copt` for `--copt=-O2`, and `--define=a` for `--define=a=1`."""
    name, _, value = flag.partition("=")
    with_key = f"{name}={value.partition('=')[0]}"
    return with_key if name in _NAMED_BY_KEY or with_key in _IN_WORDS else name


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


class Snapshot(NamedTuple):
    time: float
    commit: str | None
    edited: dict[str, str]  # The hash of each file that differed from the commit.

    def has_same_files(self, other: Snapshot) -> bool:
        return (self.commit, self.edited) == (other.commit, other.edited)


def take_snapshot(root: Path, commit: str | None) -> Snapshot:
    started = time.time()
    edited = _sources_unlike(root, commit)
    if edited is None:
        return Snapshot(started, None, {})
    return Snapshot(started, commit, {name: digest_of(root / name) for name in edited})


def tracked_changes(root: Path, then: Snapshot, now: Snapshot) -> set[str] | None:
    """The tracked files whose content differs between two snapshots, or None where git cannot tell."""
    differing = set(now.edited) if now.commit and now.commit == then.commit else _sources_unlike(root, then.commit)
    if differing is None:
        return None
    same_edits = {
        name for name, digest in then.edited.items() if now.edited.get(name, digest_of(root / name)) == digest
    }
    return (differing | then.edited.keys()) - same_edits


def all_changes(root: Path, then: Snapshot, now: Snapshot, skipped: set[Path]) -> set[str]:
    """The files that have changed. Those that git does not know are judged by their times, which is slow."""
    tracked = tracked_changes(root, then, now)
    others = list(walk_files(root, root, skipped)) if tracked is None else untracked_files(root)
    touched = {name for name in others if can_affect_compiles(name) and last_changed(root / name) > then.time}
    return touched | (tracked or set())


def _sources_unlike(root: Path, commit: str | None) -> set[str] | None:
    edited = edited_files(root, commit) if commit else None
    return None if edited is None else set(filter(can_affect_compiles, edited))
