"""Checks that each of `system_libs` is one that the tree can take from the system, and that the system has it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfbackend.diagnose.findings import CheckContext, Finding, error, warning
from tfbackend.diagnose.trial_compile import Program, cpp_flags, link_flags, try_compile
from tfbackend.errors import did_you_mean
from tfbackend.files import read_text
from tfbackend.host.model import Compiler
from tfbackend.host.programs import in_folders
from tfbackend.plan.environment import seen_by_actions
from tfbackend.plan.model import Plan

_RULES = "third_party/systemlibs/syslibs_configure.bzl"


class _Parts(NamedTuple):
    header: str = ""
    library: str = ""
    program: str = ""


# The rest are Python packages, or are found in ways that differ between releases.
_PARTS = {
    "boringssl": _Parts("openssl/ssl.h", "ssl"),
    "com_github_grpc_grpc": _Parts("grpcpp/grpcpp.h", "grpc++", "grpc_cpp_plugin"),
    "com_google_absl": _Parts("absl/base/config.h", "absl_base"),
    "com_google_protobuf": _Parts("google/protobuf/message.h", "protobuf", "protoc"),
    "com_googlesource_code_re2": _Parts("re2/re2.h", "re2"),
    "curl": _Parts("curl/curl.h", "curl"),
    "cython": _Parts(program="cython"),
    "double_conversion": _Parts("double-conversion/double-conversion.h", "double-conversion"),
    "flatbuffers": _Parts("flatbuffers/flatbuffers.h", "flatbuffers", "flatc"),
    "gif": _Parts("gif_lib.h", "gif"),
    "hwloc": _Parts("hwloc.h", "hwloc"),
    "icu": _Parts("unicode/utypes.h", "icuuc"),
    "jsoncpp_git": _Parts(library="jsoncpp"),
    "libjpeg_turbo": _Parts("jpeglib.h", "jpeg"),
    "lmdb": _Parts("lmdb.h", "lmdb"),
    "nasm": _Parts(program="nasm"),
    "nsync": _Parts("nsync.h", "nsync_cpp"),
    "org_sqlite": _Parts("sqlite3.h", "sqlite3"),
    "png": _Parts("png.h", "png"),
    "pybind11": _Parts("pybind11/pybind11.h"),
    "snappy": _Parts("snappy.h", "snappy"),
    "zlib": _Parts("zlib.h", "z"),
}
# Only some builds use these: an assembler is for the tree's own JPEG library, and hwloc for NUMA.
_MAY_BE_UNUSED = ("nasm", "hwloc", "lmdb")


def check_library_names(plan: Plan) -> Iterator[Finding]:
    known = _known_names(plan)
    for name in plan.system_libs:
        if known and name not in known:
            fix = did_you_mean(name, known)
            yield error(f"`system_libs` has `{name}`, which this tree cannot take from the system.", fix)


def check_system_libs(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if plan.facts.host.system == "windows":
        return
    names = [name for name in _known_names(plan) if name in plan.system_libs and name in _PARTS]
    for name in names:
        if missing := list(_missing(context, _PARTS[name])):
            report = warning if name in _MAY_BE_UNUSED else error
            yield report(
                f"`system_libs` has `{name}`, but the build would not find {' or '.join(missing)}.",
                "Install its development package, or take it out of `system_libs`. "
                "If it is in a folder of its own, pass its flags and PATH in `env`.",
            )
    if plan.toolchain.hermetic and any(_PARTS[name].header for name in names):
        yield warning(
            "`system_libs` is set, but the hermetic compiler has a system root of its own, without this machine's.",
            "Name an installed compiler in `compiler`.",
        )


def _known_names(plan: Plan) -> list[str]:
    rules = read_text(plan.facts.tree.root / _RULES) if plan.system_libs else ""
    listed = re.search(r"^VALID_LIBS = \[([^]]*)", rules, re.MULTILINE)
    return re.findall(r"""^[^#\n]*?["']([^"']+)""", listed[1].replace(",", "\n"), re.MULTILINE) if listed else []


def _missing(context: CheckContext, parts: _Parts) -> Iterator[str]:
    plan = context.plan
    path = seen_by_actions(plan.facts, plan.toolchain)["PATH"].split(":")
    if parts.program and not in_folders(parts.program, path):
        yield f"the program {parts.program}"
    compiler = plan.toolchain.compiler
    # A compiler that does not work at all has been reported by its own check.
    if compiler is None or not _builds(context, compiler, _Parts()):
        return
    if parts.header and not _builds(context, compiler, _Parts(header=parts.header)):
        yield parts.header
    if parts.library and not _builds(context, compiler, _Parts(library=parts.library)):
        yield f"lib{parts.library}"


def _builds(context: CheckContext, compiler: Compiler, parts: _Parts) -> bool:
    """Whether the header and the library are found. The header is not compiled, since it may need others."""
    plan = context.plan
    test = f"#if !__has_include(<{parts.header}>)\n#error\n#endif\n" if parts.header else ""
    program = Program("trial.cc", f"{test}int main() {{}}\n")
    libraries = [f"-l{parts.library}"] if parts.library else []
    command = [compiler.path, *cpp_flags(plan), program.name, *link_flags(plan), *libraries, "-o", "trial"]
    return try_compile(context, program, command).ok
