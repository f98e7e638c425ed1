"""How fast this machine will compile, beside the one that the profile was made on."""

from __future__ import annotations

import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tfbackend.plan.model import Plan
from tfbackend.progress.profile import shipped_profile
from tfbackend.state.cache import Cache

_WORDS, _VOCABULARY = 150_000, 4000
_ROUNDS = 3


class Speed(NamedTuple):
    slowness: float  # One job here takes this many times as long.
    jobs: int

    @property
    def pace(self) -> float:
        """The seconds that pass for each second of the profile's compiles."""
        return self.slowness / self.jobs


def measure_speed(plan: Plan, cache: Cache) -> Speed:
    host = plan.facts.host
    jobs = min(plan.most_jobs, host.cores)
    try:
        seconds = cache.get(("speed", host.cpu, jobs), lambda: trial_seconds(jobs))
    except ImportError:  # This Python was built without bz2.
        return Speed(1, jobs)
    return Speed(seconds / shipped_profile().trial_seconds, jobs)


def trial_seconds(jobs: int) -> float:
    """One thread's CPU time for compressing a text, with this many at it, since threads may share a core.

    The compiler cannot be tried, as it may have yet to be downloaded. bzip2 is the same everywhere, and like a compiler
    it spends its time on branches and on memory. CPU time leaves out whatever else the machine is doing.
    """
    import bz2

    words = [b"%x " % (number * number) for number in range(_VOCABULARY)]
    text = b"".join(random.Random(0).choices(words, k=_WORDS))

    started = time.process_time()
    with ThreadPoolExecutor(jobs) as threads:
        list(threads.map(bz2.compress, [text] * (_ROUNDS * jobs)))
    return (time.process_time() - started) / jobs
