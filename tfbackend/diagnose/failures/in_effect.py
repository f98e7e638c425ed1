"""The settings and flags that a failed build ran with, so that advice does not repeat them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Union

from tfbackend import rc_syntax
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.state.records import RecordFields
from tfbackend.tree.features import NVCC_WITH_CLANG

SettingValue = Union[bool, int, str, list[str]]
FACTS = ("hermetic", "linker", "heap", "unsandboxed")  # What a cure may ask about, besides the settings.
_MOST_FLAGS = 5000
# The lines in which Bazel announces its options, and a command as it was typed.
_OPTION_LINE = re.compile(r"(?:options: |config definition \S+ in file |bazel(?:isk)?\S* (?:\S+ ){0,20}?build )(.*)")
_SWITCHES = ("cuda", "rocm", "tensorrt", "mkl", "monolithic", "dbg")  # Each has a config of its name.
_VENDORS = {"clang": re.compile("clang"), "gcc": re.compile(r"(^|-)g(cc|\+\+)"), "msvc": re.compile(r"^cl\.exe")}


class InEffect(NamedTuple):
    settings: Mapping[str, Any] = {}  # As JSON values. `compiler` is a vendor, and `FACTS` are among them.
    flags: Sequence[str] = ()
    edited: Sequence[str] = ()  # The sources that the user has changed.

    @classmethod
    def of_record(cls, record: RecordFields, flags: Sequence[str] = ()) -> InEffect:
        """Read the settings from a build's record. What is damaged is skipped, and the advice is less specific."""
        settings: dict[str, Any] = {}
        with contextlib.suppress(KeyError, IndexError, TypeError, AttributeError):
            settings = {name: value for name, value in record["settings"].items() if value is not None}
            settings["compiler"] = (record["versions"]["compiler"] or "").split()[0]
        edited = record.get("edited")
        names = [name for name in edited if isinstance(name, str)] if isinstance(edited, list) else []
        return cls(settings | {"hermetic": record.get("compiler") == "hermetic"}, flags, names)

    def with_evidence(self, logged_flags: Sequence[str], failure: Failure) -> InEffect:
        """Add what the log itself shows, which is all that is known of another tool's build."""
        given = self.settings
        flags = [*self.flags, *given.get("startup_flags", ()), *given.get("bazel_flags", ()), *logged_flags]
        inferred = _infer_settings(flags, failure)
        added = {name: value for name, value in inferred.items() if value and given.get(name) is not False}
        return self._replace(settings={**given, **added}, flags=flags)

    def has(self, name: str, value: SettingValue) -> bool:
        """Whether a setting has this value. True stands for any value, and False for none."""
        if isinstance(value, bool):
            return bool(self.settings.get(name)) == value
        return str(self.settings.get(name)).lower() == str(value).lower()


def flags_in(block: str) -> list[str]:
    words = [word.strip("'\"") for line in _OPTION_LINE.findall(block) for word in line.split()]
    return words[:_MOST_FLAGS]


def _infer_settings(flags: Sequence[str], failure: Failure) -> dict[str, SettingValue]:
    """The settings and `FACTS` that a build's flags and its failure imply. Those that they do not are false."""
    configs = rc_syntax.values(flags, "config")
    last = {name: value for name, equals, value in (flag.partition("=") for flag in flags) if equals}
    speaker = failure.diagnostic.partition(": ")[0]  # A tool starts its diagnostic with its own name.
    is_tuned = any(flag.startswith(("--copt=-march=", "--copt=-mavx", "--copt=/arch")) for flag in flags)
    return {
        **{name: name in configs for name in _SWITCHES},
        "opt": "opt" in configs or is_tuned,
        "system_libs": any(re.search(r"TF_SYSTEM_LIBS=\W?\w", flag) for flag in flags),
        "linker": "lld" if "lld" in speaker else "",
        "heap": any("-Xmx" in flag for flag in flags),
        "unsandboxed": last.get("--spawn_strategy") in ("local", "standalone"),
        "jobs": last.get("--jobs", ""),
        "cuda_compiler": _cuda_compiler(configs, failure),
        "compiler": _vendor(failure.tool, speaker.rpartition("/")[2]),  # The tool may be a wrapper.
    }


def _cuda_compiler(configs: Sequence[str], failure: Failure) -> Literal["", "nvcc", "clang"]:
    if any(name in configs for name in NVCC_WITH_CLANG):
        return "nvcc"
    if "cuda_clang" in configs:
        return "clang"
    if failure.tool == "nvcc":
        return "nvcc"
    if ".cu.cc" in failure.action and "rocm" not in configs and failure.tool:
        return "nvcc" if failure.tool.startswith("crosstool_wrapper") else "clang"
    return ""


def _vendor(*names: str) -> str:
    programs = [name for name in names if not re.search(r":\d|\(\d", name)]  # With a line number, it is a source.
    return next((vendor for vendor, pattern in _VENDORS.items() if any(map(pattern.search, programs))), "")
