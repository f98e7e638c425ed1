"""What each CUDA release and each Clang can do. Anything newer than these tables gets the benefit of the doubt."""

from __future__ import annotations

from tfbackend.versions import Numbers

# From each CUDA release on: the newest GCC and the newest Clang that nvcc accepts as its host compiler.
_NEWEST_HOST: dict[Numbers, tuple[int, int]] = {
    (9, 0): (6, 3),
    (9, 2): (7, 5),
    (10, 0): (7, 6),
    (10, 1): (8, 8),
    (11, 0): (9, 9),
    (11, 1): (10, 10),
    (11, 2): (10, 11),
    (11, 4): (11, 12),
    (11, 6): (11, 13),
    (11, 8): (11, 14),
    (12, 0): (12, 14),
    (12, 1): (12, 15),
    (12, 2): (12, 16),
    (12, 4): (13, 17),
    (12, 6): (13, 18),
    (12, 8): (14, 19),
    (13, 0): (15, 20),
    (13, 1): (15, 21),
    (13, 4): (16, 22),
}
_NEWEST_KNOWN = (13, 5)
# For each capability: the first CUDA release and the first Clang that compile for it.
_FIRST: dict[int, tuple[Numbers, int]] = {
    **dict.fromkeys((30, 32, 35, 37, 50, 52, 53, 60, 61, 62), ((8, 0), 4)),
    70: ((9, 0), 6),
    72: ((9, 1), 7),
    75: ((10, 0), 8),
    80: ((11, 0), 11),
    86: ((11, 1), 13),
    87: ((11, 4), 16),
    89: ((11, 8), 16),
    90: ((11, 8), 16),
    100: ((12, 8), 20),
    101: ((12, 8), 20),
    103: ((12, 9), 21),
    110: ((13, 0), 22),
    120: ((12, 8), 20),
    121: ((12, 9), 21),
}
_NO_LIMIT: tuple[Numbers, int] = ((), 0)
# From each CUDA release on: the oldest capability that it still compiles for.
_OLDEST_KEPT: dict[Numbers, int] = {(11, 0): 35, (12, 0): 50, (13, 0): 75}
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


def nvcc_accepts(cuda: Numbers, vendor: str, major: int) -> bool:
    series = (*cuda, 0)[:2]
    known = [release for release in _NEWEST_HOST if release <= series]
    if not known or series > _NEWEST_KNOWN or vendor not in ("gcc", "clang"):
        return True
    newest_gcc, newest_clang = _NEWEST_HOST[max(known)]
    return major <= (newest_clang if vendor == "clang" else newest_gcc)


def is_known(capability: int) -> bool:
    return capability in _FIRST


def first_cuda(capability: int) -> Numbers:
    cuda, _ = _FIRST.get(capability, _NO_LIMIT)
    return cuda


def first_clang(capability: int) -> int:
    _, clang = _FIRST.get(capability, _NO_LIMIT)
    return clang


def compiles_for(cuda: Numbers, capability: int) -> bool:
    return first_cuda(capability) <= cuda and not dropped_by(cuda, capability)


def first_clang_for_cuda(cuda: Numbers) -> int:
    return _FIRST_CLANG_FOR_CUDA_13 if cuda >= (13,) else 0


def last_of_series(library: str, series: Numbers) -> Numbers:
    """The exact version under which hermetic trees know a series such as CUDA 12.8. Any other stays as it is."""
    if len(series) != 2 or library not in _LAST_OF_SERIES:
        return series
    return next((version for version in _LAST_OF_SERIES[library] if version[:2] == series), (*series, 0))


def companions(cuda: Numbers) -> dict[str, str]:
    """The oldest version of each library that goes with this CUDA, by the variable that names it."""
    reached = [release for release in _COMPANIONS if release <= cuda]
    return _COMPANIONS[max(reached)] if reached else {}


def dropped_by(cuda: Numbers, capability: int) -> bool:
    return any(cuda[:1] >= release[:1] and capability < oldest for release, oldest in _OLDEST_KEPT.items())
