"""Checks that no folder of headers hides the tree's own copy of a library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfbackend.diagnose.findings import CheckContext, Finding, error, warning
from tfbackend.diagnose.trial_compile import EMPTY, cpp_flags, try_compile
from tfbackend.plan.environment import seen_by_actions


class _Bundled(NamedTuple):
    name: str
    headers: str  # A file or a folder.
    system_lib: str | None  # Its name in `system_libs`, if the system's may be used.
    is_quoted: bool = False  # Bazel gives it with -iquote, so only an `#include <...>` takes the other copy.


_BUNDLED = (
    _Bundled("LLVM", "llvm", None),
    _Bundled("MLIR", "mlir", None),
    _Bundled("protobuf", "google/protobuf", "com_google_protobuf"),
    _Bundled("abseil", "absl", "com_google_absl", is_quoted=True),
    _Bundled("zlib", "zlib.h", "zlib"),
)


def check_includes(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if not plan.facts.tree.project.has_configure or plan.toolchain.crosstool or plan.facts.host.system == "windows":
        return
    from_system = plan.options.variables.get("TF_SYSTEM_LIBS", "").replace(",", " ").split()
    for folder in _searched_first(context):
        for library in _BUNDLED:
            if library.system_lib not in from_system and os.path.exists(os.path.join(folder, library.headers)):
                use_it = f" Or use that copy: add {library.system_lib} to `system_libs`." if library.system_lib else ""
                yield (warning if library.is_quoted else error)(
                    f"{folder} has headers of {library.name}, and the compiler looks there before the tree's own.",
                    "Take it out of CPATH and of the -I flags, or give it as CPLUS_INCLUDE_PATH and C_INCLUDE_PATH, "
                    f"which come after the tree's.{use_it}",
                )


def _searched_first(context: CheckContext) -> list[str]:
    """The folders that the compiler lists before one that is given as Bazel gives the tree's, with -isystem."""
    plan = context.plan
    compiler, flags = plan.toolchain.compiler, cpp_flags(plan)
    if plan.toolchain.hermetic:  # It is not here to be asked, and has no folder of this machine's as its own.
        named = [word.removeprefix("-I") for word, before in zip(flags, ["", *flags]) if "-I" in (word[:2], before)]
        named += seen_by_actions(plan.facts, plan.toolchain).get("CPATH", "").split(os.pathsep)
        return list(filter(os.path.isabs, named))
    if compiler is None:
        return []
    listing = try_compile(context, EMPTY, [compiler.path, "-isystem", ".", *flags, "-E", "-v", EMPTY.name]).stderr
    before, found, _ = listing.partition("<...>")[2].partition("\n .\n")
    return re.findall(r"^ (/.*)", before, re.MULTILINE) if found else []
