"""Every setting, declared once. Parsing, the JSON schema and the reference page all derive from this."""

from __future__ import annotations

# ruff: noqa: RUF009  (`_setting` returns a `dataclasses.field`)
import dataclasses
import enum
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from tfbackend import secrets
from tfbackend.settings import kinds
from tfbackend.settings.kinds import Capability, Kind, Share

GpuCompiler = Literal["clang", "nvcc"]
Mount = Literal["read-only", "writable"]
_Value = TypeVar("_Value")


class Source(enum.Enum):
    """The places that settings are read from, lowest first."""

    CONFIGURE_VARIABLE = enum.auto()  # One that ./configure reads, such as TF_NEED_CUDA.
    TABLE = enum.auto()
    OVERRIDE = enum.auto()
    VARIABLE = enum.auto()
    COMMAND_LINE = enum.auto()


class Origin(NamedTuple):
    source: Source
    name: str = ""  # The variable's, or the override's number.

    def __str__(self) -> str:
        if self.source is Source.TABLE:
            return "[tool.tfbuild]"
        if self.source is Source.OVERRIDE:
            return f"[[tool.tfbuild.overrides]] number {self.name}"
        if self.source is Source.COMMAND_LINE:
            return "-C"
        return f"the variable {self.name}"


class Recompiles(enum.Enum):
    """The most that a change to a setting may cost. A test holds real Bazel to it."""

    NOTHING = "nothing"
    WHEEL = "the wheel's code"  # And not the tools that the build compiles for itself.
    ANYTHING = "up to everything"


class Declaration(NamedTuple):
    value: Any  # When it is not given.
    kind: Kind
    recompiles: Recompiles
    meaning: str
    default: str  # In words.
    secret: bool
    uv_cache_key: bool  # It can change the wheel, so uv must build again when its variable changes.
    mount: Mount | None  # How a container must mount the path that it names.
    persistent: bool  # Its path must outlive the build, so a relative one never starts in a frontend's temporary copy.


def _setting(
    value: _Value,
    kind: Kind,
    meaning: str,
    default: str = "",
    *,
    recompiles: Recompiles = Recompiles.ANYTHING,
    secret: bool = False,
    uv_cache_key: bool = True,
    mount: Mount | None = None,
    persistent: bool = False,
) -> _Value:
    """Declare a field of `Settings`. The defaults are the safe ones: it may recompile anything and change the wheel."""
    if isinstance(value, bool) and not default:
        default = "on" if value else "off"
    declared = Declaration(value, kind, recompiles, meaning, default or "none", secret, uv_cache_key, mount, persistent)
    return dataclasses.field(default=value, repr=not secret, metadata={Declaration: declared})


_NOTHING = Recompiles.NOTHING
_WHEEL = Recompiles.WHEEL
# Declares a setting that says only how to run the build, and leaves every output as it is.
_operational = functools.partial(_setting, recompiles=_NOTHING, uv_cache_key=False)


