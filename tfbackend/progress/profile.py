"""What each part of TensorFlow takes to compile, from a real build. docs/performance.md has the method.

Times are seconds on one core of the machine that made the profile. They go by folder, so they serve other releases too.
"""

from __future__ import annotations

import functools
import json
import math
import re
from typing import NamedTuple

from tfbackend.about import PACKAGE
from tfbackend.progress.analysis import Compile
from tfbackend.tree.dependencies import plain_name

# That build compiled neither LLVM nor any GPU code, so these are guesses: for one compile, and for the least and the
# most that all of them add to a build. gRPC and the system's libraries count with LLVM.
_LLVM_SECONDS, _LLVM_SHARE = 5, (0.15, 0.6)
_GPU_SECONDS, _GPU_SHARE = 40, (0.2, 1.0)

_USUAL_SOURCE_BYTES = 8000
_C_AND_ASSEMBLY = (".c", ".S", ".s", ".asm")
_XLA_HOMES = re.compile(r"^(external/(local_)?xla/|tensorflow/compiler/(?=xla(/|$)))")
_GPU_OBJECT = re.compile(r"\.cu(\.pic)?\.o(bj)?$")


class Profile(NamedTuple):
    trial_seconds: float  # What speed.py's trial took on that machine.
    sources: int  # The .cc files in that tree, whether compiled or not.
    compile_seconds: float  # All the compiles together.
    seconds_before: float  # Analysis and counting, which more cores do not shorten.
    seconds_after: float  # The last links and the packing, likewise.
    c_seconds: float  # The mean of a compile of C or assembly.
    folders: dict[str, float]  # For a C++ file of the usual size. The longest that matches applies, and "" always does.

    def seconds_for_tree(self, sources: int, *, has_gpu: bool) -> tuple[float, float]:
        """The least and the most for all the compiles of a tree that has this many .cc files."""
        measured = self.compile_seconds * sources / self.sources
        least, most = (measured * (1 + llvm + gpu * has_gpu) for llvm, gpu in zip(_LLVM_SHARE, _GPU_SHARE))
        return least, most

    def seconds_for(self, needed: Compile) -> float:
        if needed.source and needed.source.endswith(_C_AND_ASSEMBLY):
            return self.c_seconds
        if is_gpu_code(needed.output):
            return _GPU_SECONDS
        if dependency_of(needed.output) == "llvm-project":
            return _LLVM_SECONDS
        folder = folder_of(needed.output)
        while folder not in self.folders:
            folder = folder.rpartition("/")[0]
        return self.folders[folder] * size_factor(needed.source_bytes)


def size_factor(source_bytes: int | None) -> float:
    """A longer file also includes more, but far from in proportion. The square root fits the real build best."""
    return math.sqrt(source_bytes / _USUAL_SOURCE_BYTES) if source_bytes else 1


@functools.cache
def shipped_profile() -> Profile:
    return Profile(**json.loads((PACKAGE / "progress/profile.json").read_bytes()))


def folder_of(output: str) -> str:
    """The package of an object, such as `xla/service` or `external/zlib`, spelt alike for every release."""
    package = output.partition("/bin/")[2].partition("_objs/")[0].rstrip("/")
    if dependency := dependency_of(output):
        package = "/".join(["external", dependency, *package.split("/")[2:]])
    return _XLA_HOMES.sub("", package)


def dependency_of(output: str) -> str:
    """The repository that an object belongs to, or nothing for the tree's own."""
    found = re.match(r"external/([^/]+)", output.partition("/bin/")[2])
    return plain_name(found[1]) if found else ""


def is_gpu_code(output: str) -> bool:
    return bool(_GPU_OBJECT.search(output))
