"""The configurations that TensorFlow's build guide lists as tested, by release and system."""

from __future__ import annotations

import json
from typing import NamedTuple

from tfbackend.about import PACKAGE
from tfbackend.systems import System
from tfbackend.versions import Numbers, dotted, numbers


class Tested(NamedTuple):
    python: list[str]  # The oldest and the newest.
    bazel: str
    compiler: str
    compiler_version: str
    cuda: str | None = None
    cudnn: str | None = None

    def has_python(self, version: Numbers) -> bool:
        oldest, newest = map(numbers, self.python)
        return oldest <= version <= newest


def tested_configuration(release: Numbers, system: System) -> Tested | None:
    entry = json.loads((PACKAGE / "tree/releases.json").read_bytes()).get(dotted(release), {}).get(system)
    return Tested(**entry) if entry else None
