"""The versions of CUDA, cuDNN and NCCL that a tree can download, and the versions of Clang that it pairs them with."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text
from tfbackend.versions import Numbers, numbers

LIST_NAME = "cuda_redist_versions.bzl"
_PLACES = (".", "third_party/xla", "third_party/xla/third_party/tsl", "third_party/tsl")


class CudaList(NamedTuple):
    versions: Mapping[str, list[Numbers]] = {}  # Oldest first, for "CUDA", "CUDNN" and "NCCL".
    is_complete: bool = False  # It is not where the real list is in another repository, and this is an old copy.
    # The tree's rules stop at a Clang or a series of CUDA whose version of PTX they do not know.
    clangs_with_ptx: Sequence[int] = ()
    cudas_with_ptx: Sequence[Numbers] = ()

    def newest_of(self, library: str, series: Numbers) -> Numbers | None:
        """The version itself if it is listed, or else the newest that starts like it."""
        listed = self.versions.get(library, [])
        if series in listed:
            return series
        return max((each for each in listed if each[: len(series)] == series), default=None)


def read_cuda_list(root: Path, workspace: str, bazelrc: str) -> CudaList:
    """The list in the tree's own files."""
    paths = (root / place / "third_party/gpus/cuda/hermetic" / LIST_NAME for place in _PLACES)
    text = next(filter(None, map(read_text, paths)), "")
    from_elsewhere = re.search(r"@rules_ml_toolchain//\S*cuda", workspace)
    return parse_cuda_list(text, bazelrc, is_complete=bool(text) and not from_elsewhere)


def parse_cuda_list(text: str, bazelrc: str, *, is_complete: bool) -> CudaList:
    versions = {}
    for library in ("CUDA", "CUDNN", "NCCL"):  # A tree that lets NCCL be chosen names a version in its rc.
        listed = re.findall(r"""["'](\d+(?:\.\d+)+)["']""", _dictionary(f"{library}_REDIST_JSON_DICT", text))
        listed += re.findall(rf"""HERMETIC_{library}_VERSION=["']?([\d.]+)""", bazelrc)
        versions[library] = sorted(set(map(numbers, listed)))
    with_ptx = [numbers(key) for key in re.findall(r'"([\d.]+)":', _dictionary("PTX_VERSION_DICT", text))]
    return CudaList(
        versions,
        is_complete,
        clangs_with_ptx=[key[0] for key in with_ptx if len(key) == 1],
        cudas_with_ptx=[key for key in with_ptx if len(key) == 2],
    )


def _dictionary(name: str, starlark: str) -> str:
    found = re.search(rf"^{name} = \{{(.*?)(?=^\w|\Z)", starlark, re.MULTILINE | re.DOTALL)
    return found[1] if found else ""
