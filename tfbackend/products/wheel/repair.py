"""Makes a manylinux wheel with auditwheel."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

from tfbackend import process
from tfbackend.building.requirements import AUDITWHEEL, PATCHELF, find_patchelf
from tfbackend.errors import BackendError
from tfbackend.systems import this_system

# TensorFlow's wheels carry their own core libraries, and get the accelerators' from other packages or the system.
_CORE = "libtensorflow_framework.so* libtensorflow_cc.so* lib_pywrap_* _pywrap_tensorflow_internal.so"
_CUDA = (
    "libcuda.so* libcudart.so* libcublas* libcudnn* libcufft* libcupti* libcurand* libcusolver* libcusparse* "
    "libnccl* libnvinfer* libnvJitLink* libnvrtc* libnvshmem* libnvidia-*"
)
_ROCM = "libamdhip64* libhip* libhsa-* libMIOpen* librccl* libroc*"
_LEFT_OUT = f"{_CORE} {_CUDA} {_ROCM} libtpu.so".split()


def check_possible() -> None:
    """Refuse before the build what could not be done after it."""
    if this_system() != "linux":
        raise BackendError(
            "`repair` makes manylinux wheels, and this is not Linux.", "Set it in an override for Linux."
        )
    if importlib.util.find_spec("auditwheel") is None:
        raise BackendError("`repair` needs auditwheel.", f'Run `{sys.executable} -m pip install "{AUDITWHEEL}"`.')
    if not find_patchelf():
        raise BackendError("`repair` needs patchelf.", f"Run `{sys.executable} -m pip install {PATCHELF}`.")


def repair(wheel: Path, folder: Path, build_path: str) -> Path:
    """Write the manylinux wheel into `folder`. `build_path` is the PATH that the build had."""
    excluded = [word for pattern in _LEFT_OUT for word in ("--exclude", pattern)]
    path = os.pathsep.join([os.path.dirname(find_patchelf() or ""), build_path])
    process.require(
        [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", folder, *excluded, wheel],
        "auditwheel could not make the wheel portable.",
        "Build in an older system with `container`, or turn `repair` off.",
        env=os.environ | {"PATH": path},
    )
    (repaired,) = folder.glob("*.whl")
    return repaired
