"""Finds the installed C++ compilers, each with the assembler, linker and archiver that go with it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.files import sha256, short_hash
from tfbackend.host.model import Compiler
from tfbackend.host.programs import SYSTEM_PATH, find_program, in_folders, is_script, real_path
from tfbackend.state.cache import Cache

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_C_DRIVERS = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
_OFF_PATH = ("/usr/lib/llvm-*/bin/clang", "C:/Program Files/LLVM/bin/clang.exe")
_NAME_OF_A_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+|clang-cl)(-[\d.]+)?(\.exe)?")
BINUTILS = ("ld", "as", "ar")
_PREFERRED_BY_BAZEL = ("ld.lld", "ld.gold")


class Found(NamedTuple):
    compilers: tuple[Compiler, ...]
    complaint: str = ""  # What a named program said, if it is there and does not work.


class CompilerSearch:
    def __init__(self, cache: Cache, cpu: str, variables: Mapping[str, str]) -> None:
        """`variables` are those that the build sets for its actions. A wrapper may need them."""
        self._cache = cache
        self._cpu = cpu
        self._variables = dict(variables)

    def installed(self) -> Found:
        programs = [_behind_launchers(name) for name in ("clang", "gcc", "cc", *self._versioned_names())]
        programs += [path for pattern in _OFF_PATH for path in sorted(glob.glob(pattern))]
        paths = dict.fromkeys(_c_driver(program) for program in programs if program)
        return Found(tuple(filter(None, map(self._describe, paths))))

    def named(self, name: str, root: Path) -> Found:
        """The compilers that a name can mean. A bare vendor means all its versions, the one on PATH first."""
        if name.lower() in ("gcc", "clang", "clang-cl"):
            vendor = name.lower().removesuffix("-cl")
            first = self._only(_behind_launchers(vendor))
            if first.complaint:  # Another version would not be the one that was meant.
                return first
            return Found(tuple(found for found in self.installed().compilers if found.vendor == vendor))
        launcher, _, rest = name.partition(" ")
        if Path(launcher).name in _LAUNCHERS:  # As in CC="ccache gcc".
            name = rest.strip()
        program = find_program(name, root)
        if program and _is_launcher(program):
            program = _behind_launchers(Path(program).name)
        return self._only(program)

    def _only(self, program: str | None) -> Found:
        if program is None:
            return Found(())
        if described := self._describe(_c_driver(program)):
            return Found((described,))
        trial = self._run(_c_driver(program), "-E", "-x", "c", os.devnull)
        return Found((), "" if trial.ok else f"{program} fails with exit code {trial.code}.\n{trial.tail}".strip())

    def _versioned_names(self) -> list[str]:
        """Names such as gcc-12 on PATH. Listing its folders is the slowest part of a warm plan."""
        folders = os.get_exec_path()

        def look() -> tuple[list[str], list[str]]:
            names = []
            for folder in folders:
                with contextlib.suppress(OSError):
                    names += sorted(filter(re.compile(r"(gcc|clang)-\d+").fullmatch, os.listdir(folder)))
            return list(dict.fromkeys(names)), folders

        known: list[str] = self._cache.get_until_files_change(("compilers", *folders), look)
        return known

    def _describe(self, path: str) -> Compiler | None:
        question = ("compiler and binutils", self._cpu, self._variables)
        answer = self._cache.get_for_program(path, question, lambda: self._ask(path))
        if not answer:
            return None
        vendor, version, identity, native, helpers = answer
        linker = shutil.which("ld.lld", path=os.path.dirname(path)) if vendor == "clang" else None
        compiler = Compiler(path, vendor, tuple(version), identity, native, linker or "", os.path.islink(path))
        return with_own_binutils(compiler, helpers)

    def _run(self, path: str, *flags: str) -> process.Result:
        environment = {**os.environ, **self._variables, "LC_ALL": "C"}
        return process.capture([path.replace("clang-cl", "clang"), *flags], env=environment, timeout=30)

    def _ask(self, path: str) -> tuple[str, list[int], str, str, list[str]] | None:
        """A compiler's vendor and version, hashes of its identity and of what `native` means, and its binutils."""

        def macros(*flags: str) -> list[str]:
            return sorted(self._run(path, *flags, "-dM", "-E", "-x", "c", os.devnull).stdout.splitlines())

        plain = macros()
        defined = dict(line.split()[1:3] for line in plain if len(line.split()) == 3)
        if "__clang_major__" in defined:
            vendor, parts = "clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
        elif "__GNUC__" in defined:
            vendor, parts = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
        else:
            return None
        identity = short_hash(sha256(Path(path)), self._run(path, "--version").stdout, plain)
        native = macros("-march=native") or macros("-mcpu=native")
        version = [int(defined.get(part, 0)) for part in parts]
        helpers = [self._run(path, f"-print-prog-name={name}").stdout.strip() for name in BINUTILS]
        return vendor, version, identity, short_hash(native) if native else "", helpers


