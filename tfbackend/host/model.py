"""The facts that a plan needs about a machine. Paths are text with forward slashes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from tfbackend.systems import System
from tfbackend.versions import Numbers, dotted

Vendor = Literal["gcc", "clang", "msvc"]


class PythonWithBuildPackages(NamedTuple):
    """An interpreter with the packages that a build imports."""

    executable: str
    site_packages: str
    numpy: str = ""  # Its version. The build compiles against its headers.


class Python(NamedTuple):
    executable: str  # Outside any virtual environment, so the same from every frontend.
    version: Numbers  # Major and minor.
    abi_flags: str = ""
    # Set where the user named an interpreter that has the packages a build imports, and so is used as it is.
    with_build_packages: PythonWithBuildPackages | None = None

    @property
    def tag(self) -> str:
        return "cp{}{}".format(*self.version)

    @property
    def abi(self) -> str:
        return self.tag + self.abi_flags

    @property
    def free_threaded(self) -> bool:
        return "t" in self.abi_flags

    @property
    def hermetic_name(self) -> str:
        return dotted(self.version) + ("-freethreaded" if self.free_threaded else "")


class Compiler(NamedTuple):
    path: str
    vendor: Vendor
    version: Numbers
    identity: str = ""  # Changes when the program does.
    native: str = ""  # Changes with the meaning of -march=native.
    linker: str = ""  # The lld that belongs to a Clang.
    is_link: bool = False  # Its path is a link, and what it leads to acts on that name.
    binutils: tuple[str, ...] = ()  # The folders of its own assembler, linker and archiver, if it has any.
    missing_linkers: tuple[str, ...] = ()  # Those that Bazel prefers, and would take from the system.

    def __str__(self) -> str:
        return f"{self.vendor} {dotted(self.version)} at {self.path}"

    @property
    def is_the_systems(self) -> bool:
        return self.path.startswith(("/usr/bin/", "/usr/lib/"))

    @property
    def major(self) -> int:
        return self.version[0] if self.version else 0


class CudaToolkit(NamedTuple):
    path: str
    version: Numbers


class Windows(NamedTuple):
    bash: str | None = None
    visual_cpp: str | None = None
    root: str = "C:/Windows"
    can_symlink: bool = True
    long_paths: bool = True


class ToolchainHashes(NamedTuple):
    """Hashes of what the chosen toolchain is made of."""

    compiling: str = ""  # Of the compiler proper, the assembler and the standard headers.
    linking: str = ""  # Of the linkers and the standard libraries.
    others: str = ""  # Of `tools` and a local GPU toolkit.
    standard_headers: Sequence[str] = ()  # Those that `compiling` covers.
    include_folders: Sequence[str] = ()  # Where the compiler looks for system headers.


class ToolchainGaps(NamedTuple):
    """What the chosen toolchain turned out not to do when it was tried."""

    instruction_sets: Sequence[str] = ()  # Those of XNNPACK that the compiler or its assembler lacks.
    undefined_versions: bool = False  # The linker refuses a version script that names an undefined symbol.


class Host(NamedTuple):
    system: System
    architecture: str
    python: Python
    cores: int
    memory: int  # MB that a build may count on.
    cpu: str = ""  # Its model and features.
    compilers: tuple[Compiler, ...] = ()  # The one that the settings name, or else all, with the default names first.
    compiler_error: str = ""  # Why the compiler that was named cannot be used.
    gpus: tuple[int, ...] = ()  # NVIDIA compute capabilities.
    why_no_gpu: str = ""
    amd_gpus: tuple[str, ...] = ()
    cuda: CudaToolkit | None = None
    tool_folders: Mapping[str, str | None] = MappingProxyType({})  # For tools outside the system's folders.
    named_tools: Mapping[str, str] = MappingProxyType({})  # The program for each of `tools`.
    toolchain_hashes: ToolchainHashes = ToolchainHashes()
    toolchain_gaps: ToolchainGaps = ToolchainGaps()
    windows: Windows | None = None
    indexes: tuple[str, ...] = ()  # The package indexes, where Bazel has to be told of them.
    certificates: str = ""  # A hash of `ca_certificates`.
    environ: Mapping[str, str] = MappingProxyType({})

    @property
    def path_separator(self) -> str:
        return ";" if self.system == "windows" else ":"
