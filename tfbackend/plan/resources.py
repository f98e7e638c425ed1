"""How much of the machine the build may take."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.plan.model import Facts
from tfbackend.plan.options import Option
from tfbackend.settings.kinds import Share
from tfbackend.settings.model import Settings

# Public reports show builds dying at 1 to 1.7 GB a job and finishing at 2 GB or more.
MEGABYTES_PER_JOB = 2048
_MEGABYTES_PER_GPU_JOB = 3072
_SHARE_OF_MEMORY = 0.8  # The rest is for Bazel's server and the desktop.
_REMOTE_JOBS = 64


def resource_options(facts: Facts) -> Iterator[Option]:
    amount = facts.settings.local_ram_resources or _memory_budget(facts.settings, facts.host.memory)
    yield Option(f"{facts.bazel.memory_flag}={amount}", "local_ram_resources")
    yield Option(f"--jobs={job_count(facts.settings, facts.host.cores, facts.host.memory)}", "jobs")


def job_count(settings: Settings, cores: int, memory: int) -> int:
    """The most actions at once. Only this cap holds, as Bazel's guesses of memory are far too low for TensorFlow."""
    if isinstance(settings.jobs, Share):
        return settings.jobs.of(cores)
    if settings.jobs:
        return settings.jobs
    if settings.remote_executor:
        return _REMOTE_JOBS
    each = _MEGABYTES_PER_GPU_JOB if settings.cuda or settings.rocm else MEGABYTES_PER_JOB
    return max(1, min(cores, _memory_budget(settings, memory) // each))


def _memory_budget(settings: Settings, memory: int) -> int:
    wanted = settings.local_ram_resources
    if isinstance(wanted, Share):
        return wanted.of(memory)
    return wanted or int(memory * _SHARE_OF_MEMORY)
