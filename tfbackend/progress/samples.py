"""Has a first build begin with a few compiles of each dependency and each kind, so that a failure comes early.

Bazel works through one part of the graph after another, so it may meet a dependency only in its last hour. The samples
are compiles that the build needs anyway, and they bring the code generators with them.
"""

from __future__ import annotations

import re

from tfbackend.building.listeners import Build, Listener
from tfbackend.building.single_compiles import flags_to_compile_samples
from tfbackend.progress.analysis import is_for_tool
from tfbackend.progress.counting import Counter
from tfbackend.progress.profile import dependency_of, is_gpu_code

# With more, the whole build is short, and the cores that stand idle beside the last samples would cost over 2% of it.
_MOST_JOBS = 16
_USES_MKL = re.compile(r"[/_](mkl|onednn)[/_]")


def kind_of(output: str) -> str:
    """What compiles have in common that tend to fail together. The aspect adds the source's language."""
    traits = {"tool": is_for_tool(output), "gpu": is_gpu_code(output), "mkl": _USES_MKL.search(output)}
    return " ".join([dependency_of(output), *(name for name, applies in traits.items() if applies)])


class SamplesFirst(Listener):
    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._flags: list[str] = []

    def on_build_start(self, build: Build) -> None:
        plan, count = build.plan, self._counter.count
        self._flags = []
        is_mostly_unbuilt = count and 2 * len(count.to_run) > len(count.needed)
        is_worthwhile = is_mostly_unbuilt and not plan.keeps_going and plan.most_jobs <= _MOST_JOBS
        if count and is_worthwhile and plan.facts.bazel.has_required_aspects:
            self._flags = flags_to_compile_samples(plan, {each.output: kind_of(each.output) for each in count.to_run})

    def first_part(self) -> list[str]:
        return self._flags
