"""The C++ compilers that are installed."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
from pathlib import Path

from tfbackend import process
from tfbackend.files import sha256, short_hash
from tfbackend.host.model import Compiler
from tfbackend.host.programs import find_program, real_path
from tfbackend.state.probes import Probes

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_C_DRIVERS = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
_OFF_PATH = ("/usr/lib/llvm-*/bin/clang", "C:/Program Files/LLVM/bin/clang.exe")


def installed_compilers(probes: Probes, cpu: str) -> tuple[Compiler, ...]:
    names = ["clang", "gcc", "cc"]
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            names += sorted(name for name in os.listdir(folder) if re.fullmatch(r"(gcc|clang)-\d+", name))
    programs = [_behind_launchers(name) for name in dict.fromkeys(names)]
    programs += [path for pattern in _OFF_PATH for path in sorted(glob.glob(pattern))]
    paths = dict.fromkeys(_c_driver(program) for program in programs if program)
    return tuple(filter(None, (_describe(path, probes, cpu) for path in paths)))


def named_compilers(name: str, root: Path, probes: Probes, cpu: str) -> tuple[Compiler, ...]:
    """The compilers that the `compiler` setting can mean. A bare vendor means all its versions, the default first."""
    if name.lower() in ("gcc", "clang", "clang-cl"):
        vendor = name.lower().removesuffix("-cl")
        return tuple(found for found in installed_compilers(probes, cpu) if found.vendor == vendor)
    launcher, _, rest = name.partition(" ")
    if Path(launcher).name in _LAUNCHERS:  # As in CC="ccache gcc".
        name = rest.strip()
    program = find_program(name, root)
    if program and _is_launcher(program):
        program = _behind_launchers(Path(program).name)
    described = _describe(_c_driver(program), probes, cpu) if program else None
    return (described,) if described else ()


def _c_driver(program: str) -> str:
    """The one path under which Bazel gets this compiler, however it was named: its C driver, with links resolved."""
    real = Path(real_path(program))
    for cpp_driver, c_driver in _C_DRIVERS.items():
        beside = real.with_name(real.name.replace(cpp_driver, c_driver))
        if beside != real and beside.is_file():
            real = Path(real_path(str(beside)))
            break
    # Bazel tells GCC by a name that starts with gcc, which x86_64-linux-gnu-gcc-12 hides and its link gcc-12 shows.
    short = real.with_name(re.sub(r".*-(?=gcc)", "", real.name))
    return (short if short.exists() and short.samefile(real) else real).as_posix()


def _is_launcher(program: str) -> bool:
    return Path(real_path(program)).stem in _LAUNCHERS


def _behind_launchers(name: str) -> str | None:
    """The first program of this name on PATH that is not a link to ccache or its like."""
    candidates = (shutil.which(name, path=folder) for folder in os.get_exec_path())
    return next((program for program in candidates if program and not _is_launcher(program)), None)


def _describe(path: str, probes: Probes, cpu: str) -> Compiler | None:
    answer = probes.about_program(path, ("compiler", cpu), lambda: _ask(path))
    if not answer:
        return None
    vendor, version, identity, native = answer
    linker = shutil.which("ld.lld", path=os.path.dirname(path)) if vendor == "clang" else None
    return Compiler(path, vendor, tuple(version), identity, native, linker or "")


def _ask(path: str) -> tuple[str, list[int], str, str] | None:
    """A compiler's vendor, its version, a hash of its identity and one of what `native` means to it."""
    driver = path.replace("clang-cl", "clang")

    def run(*flags: str) -> str:
        return process.capture([driver, *flags], env={**os.environ, "LC_ALL": "C"}, timeout=30).stdout

    def macros(*flags: str) -> list[str]:
        return sorted(run(*flags, "-dM", "-E", "-x", "c", os.devnull).splitlines())

    plain = macros()
    defined = dict(line.split()[1:3] for line in plain if len(line.split()) == 3)
    if "__clang_major__" in defined:
        vendor, parts = "clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    elif "__GNUC__" in defined:
        vendor, parts = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    else:
        return None
    identity = short_hash(sha256(Path(path)), run("--version"), plain)
    native = macros("-march=native") or macros("-mcpu=native")
    version = [int(defined.get(part, 0)) for part in parts]
    return vendor, version, identity, short_hash(native) if native else ""
