"""Cores and memory, inside any limits of a container or a batch system, and GPUs with their toolkits."""

from __future__ import annotations

import contextlib
import math
import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from tfbackend import process
from tfbackend.host.model import CudaToolkit
from tfbackend.versions import Numbers, dotted, numbers

_MB, _GB = 1 << 20, 1 << 30
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_memory(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The MB that a build may count on."""
    machine = psutil.virtual_memory()
    memory = machine.total
    # What is free counts only once others hold half the machine, and in whole GB, so that the rc rarely changes.
    if machine.available <= memory / 2:
        memory = max(1, machine.available // _GB) * _GB
    return min([memory, *memory_limits(cgroups, membership).values()]) // _MB


def memory_limits(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> dict[Path, int]:
    """The bytes that each of this process's cgroups allows, where that is less than the machine has."""
    names, total = ("memory.max", "memory.high", "memory.limit_in_bytes"), psutil.virtual_memory().total
    limits = {}
    for folder in _groups("memory", cgroups, membership):
        lowest = min([total, *(number for name in names for number in _numbers(folder / name))])
        if lowest < total:
            limits[folder] = lowest
    return limits


def free_memory(limits: Mapping[Path, int]) -> int:
    """The MB that can be taken right now, on the machine and within these limits. Cached files count as free."""
    free = psutil.virtual_memory().available
    for folder, limit in limits.items():
        usage = dict(line.split() for line in (folder / "memory.stat").read_text("ascii").splitlines())
        names = ("anon", "shmem") if "anon" in usage else ("total_rss", "total_shmem")  # In cgroups 2, and in 1.
        free = min(free, limit - sum(int(usage.get(name, 0)) for name in names))
    return int(free // _MB)


def usable_cores(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else (os.cpu_count() or 1)
    for folder in _groups("cpu", cgroups, membership):
        # Version 2 has both numbers in cpu.max, and version 1 a file for each.
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        limit = [number for name in names for number in _numbers(folder / name)]
        if len(limit) == 2:
            quota, period = limit
            cores = min(cores, math.ceil(quota / period))
    return cores


def cpu_description() -> str:
    """The first processor's model and features."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as info:
        first = info.read(8192).partition("\n\n")[0]
        return " ".join(re.findall(r"^(?:model name|flags|Features|CPU part|cpu)\s*: (.*)", first, re.MULTILINE))
    return platform.processor()


def _groups(controller: str, cgroups: Path, membership: Path) -> Iterator[Path]:
    """This process's cgroup and each one above it, since any of them may set the limit."""
    with contextlib.suppress(OSError):
        for line in membership.read_text(encoding="utf-8").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (cgroups / controllers / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a cgroup file, less the `max` or -1 that stands for no limit."""
    try:
        return [int(word) for word in path.read_text(encoding="ascii").split() if word.isdigit()]
    except OSError:
        return []


class NvidiaGpus(NamedTuple):
    capabilities: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    driver: Numbers = ()
    why_none: str = ""


def nvidia_gpus() -> NvidiaGpus:
    if not shutil.which("nvidia-smi"):
        return NvidiaGpus(why_none="No GPU was found, since nvidia-smi is not installed.")
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version,name", "--format=csv,noheader"]
    result = process.capture(query, timeout=30)
    found = re.findall(r"^\s*(\d+)\.(\d), *([^,\n]*), *(.*\S)", result.stdout, re.MULTILINE) if result.ok else []
    if not found:
        said = f"{result.stdout}\n{result.stderr}".strip().partition("\n")[0]
        return NvidiaGpus(why_none=f"No GPU was found. nvidia-smi said {said!r:.200}.")
    return NvidiaGpus(
        capabilities=tuple(sorted({int(major + minor) for major, minor, _, _ in found})),
        names=tuple(dict.fromkeys(name for _, _, _, name in found)),
        driver=numbers(found[0][2]),
    )


def amd_targets(rocm: Path) -> tuple[str, ...]:
    listed = process.capture([rocm / "bin/rocm_agent_enumerator"], timeout=30).stdout
    return tuple(sorted(set(re.findall(r"gfx[0-9a-f]+", listed)) - {"gfx000"}))  # gfx000 is the CPU.


def cuda_toolkit(path: Path | None, version: str | None) -> CudaToolkit | None:
    """The toolkit at `path`, or else an installed one, of the wanted version if there is such."""
    programs = [_nvcc_in(str(path))] if path else _installed_nvccs(version)
    for nvcc in filter(None, programs):
        release = re.search(r"release ([\d.]+)", process.capture([nvcc, "--version"], timeout=30).stdout)
        if release:
            return CudaToolkit((path or _toolkit_of(nvcc)).as_posix(), numbers(release[1]))
    return None


def _installed_nvccs(version: str | None) -> list[str | None]:
    """The places where nvcc may be, best first."""
    folders = [*os.environ.get("TF_CUDA_PATHS", "").split(","), os.environ.get("CUDA_PATH", "")]
    if version:
        folders.append(f"/usr/local/cuda-{dotted(numbers(version)[:2])}")
    return [*(_nvcc_in(folder) for folder in folders if folder), shutil.which("nvcc"), _nvcc_in("/usr/local/cuda")]


def _nvcc_in(toolkit: str) -> str | None:
    return shutil.which("nvcc", path=os.path.join(toolkit, "bin"))


def _toolkit_of(nvcc: str) -> Path:
    """The toolkit that an nvcc belongs to. It is asked, since the one on PATH may be a script that starts it."""
    steps = process.capture([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], timeout=30).stderr
    tops = (Path(os.path.normpath(top.strip())) for top in re.findall(r"^#\$ TOP=(.+)", steps, re.MULTILINE))
    return next((top for top in tops if (top / "include").is_dir()), Path(nvcc).resolve().parent.parent)
