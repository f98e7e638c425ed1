"""The libraries that a wheel may leave to others: to the GPU driver, and to the packages that it requires."""

from __future__ import annotations

import re
from collections.abc import Collection

from packaging.utils import canonicalize_name

_DRIVER = re.compile(r"lib(cuda|nvidia-[\w-]+)\.so[.\d]*")
# Libraries whose package is not named after them, by the start of their own name.
_PACKAGED_AS = {
    "cublas": "cublas",
    "cudart": "cuda-runtime",
    "cufft": "cufft",
    "cupti": "cuda-cupti",
    "cusolver": "cusolver",
    "iomp5": "intel-openmp",
    "nvinfer": "tensorrt",
    "nvperf": "cuda-cupti",
    "nvrtc": "cuda-nvrtc",
    "nvtoolsext": "nvtx",
}


def comes_with_driver(library: str) -> bool:
    return bool(_DRIVER.fullmatch(library))


def comes_with_requirement(library: str, requirements: Collection[str], neighbours: Collection[str]) -> bool:
    """Whether a required package is named for the library, or is one of the `neighbours` in which it is looked for."""
    packages = {_without_vendor(name) for name in requirements}
    stem = re.split(r"[._-]", library.lower().removeprefix("lib"))[0]
    names = {stem, f"lib{stem}", *(package for start, package in _PACKAGED_AS.items() if stem.startswith(start))}
    # Every binary of a GPU wheel looks in tensorrt/, which supplies only what is named above.
    names |= set(map(canonicalize_name, neighbours)) - set(_PACKAGED_AS.values())
    return not packages.isdisjoint(names)


def _without_vendor(package: str) -> str:
    """`nvidia-cublas-cu12` is `cublas`."""
    return re.sub(r"^nvidia-|-cu\d+(-libs)?$", "", canonicalize_name(package))