def _c_driver(program: str) -> str:
    """The one path under which Bazel gets this compiler, however it was named: that of its C driver."""
    driver = _through_links(Path(program))
    for cpp_driver, c_driver in _C_DRIVERS.items():
        beside = driver.with_name(driver.name.replace(cpp_driver, c_driver))
        if beside != driver and beside.is_file():
            driver = _through_links(beside)
            break
    # Bazel tells GCC by a name that starts with gcc, which x86_64-linux-gnu-gcc-12 hides and its link gcc-12 shows.
    short = driver.with_name(re.sub(r".*-(?=gcc)", "", driver.name))
    is_the_same = not driver.is_symlink() and short.exists() and short.samefile(driver)
    return (short if is_the_same and not is_script(driver) else driver).as_posix()


def _through_links(program: Path) -> Path:
    """What a link leads to, unless that may act on the link's name, as wrappers do, and Clang on a target in it."""
    real = Path(real_path(str(program)))
    is_plain_driver = _NAME_OF_A_DRIVER.fullmatch(real.name) and not is_script(real)
    names_a_target = "-clang" in program.name and program.name != real.name
    return real if is_plain_driver and not names_a_target else Path(real_path(str(program.parent)), program.name)


def _is_launcher(program: str) -> bool:
    return Path(real_path(program)).stem in _LAUNCHERS


def _behind_launchers(name: str) -> str | None:
    """The first program of this name on PATH that is not a link to ccache or its like."""
    candidates = (shutil.which(name, path=folder) for folder in os.get_exec_path())
    return next((program for program in candidates if program and not _is_launcher(program)), None)


def with_own_binutils(compiler: Compiler, named_by_it: Sequence[str]) -> Compiler:
    """The compiler with the folders of its binutils. `named_by_it` are its answers to -print-prog-name."""
    if compiler.is_the_systems or sys.platform != "linux":
        return compiler
    folders = {name: _own_folder(name, answer, compiler) for name, answer in zip(BINUTILS, named_by_it)}
    own = tuple(dict.fromkeys(folder for folder in folders.values() if folder))
    searched = [*own, os.path.dirname(compiler.path)]
    lacking = [name for name in _PREFERRED_BY_BAZEL if folders["ld"] and not in_folders(name, searched)]
    return compiler._replace(binutils=own, missing_linkers=tuple(lacking))


def _own_folder(name: str, answer: str, compiler: Compiler) -> str | None:
    """The folder of the program that the compiler names, or has beside it, or would find on this shell's PATH."""
    is_named = os.path.isabs(answer) and os.path.basename(answer) == name
    candidates = [answer if is_named else None, in_folders(name, [os.path.dirname(compiler.path)]), shutil.which(name)]
    folders = (real_path(os.path.dirname(program)) for program in candidates if program)
    return next((folder for folder in folders if folder not in SYSTEM_PATH), None)
