"""The versions of CUDA, cuDNN and NCCL that a tree lists for download."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text
from tfbackend.tree.features import Texts
from tfbackend.versions import Numbers, numbers

_LIST = "third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl"
_PLACES = (".", "third_party/xla", "third_party/xla/third_party/tsl", "third_party/tsl")


class CudaDownloads(NamedTuple):
    versions: dict[str, list[Numbers]]  # Oldest first, for "CUDA", "CUDNN" and "NCCL".
    is_complete: bool  # False where the tree takes its list from another repository, and ours is only its old copy.

    def newest_of(self, library: str, series: Numbers) -> Numbers | None:
        """The version itself if it is listed, or else the newest that starts like it."""
        listed = self.versions.get(library, [])
        if series in listed:
            return series
        return max((each for each in listed if each[: len(series)] == series), default=None)


NONE_LISTED = CudaDownloads({}, is_complete=False)


def read_cuda_downloads(root: Path, texts: Texts) -> CudaDownloads:
    text = next(filter(None, (read_text(root / place / _LIST) for place in _PLACES)), "")
    versions = {}
    for library in ("CUDA", "CUDNN", "NCCL"):  # A tree that lets NCCL be chosen names a version in its rc.
        bodies = re.findall(rf"^{library}_REDIST_JSON_DICT = \{{(.*?)(?=^\w|\Z)", text, re.MULTILINE | re.DOTALL)
        listed = [found for body in bodies for found in re.findall(r"""["'](\d+(?:\.\d+)+)["']""", body)]
        listed += re.findall(rf"""HERMETIC_{library}_VERSION=["']?([\d.]+)""", texts.bazelrc)
        versions[library] = sorted(set(map(numbers, listed)))
    from_elsewhere = re.search(r"@rules_ml_toolchain//\S*cuda", texts.workspace)
    return CudaDownloads(versions, is_complete=bool(text) and not from_elsewhere)
