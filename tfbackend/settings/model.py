"""Every setting, declared once. Parsing, the JSON schema and the reference page all derive from this."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from tfbackend import secrets
from tfbackend.settings import kinds
from tfbackend.settings.kinds import Capability, Kind, Share
from tfbackend.settings.origins import Origin, Source

_Value = TypeVar("_Value")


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


def _setting(
    value: _Value, kind: Kind, recompiles: Recompiles, meaning: str, default: str = "", *, secret: bool = False
) -> _Value:
    """Declare a setting. To a type checker the result is its value, as with the slow-to-import `dataclasses.field`."""
    if isinstance(value, bool) and not default:
        default = "on" if value else "off"
    return cast(_Value, Declaration(value, kind, recompiles, meaning, default or "none", secret))


_NOTHING = Recompiles.NOTHING
_WHEEL = Recompiles.WHEEL
_ANYTHING = Recompiles.ANYTHING


class Settings:
    opt: bool = _setting(
        False, kinds.BOOLEAN, _WHEEL, "Compile with `opt_flags`, by defining and enabling `--config=opt`."
    )
    opt_flags: tuple[str, ...] = _setting(
        (),
        kinds.FLAGS,
        _WHEEL,
        "The compiler flags that `opt` turns on.",
        "this CPU: `-march=native`, `/arch:AVX` and so on",
    )
    mkl: bool = _setting(
        False, kinds.BOOLEAN, _ANYTHING, "Build with oneDNN, through the right config for the architecture."
    )
    monolithic: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Link mostly statically.")
    dbg: bool = _setting(False, kinds.BOOLEAN, _WHEEL, "Build with debug information and assertions.")
    v1: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Build the TensorFlow 1 API, where the tree still has it.")
    xla: bool | None = _setting(None, kinds.BOOLEAN, _ANYTHING, "Include the XLA JIT.", "as `./configure` would")
    pywrap: bool | None = _setting(
        None, kinds.BOOLEAN, _ANYTHING, "Use the pywrap rules for Python's extensions.", "the tree's"
    )
    system_libs: tuple[str, ...] = _setting(
        (), kinds.NAMES, _ANYTHING, "Dependencies to take from the system, for packagers."
    )

    python: str | None = _setting(
        None,
        kinds.TEXT,
        _ANYTHING,
        "The interpreter that the wheel is for: a name or a path.",
        "the one that is building",
    )
    compiler: str | None = _setting(
        None,
        kinds.TEXT,
        _ANYTHING,
        "The C++ compiler: a name, a path, `hermetic` or `msvc`.",
        "the tree's hermetic one, else Clang, else GCC",
    )
    tools: tuple[str, ...] = _setting(
        (), kinds.WORDS, _ANYTHING, "More programs that actions need, as names on PATH or paths."
    )
    env: tuple[str, ...] = _setting(
        (),
        kinds.VARIABLES,
        _ANYTHING,
        "Variables for actions and repository rules, each as `NAME`, `PATTERN_*` or `NAME=value`.",
    )
    macos_deployment_target: str | None = _setting(
        None, kinds.VERSION, _ANYTHING, "The oldest macOS that the wheel runs on.", "12.0, or 10.15 on Intel"
    )

    cuda: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Build for NVIDIA GPUs.")
    cuda_compiler: str | None = _setting(
        None,
        kinds.choice("clang", "nvcc"),
        _ANYTHING,
        "The compiler for GPU code.",
        "Clang where it can serve, else nvcc",
    )
    compute_capabilities: tuple[Capability, ...] = _setting(
        (),
        kinds.CAPABILITIES,
        _ANYTHING,
        "The GPUs to compile for, as `8.6`, `86`, `sm_86` or `compute_86`.",
        "this machine's",
    )
    cuda_version: str | None = _setting(
        None, kinds.VERSION, _ANYTHING, "The CUDA version.", "the tree's, or the installed one"
    )
    cudnn_version: str | None = _setting(
        None, kinds.VERSION, _ANYTHING, "The cuDNN version.", "the tree's, or the installed one"
    )
    nccl_version: str | None = _setting(None, kinds.VERSION, _ANYTHING, "The NCCL version.", "the tree's")
    cuda_path: Path | None = _setting(None, kinds.PATH, _ANYTHING, "A local CUDA toolkit.", "downloaded, or found")
    cudnn_path: Path | None = _setting(None, kinds.PATH, _ANYTHING, "A local cuDNN.", "downloaded, or found")
    nccl_path: Path | None = _setting(None, kinds.PATH, _ANYTHING, "A local NCCL.", "downloaded")
    tensorrt: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Build with TensorRT, where the tree still has it.")
    rocm: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Build for AMD GPUs.")
    rocm_path: Path | None = _setting(None, kinds.PATH, _ANYTHING, "The ROCm installation.", "`/opt/rocm`")
    rocm_targets: tuple[str, ...] = _setting(
        (), kinds.NAMES, _ANYTHING, "The AMD GPUs, such as `gfx90a`.", "this machine's"
    )
    tpu: bool = _setting(False, kinds.BOOLEAN, _ANYTHING, "Build for TPUs.")

    wheel_name: str | None = _setting(
        None, kinds.WHEEL_NAME, _NOTHING, "The distribution's name.", "`tensorflow`, or `tensorflow_tpu` with `tpu`"
    )
    label: str | None = _setting(
        None, kinds.LOCAL_VERSION, _NOTHING, "The version's local part, as in `+avx2`. It is added after the build."
    )
    wheel_type: str | None = _setting(
        None,
        kinds.choice("snapshot", "release", "nightly", "custom"),
        _ANYTHING,
        "How the version is formed.",
        "the tree's, or `custom` with a suffix",
    )
    version_suffix: str | None = _setting(
        None, kinds.TEXT, _ANYTHING, "Ends a release or custom version: `rc1`, `+avx2`."
    )
    build_date: str | None = _setting(
        None, kinds.DATE, _ANYTHING, "The date in a nightly or custom version.", "today, if nightly"
    )
    git_hash: str | None = _setting(None, kinds.COMMIT, _ANYTHING, "The commit in a custom version.")
    repair: bool = _setting(False, kinds.BOOLEAN, _NOTHING, "Make a manylinux wheel with auditwheel.")
    prebuilt: str | None = _setting(
        None,
        kinds.TEXT,
        _NOTHING,
        "The wheel whose compiled parts an editable install uses: `auto`, a path or a requirement.",
        secret=True,
    )

    jobs: int | Share | None = _setting(
        None, kinds.JOBS, _NOTHING, "The most actions to run at once.", "from cores and memory"
    )
    local_ram_resources: int | Share | None = _setting(
        None,
        kinds.MEMORY,
        _NOTHING,
        'Memory for actions: MB, `"8GB"` or `"HOST_RAM*.5"`.',
        "from memory and cgroup limits",
    )

    target: str | None = _setting(None, kinds.LABEL, _ANYTHING, "The Bazel target that yields the wheel.", "detected")
    configs: tuple[str, ...] = _setting((), kinds.NAMES, _ANYTHING, "More of the tree's configs.")
    bazel_flags: tuple[str, ...] = _setting(
        (), kinds.FLAGS, _ANYTHING, "More options for `bazel build`, last in the rc."
    )
    startup_flags: tuple[str, ...] = _setting((), kinds.FLAGS, _ANYTHING, "Bazel's startup options.")
    bazel: str | None = _setting(None, kinds.TEXT, _ANYTHING, "The Bazel to run: a name or a path.", "found")
    bazel_download: str = _setting(
        "auto",
        kinds.choice("auto", "official", "conda-forge", "never"),
        _NOTHING,
        "Where a missing Bazel comes from.",
        "`auto`",
    )

    state_dir: Path | None = _setting(
        None, kinds.PATH, _ANYTHING, "Holds outputs, caches, logs and downloaded tools.", "the user's cache folder"
    )
    disk_cache: bool | Path = _setting(
        True, kinds.SWITCH_OR_PATH, _NOTHING, "Keep the result of every action, and where."
    )
    disk_cache_size: int = _setting(
        50 << 10, kinds.SIZE, _NOTHING, "The disk cache is trimmed to this after a build.", "50 GB"
    )
    remote_cache: str | None = _setting(None, kinds.REMOTE, _NOTHING, "An HTTP or gRPC cache.", secret=True)
    remote_cache_read_only: bool = _setting(False, kinds.BOOLEAN, _NOTHING, "Upload nothing to the remote cache.")
    remote_executor: str | None = _setting(
        None, kinds.REMOTE, _NOTHING, "A gRPC service that runs the actions.", secret=True
    )
    remote_instance_name: str | None = _setting(None, kinds.TEXT, _NOTHING, "The instance on the remote service.")
    remote_headers: tuple[tuple[str, str], ...] = _setting(
        (), kinds.HEADERS, _NOTHING, "Credentials for the remote service, each as `Name: value`.", secret=True
    )

    offline: bool | Path = _setting(
        False, kinds.SWITCH_OR_PATH, _NOTHING, "Download nothing. A path names a folder made by `tfbackend prefetch`."
    )
    download_mirror: str | None = _setting(
        None, kinds.MIRROR, _NOTHING, "Tried first for downloads, as `MIRROR/host/path`."
    )
    ca_certificates: Path | None = _setting(
        None, kinds.PATH, _NOTHING, "A PEM file of more authorities to trust for downloads."
    )
    container: str | None = _setting(
        None, kinds.matching("text", r"\w\S*", "an image"), _ANYTHING, "An image to build in."
    )
    container_engine: str | None = _setting(None, kinds.TEXT, _ANYTHING, "Docker or Podman: a name or a path.", "found")

    skip_checks: tuple[str, ...] = _setting((), kinds.NAMES, _NOTHING, "Checks to leave out, by name, or `all`.")
    verbose: bool = _setting(False, kinds.BOOLEAN, _NOTHING, "Print everything that Bazel prints.")

    # Where each setting that is not at its default came from.
    origins: Mapping[str, Origin]

    def __init__(self, origins: Mapping[str, Origin] | None = None, **given: Any) -> None:
        values = {name: given.get(name, declared.value) for name, declared in DECLARATIONS.items()}
        vars(self).update(values, origins=origins or {})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Settings are read-only.")

    def came_from(self, name: str, source: Source) -> bool:
        return name in self.origins and self.origins[name].source is source

    def shown(self) -> dict[str, Any]:
        """The settings that were given, as JSON values, with credentials left out."""
        return {name: _shown(name, getattr(self, name)) for name in self.origins}


DECLARATIONS = {name: each for name, each in vars(Settings).items() if isinstance(each, Declaration)}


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
