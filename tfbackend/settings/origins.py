"""Where the value of a setting came from."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Source(enum.Enum):
    """The places that settings are read from, lowest first."""

    CONFIGURE_VARIABLE = enum.auto()  # One that ./configure reads, such as TF_NEED_CUDA.
    TABLE = enum.auto()
    OVERRIDE = enum.auto()
    VARIABLE = enum.auto()
    COMMAND_LINE = enum.auto()


class Origin(NamedTuple):
    source: Source
    name: str = ""  # The variable's, or the override's number.

    def __str__(self) -> str:
        if self.source is Source.TABLE:
            return "[tool.tfbuild]"
        if self.source is Source.OVERRIDE:
            return f"[[tool.tfbuild.overrides]] number {self.name}"
        if self.source is Source.COMMAND_LINE:
            return "-C"
        return f"the variable {self.name}"
