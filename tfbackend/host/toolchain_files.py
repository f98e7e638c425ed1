"""The files that make up an installed toolchain, hashed by their contents. Bazel tracks none of them."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfbackend import process
from tfbackend.files import sha256, short_hash
from tfbackend.host.model import Compiler
from tfbackend.host.programs import in_folders
from tfbackend.state.cache import Cache

# Whatever these include is covered too. None belongs to a package that a build could do without.
_HEADERS = """
    algorithm any array atomic bitset cassert cctype cerrno cfenv cfloat charconv chrono cinttypes climits clocale cmath
    codecvt complex condition_variable csetjmp csignal cstdarg cstddef cstdint cstdio cstdlib cstring ctime cwchar
    cwctype cxxabi.h deque exception filesystem forward_list fstream functional future initializer_list iomanip iostream
    iterator limits list locale map memory mutex new numeric optional queue random ratio regex set shared_mutex sstream
    stack stdexcept string string_view system_error thread tuple type_traits typeindex typeinfo unordered_map
    unordered_set utility valarray variant vector version
    math.h stdatomic.h stdbool.h stdlib.h alloca.h arpa/inet.h byteswap.h dirent.h dlfcn.h elf.h endian.h execinfo.h
    fcntl.h fnmatch.h getopt.h glob.h grp.h ifaddrs.h link.h malloc.h net/if.h netdb.h netinet/in.h netinet/tcp.h poll.h
    pthread.h pwd.h sched.h semaphore.h spawn.h strings.h termios.h ucontext.h unistd.h unwind.h sys/auxv.h sys/epoll.h
    sys/eventfd.h sys/file.h sys/ioctl.h sys/mman.h sys/prctl.h sys/resource.h sys/socket.h sys/stat.h sys/syscall.h
    sys/time.h sys/types.h sys/uio.h sys/un.h sys/utsname.h sys/wait.h arm_neon.h cpuid.h immintrin.h
"""
_LINKING_PROGRAMS = ("collect2", "ld", "ld.gold", "ld.lld", "ld.bfd", "ld.mold", "ar")
_LIBRARIES = (
    *("libstdc++.so", "libstdc++.a", "libc++.so.1", "libc++.a", "libgcc.a", "libgcc_s.so.1"),
    *("libc.so.6", "libc_nonshared.a", "libm.so.6", "Scrt1.o", "crti.o", "crtbeginS.o"),
)
# A program's own code. Its other libraries, such as zlib, do not shape what it writes.
_OWN_LIBRARY = re.compile(r"=> (/.*/lib(?:LLVM|clang|lld|bfd|opcodes)[^/]*) \(0x")
_TIMEOUT_SECONDS = 120


class ToolchainFiles(NamedTuple):
    compiling: str  # A hash of the compiler proper, the assembler and the standard headers.
    linking: str  # A hash of the linkers and the standard libraries.
    headers: list[str]
    include_folders: list[str]


def survey(compiler: Compiler, flags: Sequence[str], environment: Mapping[str, str], cache: Cache) -> ToolchainFiles:
    """The toolchain as an action with these flags and this environment finds it."""
    question = ("toolchain", compiler.path, compiler.identity, list(flags), dict(environment))
    return ToolchainFiles(*cache.get_until_files_change(question, lambda: _Survey(compiler, flags, environment).run()))


class _Survey:
    def __init__(self, compiler: Compiler, flags: Sequence[str], environment: Mapping[str, str]) -> None:
        self._driver = [compiler.path, *flags]
        self._environment = {**environment, "LC_ALL": "C"}
        self._path = environment["PATH"].split(os.pathsep)

    def run(self) -> tuple[list[Any], list[str]]:
        """The fields of ToolchainFiles, and every file and folder in which a change could alter them."""
        headers, include_folders = self._headers()
        compiling = [*self._with_own_libraries(self._compiling_programs()), *headers]
        linkers = [self._ask(f"-print-prog-name={name}").stdout.strip() for name in _LINKING_PROGRAMS]
        libraries = [self._ask(f"-print-file-name={name}").stdout.strip() for name in _LIBRARIES]
        linking = [*self._with_own_libraries(linkers), *(path for path in libraries if _is_absolute_file(path))]
        # A new file can hide an old one, and Clang takes the newest GCC that it finds beside the one it had.
        folders = [*self._path, *include_folders, *self._search_folders()]
        folders += [str(Path(path).parent.parent) for path in libraries if path.endswith("/libgcc.a")]
        return [_hashed(compiling), _hashed(linking), headers, include_folders], [*compiling, *linking, *folders]

    def _ask(self, *arguments: str) -> process.Result:
        return process.capture([*self._driver, *arguments], env=self._environment, timeout=_TIMEOUT_SECONDS)

    def _headers(self) -> tuple[list[str], list[str]]:
        """The standard headers, and the folders that are searched for them."""
        text = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in _HEADERS.split())
        with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
            source = Path(scratch, "all.cc")
            source.write_text(text, encoding="ascii")
            said = self._ask("-E", "-H", "-v", str(source), "-o", os.devnull).stderr
        headers = re.findall(r"^\.+ (/.*)", said, re.MULTILINE)
        searched = said.partition("search starts here:")[2].partition("End of search list")[0]
        folders = re.findall(r"^ (/.*)", searched, re.MULTILINE)
        folders += re.findall(r'^ignoring nonexistent directory "(.*)"', said, re.MULTILINE)
        return sorted(set(headers)), folders

    def _compiling_programs(self) -> list[str]:
        """The programs that the driver starts for C and for C++, as it lists them for `-###`."""
        programs = []
        for language in ("c", "c++"):
            steps = self._ask("-###", "-c", "-x", language, os.devnull, "-o", os.devnull).stderr
            first_words = re.findall(r'^ ("(?:\\.|[^"\\])+"|[^\s("]\S*) ', steps, re.MULTILINE)
            programs += [shlex.split(word)[0] for word in first_words]
        return programs

    def _search_folders(self) -> list[str]:
        listed = re.findall(r"^(?:programs|libraries): =?(.*)", self._ask("-print-search-dirs").stdout, re.MULTILINE)
        return [folder for line in listed for folder in line.split(os.pathsep)]

    def _with_own_libraries(self, programs: Sequence[str]) -> list[str]:
        found = (in_folders(program, self._path) for program in dict.fromkeys(programs) if program)
        files = [path for path in found if path]
        listing = process.capture(["ldd", *files], env=self._environment).stdout if files else ""
        return [*files, *dict.fromkeys(_OWN_LIBRARY.findall(listing))]


def _is_absolute_file(path: str) -> bool:
    """The driver answers with the bare name for a file that it cannot find."""
    return os.path.isabs(path) and os.path.isfile(path)


def _hashed(paths: Sequence[str]) -> str:
    return short_hash(*sorted((os.path.basename(path), sha256(Path(path))) for path in paths))
