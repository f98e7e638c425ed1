"""How much of the machine a build may take, and where its outputs and cached results go."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend import rc_syntax
from tfbackend.files import short_hash
from tfbackend.plan.model import Facts, MemoryWatch
from tfbackend.plan.options import EffectiveOptions, Option, as_lines, user_options
from tfbackend.settings.kinds import JOBS, Share
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State

# Public reports show builds dying at 1 to 1.7 GB a job and finishing at 2 GB or more.
MEGABYTES_PER_JOB = 2048
_MEGABYTES_PER_GPU_JOB = 3072
_MEGABYTES_PER_WATCHED_JOB = 500  # With less, more jobs would only wait.
_SHARE_OF_MEMORY = 0.8  # The rest is for Bazel's server and the desktop.
_REMOTE_JOBS = 64
_SDIST_IDLE_SECONDS = 15
# docs/performance.md says which of these were measured.
_DISK, _HERMETIC_CLANG_DISK, _GPU_DISK = 20 << 30, 8 << 30, 20 << 30


def resource_options(facts: Facts) -> Iterator[Option]:
    amount = facts.settings.local_ram_resources or _memory_budget(facts.settings, facts.host.memory)
    yield Option(f"{facts.bazel.memory_flag}={amount}", "local_ram_resources")
    yield Option(f"--jobs={job_count(facts.settings, facts.host.cores, facts.host.memory)}", "jobs")


def disk_for_first_build(facts: Facts) -> int:
    """The bytes that TensorFlow's wheel takes, with its downloads and the disk cache, and without debug information."""
    has_gpu = facts.settings.cuda or facts.settings.rocm
    return _DISK + _HERMETIC_CLANG_DISK * bool(facts.tree.features.hermetic_compilers) + _GPU_DISK * has_gpu


def job_count(settings: Settings, cores: int, memory: int) -> int:
    """The most actions that are safe unwatched. Bazel's own guesses of their memory are far too low for TensorFlow."""
    if isinstance(settings.jobs, Share):
        return settings.jobs.of(cores)
    if settings.jobs:
        return settings.jobs
    if settings.remote_executor:
        return _REMOTE_JOBS
    each = _MEGABYTES_PER_GPU_JOB if settings.cuda or settings.rocm else MEGABYTES_PER_JOB
    return max(1, min(cores, _memory_budget(settings, memory) // each))


def jobs_in_effect(options: EffectiveOptions, cores: int) -> int:
    """The number of jobs that Bazel will use. The user's own rc or flags may overrule the setting."""
    with contextlib.suppress(ValueError):  # Bazel takes a few spellings more than the setting does.
        if jobs := JOBS.parse(options.last("jobs")):
            return jobs.of(cores) if isinstance(jobs, Share) else int(jobs)
    return cores


def memory_watch(facts: Facts, options: EffectiveOptions) -> MemoryWatch | None:
    """What a build may use while tfbackend watches its memory. A number of jobs that the user gave stays."""
    settings, host = facts.settings, facts.host
    if host.system != "linux" or options.last("remote_executor"):
        return None
    budget, jobs = _memory_budget(settings, host.memory), jobs_in_effect(options, host.cores)
    is_our_choice = not settings.jobs and len(options.values("jobs")) == 1
    if is_our_choice:
        jobs = max(jobs, min(host.cores, budget // _MEGABYTES_PER_WATCHED_JOB))
    return MemoryWatch(budget, jobs)


def _memory_budget(settings: Settings, memory: int) -> int:
    wanted = settings.local_ram_resources
    if isinstance(wanted, Share):
        return wanted.of(memory)
    return wanted or int(memory * _SHARE_OF_MEMORY)


def disk_cache(settings: Settings, state: State) -> Path | None:
    if isinstance(settings.disk_cache, Path):
        return settings.disk_cache
    return state.disk_cache if settings.disk_cache else None


def users_startup_folder(facts: Facts, name: str) -> Path | None:
    """The folder that the user gives Bazel as this startup option, in an rc file or in `startup_flags`."""
    lines = facts.tree.rc_with(as_lines(user_options(facts.settings)))
    words = [word for line in lines if line.scope == "startup" for word in line.words]
    return EffectiveOptions(rc_syntax.flags(words)).folder(name, facts.tree.root)


def output_base(facts: Facts) -> Path | None:
    """The folder for this tree's outputs, or None where the user chose a place."""
    tree = facts.tree
    if users_startup_folder(facts, "output_base") or users_startup_folder(facts, "output_user_root"):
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
    if away_from_home and not users_startup_folder(facts, "output_user_root"):
        yield Option(f"--output_user_root={state.unpacked_bazels.as_posix()}", "state_dir", "startup")
    if facts.tree.sdist_identity:
        yield Option(f"--max_idle_secs={_SDIST_IDLE_SECONDS}", "the sdist is about to be deleted", "startup")
    if folder := disk_cache(settings, state):
        yield Option(f"--disk_cache={folder.as_posix()}", "disk_cache")
    yield Option(facts.bazel.guard_flag, "an edit during a build stays out of the caches")
    if facts.bazel.keeps_lists_of_inputs_in_memory:
        yield Option("--noexperimental_inmemory_dotd_files", "a changed system header is noticed")
        # Bazel then reads them from the disk, and fails if the user's `--remote_download_outputs` left them out.
        yield Option("--remote_download_regex=.*[.]d", "a changed system header is noticed")
    if facts.bazel.leaves_cached_outputs_unfetched:
        # The legacy script, the SDK and tests that are run by hand read them.
        yield Option("--remote_download_outputs=all", "outputs stay usable when a cache is pruned")
