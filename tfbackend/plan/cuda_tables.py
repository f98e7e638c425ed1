"""Which compilers and GPUs each CUDA release supports. Anything newer than these tables is assumed to work."""

from __future__ import annotations

from typing import NamedTuple

from tfbackend.host.model import Vendor
from tfbackend.versions import Numbers


class _Oldest(NamedTuple):
    cuda: Numbers
    clang: int


# From each CUDA release on: the newest GCC and the newest Clang that nvcc accepts as its host compiler.
_NEWEST_HOST: dict[Numbers, dict[Vendor, int]] = {
    (9, 0): {"gcc": 6, "clang": 3},
    (9, 2): {"gcc": 7, "clang": 5},
    (10, 0): {"gcc": 7, "clang": 6},
    (10, 1): {"gcc": 8, "clang": 8},
    (11, 0): {"gcc": 9, "clang": 9},
    (11, 1): {"gcc": 10, "clang": 10},
    (11, 2): {"gcc": 10, "clang": 11},
    (11, 4): {"gcc": 11, "clang": 12},
    (11, 6): {"gcc": 11, "clang": 13},
    (11, 8): {"gcc": 11, "clang": 14},
    (12, 0): {"gcc": 12, "clang": 14},
    (12, 1): {"gcc": 12, "clang": 15},
    (12, 2): {"gcc": 12, "clang": 16},
    (12, 4): {"gcc": 13, "clang": 17},
    (12, 6): {"gcc": 13, "clang": 18},
    (12, 8): {"gcc": 14, "clang": 19},
    (13, 0): {"gcc": 15, "clang": 20},
    (13, 1): {"gcc": 15, "clang": 21},
    (13, 4): {"gcc": 16, "clang": 22},
}
_NEWEST_KNOWN = (13, 5)
# For each capability: the first CUDA release and the first Clang that compile for it.
_FIRST: dict[int, _Oldest] = {
    **dict.fromkeys((30, 32, 35, 37, 50, 52, 53, 60, 61, 62), _Oldest((8, 0), clang=4)),
    70: _Oldest((9, 0), clang=6),
    72: _Oldest((9, 1), clang=7),
    75: _Oldest((10, 0), clang=8),
    80: _Oldest((11, 0), clang=11),
    86: _Oldest((11, 1), clang=13),
    87: _Oldest((11, 4), clang=16),
    89: _Oldest((11, 8), clang=16),
    90: _Oldest((11, 8), clang=16),
    100: _Oldest((12, 8), clang=20),
    101: _Oldest((12, 8), clang=20),
    103: _Oldest((12, 9), clang=21),
    110: _Oldest((13, 0), clang=22),
    120: _Oldest((12, 8), clang=20),
    121: _Oldest((12, 9), clang=21),
}
# From each CUDA release on: the oldest capability that it still compiles for.
_OLDEST_KEPT: dict[Numbers, int] = {(11, 0): 35, (12, 0): 50, (13, 0): 75}
# For each major version of CUDA: the oldest driver for Linux that runs it.
_OLDEST_DRIVER: dict[int, Numbers] = {10: (410, 48), 11: (450, 80), 12: (525, 60), 13: (580, 65)}
# From each CUDA release on: the first release of TensorFlow that builds with it.
_FIRST_RELEASE: dict[Numbers, Numbers] = {
    (11, 0): (2, 4),
    (12, 0): (2, 12),
    (12, 8): (2, 20),
    (12, 9): (2, 21),
    (13, 0): (2, 22),
}
# The Clang that hermetic trees download unless told otherwise.
HERMETIC_CLANG = 18
# Earlier ones include texture_fetch_functions.h, which CUDA 13 no longer has.
_FIRST_CLANG_FOR_CUDA_13 = 22
# For a tree that does not show its list: the last version of each series, where that does not end in 0.
_LAST_OF_SERIES: dict[str, list[Numbers]] = {
    "CUDA": [(11, 8), (12, 1, 1), (12, 3, 2), (12, 4, 1), (12, 5, 1), (12, 6, 3), (12, 8, 1), (12, 9, 1)],
    "CUDNN": [(8, 9, 7, 29), (9, 1, 1), (9, 2, 1), (9, 5, 1), (9, 7, 1), (9, 10, 2)],
}
# From each CUDA release on: the oldest downloads that go with it, by the variable that names them.
_COMPANIONS: dict[Numbers, dict[str, str]] = {
    (12, 8): {"HERMETIC_CUDNN_VERSION": "9.8.0"},
    (13, 0): {"HERMETIC_CUDNN_VERSION": "9.12.0", "HERMETIC_NVSHMEM_VERSION": "3.3.20"},
}


def nvcc_accepts(cuda: Numbers, vendor: Vendor, major: int) -> bool:
    series = (*cuda, 0)[:2]
    known = [release for release in _NEWEST_HOST if release <= series]
    if not known or series > _NEWEST_KNOWN or vendor == "msvc":
        return True
    return major <= _NEWEST_HOST[max(known)][vendor]


def is_known(capability: int) -> bool:
    return capability in _FIRST


def first_cuda(capability: int) -> Numbers:
    return _FIRST[capability].cuda if is_known(capability) else ()


def first_clang(capability: int) -> int:
    return _FIRST[capability].clang if is_known(capability) else 0


def compiles_for(cuda: Numbers, capability: int) -> bool:
    return first_cuda(capability) <= cuda and not dropped_by(cuda, capability)


def first_clang_for_cuda(cuda: Numbers) -> int:
    return _FIRST_CLANG_FOR_CUDA_13 if cuda >= (13,) else 0


def last_of_series(library: str, series: Numbers) -> Numbers:
    """The exact version under which hermetic trees know a series such as CUDA 12.8. Any other stays as it is."""
    if len(series) != 2 or library not in _LAST_OF_SERIES:
        return series
    return next((version for version in _LAST_OF_SERIES[library] if version[:2] == series), (*series, 0))


def is_closed(library: str, series: Numbers) -> bool:
    """Whether `last_of_series` knows the last version that a series will have."""
    return series <= _LAST_OF_SERIES[library][-1][:2]


def oldest_driver(cuda: Numbers) -> Numbers:
    return _OLDEST_DRIVER.get(cuda[0], ()) if cuda else ()


def first_release(cuda: Numbers) -> Numbers:
    reached = [release for release in _FIRST_RELEASE if release <= cuda]
    return _FIRST_RELEASE[max(reached)] if reached else ()


def companions(cuda: Numbers) -> dict[str, str]:
    """The oldest version of each library that goes with this CUDA, by the variable that names it."""
    reached = [release for release in _COMPANIONS if release <= cuda]
    return _COMPANIONS[max(reached)] if reached else {}


def dropped_by(cuda: Numbers, capability: int) -> bool:
    return any(cuda[:1] >= release[:1] and capability < oldest for release, oldest in _OLDEST_KEPT.items())
