"""GPUs and their toolkits."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from tfbackend import process
from tfbackend.host.model import CudaToolkit
from tfbackend.versions import dotted, numbers


def nvidia_capabilities() -> tuple[int, ...]:
    result = process.capture(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"], timeout=30)
    found = re.findall(r"^\s*(\d+)\.(\d)\s*$", result.stdout, re.MULTILINE) if result.ok else []
    return tuple(sorted({int(major + minor) for major, minor in found}))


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
