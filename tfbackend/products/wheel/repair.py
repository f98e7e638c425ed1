"""Makes a manylinux wheel with auditwheel."""

from __future__ import annotations

import importlib.metadata
import os
import shlex
import sys
from pathlib import Path

from packaging.requirements import Requirement

from tfbackend import process
from tfbackend.errors import BackendError
from tfbackend.host.programs import AUDITWHEEL, PATCHELF, find_patchelf
from tfbackend.systems import this_system
from tfbackend.versions import dotted

_OLDEST_PATCHELF = (0, 14, 5)  # auditwheel refuses an older one, such as Debian 12's.
# TensorFlow's wheels carry their own core libraries, and get the accelerators' from other packages or the system.
_CORE = "libtensorflow_framework.so* libtensorflow_cc.so* lib_pywrap_* _pywrap_tensorflow_internal.so"
_CUDA = (
    "libcuda.so* libcudart.so* libcublas* libcudnn* libcufft* libcupti* libcurand* libcusolver* libcusparse* "
    "libnccl* libnvinfer* libnvJitLink* libnvrtc* libnvshmem* libnvidia-*"
)
_ROCM = "libamdhip64* libhip* libhsa-* libMIOpen* librccl* libroc*"
_LEFT_OUT = f"{_CORE} {_CUDA} {_ROCM} libtpu.so".split()


def patchelf_for_repair() -> str | None:
    return find_patchelf(_OLDEST_PATCHELF)


def check_repair_tools() -> None:
    """Refuse before the build what could not be done after it."""
    if this_system() != "linux":
        raise BackendError(
            "`repair` makes manylinux wheels, and this is not Linux.", "Set it in an override for Linux."
        )
    needs = []
    if not _has_auditwheel():
        needs.append(AUDITWHEEL)
    if not patchelf_for_repair():
        needs.append(f"{PATCHELF}>={dotted(_OLDEST_PATCHELF)}")
    if needs:
        install = shlex.join([sys.executable, "-m", "pip", "install", *needs])
        raise BackendError(f"`repair` needs {' and '.join(needs)}.", f"Run `{install}`.")


def _has_auditwheel() -> bool:
    wanted = Requirement(AUDITWHEEL)
    try:
        return wanted.specifier.contains(importlib.metadata.version(wanted.name), prereleases=True)
    except importlib.metadata.PackageNotFoundError:
        return False


def repair(wheel: Path, folder: Path, build_path: str) -> Path:
    """Write the manylinux wheel into `folder`. `build_path` is the PATH that the build had."""
    excluded = [word for pattern in _LEFT_OUT for word in ("--exclude", pattern)]
    path = os.pathsep.join([os.path.dirname(patchelf_for_repair() or ""), build_path])
    process.require(
        [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", folder, *excluded, wheel],
        "auditwheel could not make the wheel portable.",
        "Build in an older system with `container`, or turn `repair` off.",
        env=os.environ | {"PATH": path},
    )
    (repaired,) = folder.glob("*.whl")
    return repaired