@dataclasses.dataclass(frozen=True)
class Settings:
    opt: bool = _setting(
        False, kinds.BOOLEAN, "Compile with `opt_flags`, by defining and enabling `--config=opt`.", recompiles=_WHEEL
    )
    opt_flags: tuple[str, ...] = _setting(
        (),
        kinds.FLAGS,
        "The compiler flags that `opt` turns on.",
        "this CPU: `-march=native`, `/arch:AVX` and so on",
        recompiles=_WHEEL,
    )
    mkl: bool = _setting(False, kinds.BOOLEAN, "Build with oneDNN, through the right config for the architecture.")
    monolithic: bool = _setting(False, kinds.BOOLEAN, "Link mostly statically.")
    dbg: bool = _setting(False, kinds.BOOLEAN, "Build with debug information and assertions.", recompiles=_WHEEL)
    v1: bool = _setting(False, kinds.BOOLEAN, "Build the TensorFlow 1 API, where the tree still has it.")
    xla: bool | None = _setting(None, kinds.BOOLEAN, "Include the XLA JIT.", "as `./configure` would")
    pywrap: bool | None = _setting(None, kinds.BOOLEAN, "Use the pywrap rules for Python's extensions.", "the tree's")
    system_libs: tuple[str, ...] = _setting((), kinds.NAMES, "Dependencies to take from the system, for packagers.")

    python: str | None = _setting(
        None, kinds.TEXT, "The interpreter that the wheel is for: a name or a path.", "the one that is building"
    )
    compiler: str | None = _setting(
        None,
        kinds.TEXT,
        "The C++ compiler: a name, a path, `hermetic` or `msvc`.",
        "the tree's hermetic one, else Clang, else GCC",
    )
    tools: tuple[str, ...] = _setting((), kinds.WORDS, "More programs that actions need, as names on PATH or paths.")
    env: tuple[str, ...] = _setting(
        (), kinds.VARIABLES, "Variables for actions and repository rules, each as `NAME`, `PATTERN_*` or `NAME=value`."
    )
    macos_deployment_target: str | None = _setting(
        None, kinds.VERSION, "The oldest macOS that the wheel runs on.", "12.0, or 10.15 on Intel"
    )

    cuda: bool = _setting(False, kinds.BOOLEAN, "Build for NVIDIA GPUs.")
    cuda_compiler: GpuCompiler | None = _setting(
        None, kinds.choice("clang", "nvcc"), "The compiler for GPU code.", "Clang where it can serve, else nvcc"
    )
    compute_capabilities: tuple[Capability, ...] = _setting(
        (), kinds.CAPABILITIES, "The GPUs to compile for, as `8.6`, `86`, `sm_86` or `compute_86`.", "this machine's"
    )
    cuda_version: str | None = _setting(None, kinds.VERSION, "The CUDA version.", "the tree's, or the installed one")
    cudnn_version: str | None = _setting(None, kinds.VERSION, "The cuDNN version.", "the tree's, or the installed one")
    nccl_version: str | None = _setting(None, kinds.VERSION, "The NCCL version.", "the tree's")
    cuda_path: Path | None = _setting(None, kinds.PATH, "A local CUDA toolkit.", "downloaded, or found")
    cudnn_path: Path | None = _setting(None, kinds.PATH, "A local cuDNN.", "downloaded, or found")
    nccl_path: Path | None = _setting(None, kinds.PATH, "A local NCCL.", "downloaded")
    tensorrt: bool = _setting(False, kinds.BOOLEAN, "Build with TensorRT, where the tree still has it.")
    rocm: bool = _setting(False, kinds.BOOLEAN, "Build for AMD GPUs.")
    rocm_path: Path | None = _setting(None, kinds.PATH, "The ROCm installation.", "`/opt/rocm`")
    rocm_targets: tuple[str, ...] = _setting((), kinds.NAMES, "The AMD GPUs, such as `gfx90a`.", "this machine's")
    tpu: bool = _setting(False, kinds.BOOLEAN, "Build for TPUs.")

    wheel_name: str | None = _setting(
        None,
        kinds.WHEEL_NAME,
        "The distribution's name.",
        "`tensorflow`, or `tensorflow_tpu` with `tpu`",
        recompiles=_NOTHING,
    )
    label: str | None = _setting(
        None,
        kinds.LOCAL_VERSION,
        "The version's local part, as in `+avx2`. It is added after the build.",
        recompiles=_NOTHING,
    )
    wheel_type: str | None = _setting(
        None,
        kinds.choice("snapshot", "release", "nightly", "custom"),
        "How the version is formed.",
        "the tree's, or `custom` with a suffix",
    )
    version_suffix: str | None = _setting(None, kinds.TEXT, "Ends a release or custom version: `rc1`, `+avx2`.")
    build_date: str | None = _setting(None, kinds.DATE, "The date in a nightly or custom version.", "today, if nightly")
    git_hash: str | None = _setting(None, kinds.COMMIT, "The commit in a custom version.")
    repair: bool = _setting(False, kinds.BOOLEAN, "Make a manylinux wheel with auditwheel.", recompiles=_NOTHING)
    prebuilt: str | None = _setting(
        None,
        kinds.TEXT,
        "The wheel whose compiled parts an editable install uses: `auto`, a path or a requirement.",
        recompiles=_NOTHING,
        secret=True,
    )

    jobs: int | Share | None = _operational(
        None, kinds.JOBS, "The most actions to run at once.", "from cores and memory"
    )
    local_ram_resources: int | Share | None = _operational(
        None,
        kinds.MEMORY,
        'Memory for all actions together: MB, `"8GB"` or `"HOST_RAM*.5"`.',
        "from memory and cgroup limits",
    )

    time_limit: int | None = _operational(
        None, kinds.DURATION, 'Stop after this long, as in `"5h"`, and keep what is done.'
    )
    target: str | None = _setting(None, kinds.LABEL, "The Bazel target that yields the wheel.", "detected")
    configs: tuple[str, ...] = _setting((), kinds.NAMES, "More of the tree's configs.")
    bazel_flags: tuple[str, ...] = _setting((), kinds.FLAGS, "More options for `bazel build`, last in the rc.")
    startup_flags: tuple[str, ...] = _setting((), kinds.FLAGS, "Bazel's startup options.")
    bazel: str | None = _setting(None, kinds.TEXT, "The Bazel to run: a name or a path.", "found")
    bazel_download: str = _operational(
        "auto", kinds.choice("auto", "official", "conda-forge", "never"), "Where a missing Bazel comes from.", "`auto`"
    )

    state_dir: Path | None = _setting(
        None,
        kinds.PATH,
        "Holds outputs, caches, logs and downloaded tools.",
        "the user's cache folder",
        uv_cache_key=False,
        persistent=True,
    )
    disk_cache: bool | Path = _operational(
        True,
        kinds.SWITCH_OR_PATH,
        "Keep the result of every action, and where. Turning it off can redo work.",
        mount="writable",
        persistent=True,
    )
    disk_cache_size: int = _operational(
        50 << 10, kinds.SIZE, "The disk cache is trimmed to this after a build.", "50 GB"
    )
    remote_cache: str | None = _operational(None, kinds.REMOTE, "An HTTP or gRPC cache.", secret=True)
    remote_cache_read_only: bool = _operational(False, kinds.BOOLEAN, "Upload nothing to the remote cache.")
    remote_executor: str | None = _operational(None, kinds.REMOTE, "A gRPC service that runs the actions.", secret=True)
    remote_instance_name: str | None = _operational(None, kinds.TEXT, "The instance on the remote service.")
    remote_headers: tuple[tuple[str, str], ...] = _operational(
        (), kinds.HEADERS, "Credentials for the remote service, each as `Name: value`.", secret=True
    )

    offline: bool | Path = _operational(
        False,
        kinds.SWITCH_OR_PATH,
        "Download nothing. A path names a folder made by `tfbackend prefetch`.",
        mount="writable",
        persistent=True,
    )
    download_mirror: str | None = _operational(None, kinds.MIRROR, "Tried first for downloads, as `MIRROR/host/path`.")
    ca_certificates: Path | None = _operational(
        None, kinds.PATH, "A PEM file of more authorities to trust for downloads.", mount="read-only"
    )
    container: str | None = _setting(None, kinds.matching("text", r"\w\S*", "an image"), "An image to build in.")
    container_engine: str | None = _setting(
        None, kinds.TEXT, "Docker or Podman: a name or a path.", "found", uv_cache_key=False
    )

    skip_checks: tuple[str, ...] = _operational((), kinds.NAMES, "Checks to leave out, by name, or `all`.")
    verbose: bool = _operational(False, kinds.BOOLEAN, "Print everything that Bazel prints.")

    # Where each setting that is not at its default came from.
    origins: Mapping[str, Origin] = dataclasses.field(default_factory=dict, compare=False)

    def came_from(self, name: str, source: Source) -> bool:
        return name in self.origins and self.origins[name].source is source

    def mounts(self, how: Mount) -> list[Path]:
        """The paths in these settings that a container must mount in this way."""
        values = [getattr(self, name) for name, declared in DECLARATIONS.items() if declared.mount == how]
        return [value for value in values if isinstance(value, Path)]

    def shown(self) -> dict[str, Any]:
        """The settings that were given, as JSON values, with credentials left out."""
        return {name: _shown(name, getattr(self, name)) for name in self.origins}


DECLARATIONS: dict[str, Declaration] = {
    field.name: field.metadata[Declaration] for field in dataclasses.fields(Settings) if field.metadata
}


def secrets_in(name: str, value: Any) -> list[str]:
    """The texts in a setting's parsed value that are or hold a secret, spelled so that `secrets` can tell."""
    kind = DECLARATIONS[name].kind
    if kind is kinds.HEADERS:
        return [f"--remote_header={header}={secret}" for header, secret in value]
    texts = [str(item) for item in value] if isinstance(value, tuple) else [str(value)]
    if kind is kinds.REMOTE:
        texts = [text if "://" in text else f"grpcs://{text}" for text in texts]
    return [text for text in texts if secrets.holds_secret(text)]


def _shown(name: str, value: Any) -> Any:
    kind = DECLARATIONS[name].kind
    if value is None or isinstance(value, int):
        return value
    if kind is kinds.HEADERS and value:
        return secrets.HIDDEN
    if isinstance(value, tuple) and not isinstance(value, Share):
        return [secrets.without_secrets(str(item)) for item in value]
    return secrets.without_secrets(secrets.without_login(value) if kind is kinds.REMOTE else str(value))
