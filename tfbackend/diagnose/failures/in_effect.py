"""What a failed build already had in effect, so that advice does not repeat it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfbackend import rc_syntax
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.tree.features import NVCC_WITH_CLANG

FACTS = ("hermetic", "linker", "heap", "unsandboxed")  # What a cure may ask about, besides the settings.
_MOST_FLAGS = 5000
# The lines in which Bazel announces its options, and a command as it was typed.
_OPTION_LINE = re.compile(r"(?:options: |config definition \S+ in file |bazel(?:isk)?\S* (?:\S+ ){0,20}?build )(.*)")
_SWITCHES = ("cuda", "rocm", "tensorrt", "opt", "mkl", "monolithic", "dbg")  # Each has a config of its name.
_VENDORS = {"clang": re.compile("clang"), "gcc": re.compile(r"(^|-)g(cc|\+\+)"), "msvc": re.compile(r"^cl\.exe")}


class InEffect(NamedTuple):
    settings: Mapping[str, Any] = {}  # As JSON values. `compiler` is a vendor, and `FACTS` are among them.
    flags: Sequence[str] = ()

    @classmethod
    def of_record(cls, record: Mapping[str, Any], flags: Sequence[str] = ()) -> InEffect:
        """A record that is damaged here costs only the fit of the advice."""
        settings: dict[str, Any] = {}
        with contextlib.suppress(KeyError, IndexError, TypeError, AttributeError):
            settings = {name: value for name, value in record["settings"].items() if value is not None}
            settings["compiler"] = record["versions"]["compiler"].split()[0]
        return cls(settings | {"hermetic": record.get("compiler") == "hermetic"}, flags)

    def with_evidence(self, logged_flags: Sequence[str], failure: Failure) -> InEffect:
        """Add what the log itself shows, which is all that is known of another tool's build."""
        flags = [
            *self.flags,
            *self.settings.get("startup_flags", ()),
            *self.settings.get("bazel_flags", ()),
            *logged_flags,
        ]
        shown = {name: value for name, value in _shown_by(flags, failure) if self.settings.get(name) is not False}
        return InEffect({**self.settings, **shown}, flags)

    def has(self, condition: str) -> bool:
        """Whether a setting is on, as in `cuda`, or has a value, as in `compiler=gcc`."""
        name, _, wanted = condition.partition("=")
        value = self.settings.get(name)
        return str(value or False).lower() == wanted.lower() if wanted else bool(value)


def flags_in(block: str) -> list[str]:
    words = [word.strip("'\"") for line in _OPTION_LINE.findall(block) for word in line.split()]
    return words[:_MOST_FLAGS]


def _shown_by(flags: Sequence[str], failure: Failure) -> Iterator[tuple[str, Any]]:
    configs = rc_syntax.values(flags, "config")
    yield from ((name, True) for name in _SWITCHES if name in configs)
    if any(flag.startswith(("--copt=-march=", "--copt=-mavx", "--copt=/arch")) for flag in flags):
        yield "opt", True
    if any(re.search(r"TF_SYSTEM_LIBS=\W?\w", flag) for flag in flags):
        yield "system_libs", True
    if "lld" in failure.diagnostic.partition(": ")[0]:
        yield "linker", "lld"
    if any("-Xmx" in flag for flag in flags):
        yield "heap", True
    if rc_syntax.values(flags, "spawn_strategy")[-1:] in (["local"], ["standalone"]):
        yield "unsandboxed", True
    if jobs := rc_syntax.values(flags, "jobs"):
        yield "jobs", jobs[-1]
    if any(name in configs for name in NVCC_WITH_CLANG):
        yield "cuda_compiler", "nvcc"
    elif "cuda_clang" in configs:
        yield "cuda_compiler", "clang"
    elif failure.tool == "nvcc":
        yield "cuda_compiler", "nvcc"
    elif ".cu.cc" in failure.action and "rocm" not in configs and failure.tool:
        yield "cuda_compiler", "nvcc" if failure.tool.startswith("crosstool_wrapper") else "clang"
    # Behind a wrapper, the compiler signs its own diagnostic.
    names = (failure.tool, failure.diagnostic.partition(": ")[0].rpartition("/")[2])
    for vendor, pattern in _VENDORS.items():
        if any(pattern.search(name) and not re.search(r":\d|\(\d", name) for name in names):
            yield "compiler", vendor
            break
