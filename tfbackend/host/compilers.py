"""Finds the installed C++ compilers, each with the assembler, linker and archiver that go with it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict

from tfbackend import process
from tfbackend.files import sha256, short_hash
from tfbackend.host.model import Compiler, Vendor
from tfbackend.host.programs import SYSTEM_PATH, find_program, in_folders, is_script, real_path
from tfbackend.state.cache import Cache

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_C_DRIVERS = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
_OFF_PATH = ("/usr/lib/llvm-*/bin/clang", "C:/Program Files/LLVM/bin/clang.exe")
_NAME_OF_A_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+|clang-cl)(-[\d.]+)?(\.exe)?")
_BINUTILS = ("ld", "as", "ar")
_VERSION_MACROS: dict[Vendor, tuple[str, ...]] = {  # Clang is first, since it defines GCC's too.
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
}
_PREFERRED_BY_BAZEL = ("ld.lld", "ld.gold")


class SearchResult(NamedTuple):
    compilers: tuple[Compiler, ...]
    error: str = ""  # What a named program printed, if it exists and does not work.


class _Probe(TypedDict):  # What running a compiler shows, in a form that the cache can store.
    vendor: Vendor
    version: list[int]
    identity: str
    native: str
    binutils: dict[str, str]  # Its answer to -print-prog-name for each.


class CompilerSearch:
    def __init__(self, cache: Cache, cpu: str, variables: Mapping[str, str]) -> None:
        """`variables` are those that the build sets for its actions. A wrapper may need them."""
        self._cache = cache
        self._cpu = cpu
        self._variables = dict(variables)

    def installed(self) -> SearchResult:
        programs = [_behind_launchers(name) for name in ("clang", "gcc", "cc", *_versioned_names())]
        programs += [path for pattern in _OFF_PATH for path in sorted(glob.glob(pattern))]
        paths = dict.fromkeys(_c_driver(program) for program in programs if program)
        return SearchResult(tuple(filter(None, map(self._describe, paths))))

    def named(self, name: str, root: Path) -> SearchResult:
        """The compilers that a name can mean. A bare vendor means all its versions, the one on PATH first."""
        if name.lower() in ("gcc", "clang", "clang-cl"):
            vendor = name.lower().removesuffix("-cl")
            first = self._examine(_behind_launchers(vendor))
            if first.error:  # Another version would not be the one that was meant.
                return first
            return SearchResult(tuple(found for found in self.installed().compilers if found.vendor == vendor))
        launcher, _, rest = name.partition(" ")
        if Path(launcher).name in _LAUNCHERS:  # As in CC="ccache gcc".
            name = rest.strip()
        program = find_program(name, root)
        if program and _is_launcher(program):
            program = _behind_launchers(Path(program).name)
        return self._examine(program)

    def _examine(self, program: str | None) -> SearchResult:
        if program is None:
            return SearchResult(())
        if described := self._describe(_c_driver(program)):
            return SearchResult((described,))
        trial = self._run(_c_driver(program), "-E", "-x", "c", os.devnull)
        failure = f"{program} fails with exit code {trial.code}.\n{trial.tail}".strip()
        return SearchResult((), "" if trial.ok else failure)

    def _describe(self, path: str) -> Compiler | None:
        key = ("compiler", self._cpu, self._variables)
        probe: _Probe | None = self._cache.get_for_program(path, key, lambda: self._probe(path))
        if not probe:
            return None
        compiler = Compiler(path, probe["vendor"], tuple(probe["version"]), probe["identity"], probe["native"])
        linker = shutil.which("ld.lld", path=os.path.dirname(path)) if compiler.vendor == "clang" else None
        compiler = compiler._replace(linker=linker or "", is_link=os.path.islink(path))
        return _with_own_binutils(compiler, probe["binutils"])

    def _run(self, path: str, *flags: str) -> process.Result:
        environment = {**os.environ, **self._variables, "LC_ALL": "C"}
        return process.capture([path.replace("clang-cl", "clang"), *flags], env=environment, timeout=30)

    def _probe(self, path: str) -> _Probe | None:
        def macros(*flags: str) -> list[str]:
            return sorted(self._run(path, *flags, "-dM", "-E", "-x", "c", os.devnull).stdout.splitlines())

        plain = macros()
        defined = dict(line.split()[1:3] for line in plain if len(line.split()) == 3)
        vendor = next((vendor for vendor, names in _VERSION_MACROS.items() if names[0] in defined), None)
        if vendor is None:
            return None
        native = macros("-march=native") or macros("-mcpu=native")
        return _Probe(
            vendor=vendor,
            version=[int(defined.get(name, 0)) for name in _VERSION_MACROS[vendor]],
            identity=short_hash(sha256(Path(path)), self._run(path, "--version").stdout, plain),
            native=short_hash(native) if native else "",
            binutils={name: self._run(path, f"-print-prog-name={name}").stdout.strip() for name in _BINUTILS},
        )


def _versioned_names() -> list[str]:
    """Names such as gcc-12 on PATH."""
    names = []
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            names += sorted(filter(re.compile(r"(gcc|clang)-\d+").fullmatch, os.listdir(folder)))
    return list(dict.fromkeys(names))


def _c_driver(program: str) -> str:
    """The one path under which Bazel gets this compiler, however it was named: that of its C driver."""
    driver = _resolved(Path(program))
    for cpp_driver, c_driver in _C_DRIVERS.items():
        beside = driver.with_name(driver.name.replace(cpp_driver, c_driver))
        if beside != driver and beside.is_file():
            driver = _resolved(beside)
            break
    # Bazel tells GCC by a name that starts with gcc, which x86_64-linux-gnu-gcc-12 hides and its link gcc-12 shows.
    short = driver.with_name(re.sub(r".*-(?=gcc)", "", driver.name))
    is_alias = not driver.is_symlink() and short.exists() and short.samefile(driver) and not is_script(driver)
    return (short if is_alias else driver).as_posix()


def _resolved(program: Path) -> Path:
    """Resolve a link, unless its name matters: a wrapper may dispatch on it, and Clang reads a target from it."""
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


def _with_own_binutils(compiler: Compiler, named_by_it: Mapping[str, str]) -> Compiler:
    """The compiler with the folders of its assembler, linker and archiver, where those are not the system's."""
    if compiler.is_the_systems or sys.platform != "linux":
        return compiler
    folders = {name: _own_folder(name, answer, compiler) for name, answer in named_by_it.items()}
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
