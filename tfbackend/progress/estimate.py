"""What a build will take, before it starts: a range of hours, the disk and the downloads."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import NamedTuple

from tfbackend import console
from tfbackend.building.listeners import Listener
from tfbackend.plan.model import Plan
from tfbackend.plan.resources import disk_for_first_build
from tfbackend.progress.analysis import Compile
from tfbackend.progress.history import earlier_records
from tfbackend.progress.profile import shipped_profile
from tfbackend.progress.speed import Speed, measure_speed
from tfbackend.state.cache import Cache
from tfbackend.state.records import RecordFields
from tfbackend.tree.model import VENDORED_XLA, Tree
from tfbackend.tree.project import XLA

_GB = 1 << 30
_SECONDS_IN_HOUR = 3600
_LONGEST_IN_MINUTES = 1.5  # Hours.

# docs/performance.md says which of the figures below were measured.
_SPREAD = (0.7, 1.4)  # Between compilers and flags, and between the trial and real compiles.
_DOWNLOADS, _HERMETIC_CLANG_DOWNLOAD = 1 * _GB, 1_044_930_068


class Hours(NamedTuple):
    low: float
    high: float

    @classmethod
    def from_seconds(cls, low: float, high: float) -> Hours:
        return cls(round(low / _SECONDS_IN_HOUR, 2), round(high / _SECONDS_IN_HOUR, 2))

    def __str__(self) -> str:
        scale, unit = (60, "minutes") if self.high <= _LONGEST_IN_MINUTES else (1, "hours")
        low = max(1, round(self.low * scale))
        return f"{low} to {max(low + 1, math.ceil(self.high * scale))} {unit}"


class Estimate(NamedTuple):
    """None stands for what is not known."""

    hours: Hours | None = None
    disk_bytes: int | None = None
    download_bytes: int | None = None

    def describe(self) -> str:
        """A sentence, or nothing if nothing is known."""
        parts = [str(self.hours)] if self.hours else []
        if self.disk_bytes:
            parts.append(f"about {round(self.disk_bytes / _GB)} GB of disk")
        if self.download_bytes:
            parts.append(f"{math.ceil(self.download_bytes / _GB * 2) / 2:g} GB of downloads")
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
        return f"A first build here takes {listed}." if parts else ""


def estimate_first_build(plan: Plan, cache: Cache) -> Estimate:
    """For TensorFlow's wheel, with nothing in any cache."""
    tree, settings = plan.facts.tree, plan.facts.settings
    if not tree.features.full_size or tree.project is XLA:
        return Estimate()
    has_gpu = settings.cuda or settings.rocm
    hours = None
    if not plan.options.last("remote_executor"):
        least, most = shipped_profile().seconds_for_tree(_count_sources(tree), has_gpu=has_gpu)
        hours = _hours(least, most, measure_speed(plan, cache), packs_wheel=True)
    return Estimate(hours, None if settings.dbg else disk_for_first_build(plan.facts), _download_bytes(plan))


def estimate_compiles(plan: Plan, cache: Cache, compiles: Iterable[Compile], *, packs_wheel: bool) -> Hours | None:
    """For a build that runs these compiles."""
    seconds = sum(map(shipped_profile().seconds_for, compiles))
    if not seconds or not plan.facts.tree.features.full_size or plan.options.last("remote_executor"):
        return None
    return _hours(seconds, seconds, measure_speed(plan, cache), packs_wheel=packs_wheel)


def _hours(least: float, most: float, speed: Speed, *, packs_wheel: bool) -> Hours:
    profile = shipped_profile()
    on_one_core = (profile.seconds_before + profile.seconds_after * packs_wheel) * speed.slowness
    low, high = (compiles * speed.pace + on_one_core for compiles in (least, most))
    return Hours.from_seconds(low * _SPREAD[0], high * _SPREAD[1])


def _count_sources(tree: Tree) -> int:
    folders = (tree.root / "tensorflow", tree.root / VENDORED_XLA)
    return sum(name.endswith(".cc") for folder in folders for _, _, names in os.walk(folder) for name in names)


def _download_bytes(plan: Plan) -> int | None:
    settings, features = plan.facts.settings, plan.facts.tree.features
    if settings.offline:
        return 0
    if settings.cuda and features.hermetic_cuda:
        return None
    # Such a tree downloads its Clang even where another compiler is named.
    return _DOWNLOADS + _HERMETIC_CLANG_DOWNLOAD * bool(features.hermetic_compilers)


class FirstBuildNotice(Listener):
    """Opens a checkout's first build with what it will take."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def on_session_start(self, plan: Plan, record: RecordFields) -> None:
        if not plan.facts.tree.features.full_size or any(map(_has_built_something, earlier_records(plan, record))):
            return
        if sentence := estimate_first_build(plan, self._cache).describe():
            console.announce(sentence)


def _has_built_something(record: RecordFields) -> bool:
    is_part_done = "done" in record and record["done"]["count"] > 0
    return record["state"] == "succeeded" or is_part_done or record.get("actions_run", 0) > 0
