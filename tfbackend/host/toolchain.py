"""Examines an installed toolchain: hashes its files, which Bazel does not track, and tries its assembler and linker."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.files import sha256, short_hash
from tfbackend.host.model import Compiler, ToolchainGaps, ToolchainHashes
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
ALLOW_UNDEFINED = "-Wl,--undefined-version"


def survey(compiler: Compiler, flags: Sequence[str], environment: Mapping[str, str], cache: Cache) -> ToolchainHashes:
    """Hash the toolchain as an action with these flags and this environment finds it."""
    key = ("toolchain", compiler.path, compiler.identity, list(flags), dict(environment))
    return ToolchainHashes(*cache.get_until_files_change(key, _Survey(compiler, flags, environment).run))


class _Survey:
    def __init__(self, compiler: Compiler, flags: Sequence[str], environment: Mapping[str, str]) -> None:
        self._driver = [compiler.path, *flags]
        self._environment = {**environment, "LC_ALL": "C"}
        self._path = environment["PATH"].split(os.pathsep)

    def run(self) -> tuple[ToolchainHashes, list[str]]:
        """The hashes, and every file and folder in which a change could alter them."""
        headers, include_folders = self._headers()
        compiling = [*self._with_own_libraries(self._compiling_programs()), *headers]
        linkers = [self._ask(f"-print-prog-name={name}").stdout.strip() for name in _LINKING_PROGRAMS]
        libraries = [self._ask(f"-print-file-name={name}").stdout.strip() for name in _LIBRARIES]
        linking = [*self._with_own_libraries(linkers), *(path for path in libraries if _is_absolute_file(path))]
        # A new file can hide an old one, and Clang takes the newest GCC that it finds beside the one it had.
        folders = [*self._path, *include_folders, *self._search_folders()]
        folders += [str(Path(path).parent.parent) for path in libraries if path.endswith("/libgcc.a")]
        hashes = ToolchainHashes(
            compiling=_hashed(compiling),
            linking=_hashed(linking),
            standard_headers=headers,
            include_folders=include_folders,
        )
        return hashes, [*compiling, *linking, *folders]

    def _ask(self, *arguments: str) -> process.Result:
        return process.capture([*self._driver, *arguments], env=self._environment, timeout=_TIMEOUT_SECONDS)

    def _headers(self) -> tuple[list[str], list[str]]:
        """The standard headers, and the folders that are searched for them."""
        text = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in _HEADERS.split())
        command = [*self._driver, "-E", "-H", "-v", "all.cc", "-o", os.devnull]
        said = run_trial({"all.cc": text}, command, self._environment).stderr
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
    """Whether the driver found the file. If not, it answers with the bare name."""
    return os.path.isabs(path) and os.path.isfile(path)


def _hashed(paths: Sequence[str]) -> str:
    return short_hash(*sorted((os.path.basename(path), sha256(Path(path))) for path in paths))


class InstructionSet(NamedTuple):
    flags: str  # Those that XNNPACK gives its kernels.
    instruction: str


# By architecture, and then by the name of XNNPACK's switch.
INSTRUCTION_SETS = {
    "x86_64": {
        "avx256vnni": InstructionSet("-mavx512vnni -mavx512vl", "vpdpbusd %ymm20, %ymm21, %ymm22"),
        "avx256vnnigfni": InstructionSet("-mavx512vnni -mavx512vl -mgfni", "vgf2p8affineqb $0, %ymm20, %ymm21, %ymm22"),
        "avx512vnni": InstructionSet("-mavx512vnni", "vpdpbusd %zmm0, %zmm1, %zmm2"),
        "avx512vnnigfni": InstructionSet("-mavx512vnni -mgfni", "vgf2p8affineqb $0, %zmm0, %zmm1, %zmm2"),
        "avx512bf16": InstructionSet("-mavx512bf16", "vdpbf16ps %zmm0, %zmm1, %zmm2"),
        "avx512amx": InstructionSet("-mamx-tile -mamx-int8", "tdpbssd %tmm0, %tmm1, %tmm2"),
        "avxvnni": InstructionSet("-mavxvnni", "{vex} vpdpbusd %ymm0, %ymm1, %ymm2"),
        "avx512fp16": InstructionSet("-mavx512fp16", "vaddph %zmm0, %zmm1, %zmm2"),
        "avxvnniint8": InstructionSet("-mavxvnniint8", "vpdpbssd %ymm0, %ymm1, %ymm2"),
    },
    "aarch64": {
        "arm_dotprod": InstructionSet("-march=armv8.2-a+dotprod", "sdot v0.4s, v1.16b, v2.16b"),
        "arm_bf16": InstructionSet("-march=armv8.2-a+bf16", "bfdot v0.4s, v1.8h, v2.8h"),
        "arm_i8mm": InstructionSet("-march=armv8.2-a+i8mm+fp16", "smmla v0.4s, v1.16b, v2.16b"),
    },
}


def flag_to_disable(instruction_set: str) -> str:
    """Bazel's option for building XNNPACK without its kernels for this set."""
    return f"--define=xnn_enable_{instruction_set}=false"


class Trial(NamedTuple):
    """Tries the assembler and the linker on what TensorFlow will ask. A compiler's version tells of neither."""

    compiler: Compiler
    architecture: str
    compile_flags: Sequence[str]
    link_flags: Sequence[str]
    environment: Mapping[str, str]

    def gaps(self) -> ToolchainGaps | None:
        """What the toolchain cannot do, or None for a compiler that does not work at all."""
        if not self._assembles(InstructionSet("", "nop")):
            return None
        sets = INSTRUCTION_SETS.get(self.architecture, {})
        lacking = [name for name, each in sets.items() if not self._assembles(each)]
        return ToolchainGaps(instruction_sets=lacking, undefined_versions=self._refuses_undefined_versions())

    def _succeeds(self, files: Mapping[str, str], *arguments: str) -> bool:
        return run_trial(files, [self.compiler.path, *self.compile_flags, *arguments], self.environment).ok

    def _assembles(self, tried: InstructionSet) -> bool:
        source = f'void trial(void) {{ __asm__("{tried.instruction}"); }}\n'
        return self._succeeds({"trial.c": source}, *tried.flags.split(), "-c", "trial.c")

    def _refuses_undefined_versions(self) -> bool:
        files = {"trial.c": "void trial(void) {}\n", "trial.lds": "{ global: trial; undefined_symbol; local: *; };\n"}
        link = ["-shared", "-fPIC", "trial.c", "-o", "trial.so"]
        # Bazel takes lld wherever it works. A -fuse-ld among the user's flags comes later, and wins.
        if "ld.lld" not in self.compiler.missing_linkers and self._succeeds(files, *link, "-fuse-ld=lld"):
            link.append("-fuse-ld=lld")
        link += [*self.link_flags, "-Wl,--version-script,trial.lds"]
        return not self._succeeds(files, *link) and self._succeeds(files, *link, ALLOW_UNDEFINED)


def run_trial(
    files: Mapping[str, str],
    command: Sequence[str],
    environment: Mapping[str, str],
    then_run_in: Mapping[str, str] | None = None,
) -> process.Result:
    """Run a compiler in a folder with these files. With `then_run_in`, run the `./trial` that it made."""
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        result = process.capture(
            command, cwd=Path(folder), env={**environment, "TMPDIR": folder}, timeout=_TIMEOUT_SECONDS
        )
        if result.ok and then_run_in is not None:
            return process.capture([Path(folder, "trial")], env=then_run_in, timeout=_TIMEOUT_SECONDS)
        return result
