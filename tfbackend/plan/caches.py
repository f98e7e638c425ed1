"""Where outputs and cached results live on this machine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend.files import short_hash
from tfbackend.plan.model import Facts
from tfbackend.plan.options import Option
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State

_SDIST_IDLE_SECONDS = 15


def disk_cache(settings: Settings, state: State) -> Path | None:
    if isinstance(settings.disk_cache, Path):
        return settings.disk_cache
    return state.disk_cache if settings.disk_cache else None


def is_given_at_startup(facts: Facts, name: str) -> bool:
    """Whether the user gives Bazel this startup option, in an rc file or in `startup_flags`."""
    words = [word for line in facts.tree.rc if line.scope == "startup" for word in line.words]
    return any(word.partition("=")[0] == f"--{name}" for word in (*words, *facts.settings.startup_flags))


def output_base(facts: Facts) -> Path | None:
    """The folder for this tree's outputs, or None where the user chose a place."""
    tree = facts.tree
    if is_given_at_startup(facts, "output_base") or is_given_at_startup(facts, "output_user_root"):
        return None
    if tree.sdist_identity:  # An sdist is unpacked somewhere new each time, so it goes by its name.
        label, key = "sdist", short_hash(f"sdist {tree.sdist_identity.name}")[:8]
    else:
        label, key = re.sub(r"[^A-Za-z0-9]", "", tree.root.name)[:20], short_hash(tree.root)[:8]
    name = key if facts.host.system == "windows" else f"{label}-{key}"  # MSVC needs short paths.
    return facts.state.outputs / name


def cache_options(facts: Facts) -> Iterator[Option]:
    settings, state = facts.settings, facts.state
    if base := output_base(facts):
        yield Option(f"--output_base={base.as_posix()}", "state_dir", "startup")
    away_from_home = settings.state_dir or state.is_fallback or facts.host.system == "windows"
    if away_from_home and not is_given_at_startup(facts, "output_user_root"):
        yield Option(f"--output_user_root={state.unpacked_bazels.as_posix()}", "state_dir", "startup")
    if facts.tree.sdist_identity:
        yield Option(f"--max_idle_secs={_SDIST_IDLE_SECONDS}", "the sdist is about to be deleted", "startup")
    if folder := disk_cache(settings, state):
        yield Option(f"--disk_cache={folder.as_posix()}", "disk_cache")
    yield Option(facts.bazel.guard_flag, "an edit during a build stays out of the caches")
    if facts.bazel.keeps_lists_of_inputs_in_memory:
        yield Option("--noexperimental_inmemory_dotd_files", "a changed system header is noticed")
    if facts.bazel.leaves_cached_outputs_unfetched:
        # The legacy script, the SDK and tests that are run by hand read them.
        yield Option("--remote_download_outputs=all", "outputs stay usable when a cache is pruned")
