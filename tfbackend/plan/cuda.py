"""Chooses the CUDA version and the GPUs, and gives their options, for a downloaded CUDA or a local toolkit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.plan import cuda_tables
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, action_env, config, repo_env
from tfbackend.rc_syntax import BUILD_SCOPES
from tfbackend.settings import kinds
from tfbackend.settings.configure import VARIABLES
from tfbackend.settings.kinds import Capability
from tfbackend.settings.model import Source
from tfbackend.systems import System
from tfbackend.tree.features import NVCC_WITH_CLANG
from tfbackend.tree.model import Tree
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import Numbers, dotted, numbers

_VERSION = "HERMETIC_CUDA_VERSION"
# Left unset, the tree would fall back to 3.5 alone, which CUDA 12 no longer compiles.
_FALLBACK_CAPABILITIES = "3.5,7.0,7.5"
PASSED_THROUGH = ("TF_CUDA_PATHS", "TF_CUBLAS_VERSION", "TF_TENSORRT_VERSION", "NCCL_HDR_PATH", "TENSORRT_INSTALL_PATH")


class _Variable(NamedTuple):
    """A setting's variable in a tree that downloads CUDA, and in one that does not."""

    hermetic: str
    local: str


_SETTINGS = ("cuda_version", "cudnn_version", "nccl_version", "cuda_path", "cudnn_path", "nccl_path")
_VARIABLES = {setting: _Variable(*VARIABLES[setting]) for setting in _SETTINGS}
LIBRARIES = {"cuda_version": "CUDA", "cudnn_version": "CUDNN", "nccl_version": "NCCL"}
# How many parts of its version a local library's header is matched on.
_MATCHED_PARTS = {"cuda_version": 2, "cudnn_version": 3, "nccl_version": 3}


def cuda_variables(facts: Facts, *configs: str) -> dict[str, str]:
    """The variables as the tree's CUDA configs leave them, and then the user's own configs, flags and rc files."""
    return facts.requested("cuda_clang", "cuda", *configs).variables


def _configured_version(facts: Facts) -> Numbers:
    """The CUDA that a hermetic tree would download if we named none."""
    return numbers(cuda_variables(facts).get(_VERSION, ""))


def _version_configs(facts: Facts, cuda: Numbers) -> list[str]:
    """The tree's own config for another major version of CUDA, which brings matching libraries and GPUs."""
    name = f"cuda{dotted(cuda[:1])}_version"
    if name in facts.tree.configs and cuda[:1] != _configured_version(facts)[:1]:
        return [name]
    return []


def _exact_version(facts: Facts, library: str, given: str) -> Numbers:
    """What a version such as 12.6 means to a tree that downloads: the newest of that series that it lists."""
    listed, series = facts.tree.cuda_downloads, numbers(given)
    if not facts.tree.features.hermetic_cuda:
        return series
    return listed.newest_of(library, series) or cuda_tables.last_of_series(library, series)


def choose_version(facts: Facts) -> Numbers:
    """The CUDA version, or () if it is unknown."""
    settings, toolkit = facts.settings, facts.host.cuda
    hermetic = facts.tree.features.hermetic_cuda
    if settings.cuda_version:
        return _exact_version(facts, "CUDA", settings.cuda_version)
    if toolkit and not hermetic:
        return toolkit.version
    default = _configured_version(facts) or _tested_version(facts)
    if toolkit and settings.cuda_path:
        return _version_for_toolkit(facts, toolkit.version[:2], default)
    if hermetic and default and not _user_chose_version(facts):
        return _capable_version(facts, default)
    return default


def _version_for_toolkit(facts: Facts, series: Numbers, default: Numbers) -> Numbers:
    """The version for a local toolkit. It reports only major.minor, so the oldest such version is assumed."""
    if default[:2] == series:
        return default
    listed = facts.tree.cuda_downloads.versions.get("CUDA", [])
    return next((version for version in listed if version[:2] == series), (*series, 0))


def _capable_version(facts: Facts, default: Numbers) -> Numbers:
    """The default if it supports the GPUs, or else the listed version that does and is nearest to it."""
    gpus, listed = [each.number for each in _wanted_capabilities(facts)], facts.tree.cuda_downloads

    def supports_gpus(version: Numbers) -> bool:
        return all(cuda_tables.compiles_for(version, gpu) for gpu in gpus)

    if supports_gpus(default):
        return default
    known = list(listed.versions.get("CUDA", []))
    oldest_capable = max(map(cuda_tables.first_cuda, gpus))
    if not listed.is_complete and oldest_capable > default:  # The real list goes on to newer ones, but not to older.
        known.append(cuda_tables.last_of_series("CUDA", oldest_capable))
    able = sorted(filter(supports_gpus, known))
    if newer := [version for version in able if version > default]:
        return newer[0]
    return able[-1] if able else default


def _companion_version(facts: Facts, variable: str, oldest: Numbers) -> Numbers:
    """The oldest listed version of a library that is new enough for this CUDA, or failing that the best there is."""
    listed = facts.tree.cuda_downloads
    versions = listed.versions.get(variable.removeprefix("HERMETIC_").removesuffix("_VERSION"), [])
    best = versions[-1] if versions and listed.is_complete else oldest
    return next((version for version in versions if version >= oldest), best)


def choose_capabilities(facts: Facts, cuda: Numbers) -> tuple[Capability, ...]:
    """The GPUs that were asked for or found, or else those in the tree's list that this CUDA can compile for."""
    if wanted := _wanted_capabilities(facts):
        return wanted
    seen = cuda_variables(facts, *_version_configs(facts, cuda))
    listed = seen.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES") or seen.get("TF_CUDA_COMPUTE_CAPABILITIES")
    try:
        defaults = kinds.capabilities(listed or _FALLBACK_CAPABILITIES)
    except ValueError as error:
        raise BackendError(f"The tree's list of capabilities {error}.", "Set `compute_capabilities`.") from None
    if not cuda:
        return defaults
    return tuple(each for each in defaults if cuda_tables.compiles_for(cuda, each.number))


def _wanted_capabilities(facts: Facts) -> tuple[Capability, ...]:
    return facts.settings.compute_capabilities or tuple(map(Capability, facts.host.gpus))


def _tested_version(facts: Facts) -> Numbers:
    tested = tested_configuration(facts.tree.release, facts.host.system)
    return numbers(tested.cuda) if tested and tested.cuda else ()


def _user_chose_version(facts: Facts) -> bool:
    """Whether a config, a flag or an rc file of the user's names a version, if only the tree's default."""
    trees_own = EffectiveOptions.of_config(facts.tree, "cuda").variables
    in_rc = [word for line in facts.tree.rc if line.scope in BUILD_SCOPES for word in line.words]
    is_pinned = any(f"{_VERSION}=" in flag for flag in (*in_rc, *facts.settings.bazel_flags))
    return is_pinned or cuda_variables(facts).get(_VERSION) != trees_own.get(_VERSION)


def cuda_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, tree = facts.settings, facts.tree
    if not settings.cuda:
        # ./configure ignores its own variable for this too.
        if settings.tensorrt and not settings.came_from("tensorrt", Source.CONFIGURE_VARIABLE):
            raise BackendError("`tensorrt` is on, but `cuda` is not.", "Set cuda = true as well.")
        return
    _refuse_where_unsupported(tree, facts.host.system)
    yield from _compilers(tree, toolchain)
    if settings.tensorrt:
        yield config("tensorrt", "tensorrt")
    elif "tensorrt" in tree.configs and toolchain.gpu_compiler == "clang":
        yield repo_env("TF_NEED_TENSORRT", "0", "tensorrt")  # Some releases' cuda_clang turns it on unasked.
    if tree.features.hermetic_cuda:
        yield from _hermetic(facts, toolchain)
    else:
        yield from _local(facts, toolchain)


def cuda_choices(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> Iterator[str]:
    """A sentence for each version that was chosen for the user."""
    settings, seen = facts.settings, effective.variables
    if not settings.cuda or not facts.tree.features.hermetic_cuda:
        return
    for setting, library in LIBRARIES.items():
        given, used = getattr(settings, setting), seen.get(f"HERMETIC_{library}_VERSION")
        if given and used != given:
            yield f"`{setting}` is {given}, so the build uses {used}."
    default = _configured_version(facts)
    if default and toolchain.cuda_version != default and not (settings.cuda_version or settings.cuda_path):
        gpus = ", ".join(each.dotted for each in toolchain.capabilities)
        cudnn = f", with cuDNN {seen['HERMETIC_CUDNN_VERSION']}" if "HERMETIC_CUDNN_VERSION" in seen else ""
        yield (
            f"The tree's CUDA {dotted(default)} cannot compile for capability {gpus}, "
            f"so the build uses CUDA {dotted(toolchain.cuda_version)}{cudnn}."
        )


def _refuse_where_unsupported(tree: Tree, system: System) -> None:
    if system == "macos":
        raise BackendError(
            "`cuda` is on, but there is no CUDA for macOS.", "Turn it off, or use an override for Linux."
        )
    # Support ended some releases before their files began to say so.
    dropped = tree.features.hermetic_cuda or tree.features.refuses_cuda_on_windows or tree.release > (2, 10)
    if system == "windows" and dropped:
        raise BackendError(
            "`cuda` is on, but TensorFlow supports CUDA on Windows only up to 2.10.", "Build in WSL 2, or for the CPU."
        )


def _compilers(tree: Tree, toolchain: Toolchain) -> Iterator[Option]:
    config_for_clang = _config_for_clang(tree, toolchain)
    yield config(config_for_clang or "cuda", "cuda")
    compiler = toolchain.compiler
    if compiler is None or compiler.vendor == "msvc":
        return
    if "clang_local" in tree.configs and not EffectiveOptions.of_config(tree, "cuda").values("crosstool_top"):
        # Where the hermetic compiler is the rule, `cuda` no longer names the toolchain that a local one needs.
        yield Option("--crosstool_top=@local_config_cuda//crosstool:toolchain", "compiler")
    if tree.features.hermetic_cuda and toolchain.gpu_compiler == "nvcc":
        # The rule writes this into its wrapper for nvcc, which is an input of every compile.
        yield repo_env("TMPDIR", "", "the same keys from every shell")
    variable = "CLANG_CUDA_COMPILER_PATH" if config_for_clang else "GCC_HOST_COMPILER_PATH"
    yield action_env(variable, compiler.path, "compiler")
    if tree.features.hermetic_cuda and not toolchain.host_is_clang:
        yield repo_env("CUDA_NVCC", "1", "cuda_compiler")  # Or GCC is handed Clang's CUDA flags.


def _config_for_clang(tree: Tree, toolchain: Toolchain) -> str | None:
    """The config under which Clang compiles all code, or that for the CPU. Plain `cuda` is nvcc with GCC."""
    if toolchain.gpu_compiler == "clang":
        return "cuda_clang"
    return tree.config_for(NVCC_WITH_CLANG) if toolchain.host_is_clang else None


def _hermetic(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    if toolchain.cuda_version != _configured_version(facts):
        yield from _non_default_version(facts, toolchain.cuda_version)
    for setting, variable in _VARIABLES.items():
        if value := getattr(facts.settings, setting):
            exact = dotted(_exact_version(facts, LIBRARIES[setting], value)) if setting in LIBRARIES else value
            yield repo_env(variable.hermetic, exact, setting)
    if toolchain.capabilities:
        listed = _as_sm_list(toolchain.capabilities)
        yield repo_env("HERMETIC_CUDA_COMPUTE_CAPABILITIES", listed, "compute_capabilities")


def _non_default_version(facts: Facts, cuda: Numbers) -> Iterator[Option]:
    """Options for a CUDA that is not the tree's default: its version, and libraries that go with it."""
    settings = facts.settings
    configs = _version_configs(facts, cuda)
    yield from (config(name, "cuda_version") for name in configs)
    if not settings.cuda_version:
        reason = "cuda_path" if settings.cuda_path else "the nearest CUDA that serves these GPUs"
        yield repo_env("HERMETIC_CUDA_VERSION", dotted(cuda), reason)
    seen = cuda_variables(facts, *configs)
    for variable, oldest in cuda_tables.companions(cuda).items():
        if variable in seen and numbers(seen[variable]) < numbers(oldest):
            version = _companion_version(facts, variable, numbers(oldest))
            # A version from a setting or a variable comes later in the rc, and wins.
            yield repo_env(variable, dotted(version), f"goes with CUDA {dotted(cuda)}")


def _local(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    host = facts.host
    values = {setting: getattr(facts.settings, setting) for setting in _SETTINGS}
    if host.cuda and not values["cuda_path"]:
        values["cuda_path"] = host.cuda.path
    for setting, value in values.items():
        if value and setting in _MATCHED_PARTS:
            value = ".".join(value.split(".")[: _MATCHED_PARTS[setting]])
        if value:
            yield action_env(_VARIABLES[setting].local, value, setting)
    if host.cuda and not host.environ.get("TF_CUDA_PATHS"):
        yield action_env("TF_CUDA_PATHS", ",".join(_library_folders(facts, host.cuda.path)), "cuda_path")
    for variable in PASSED_THROUGH:
        if host.environ.get(variable):
            yield action_env(variable, host.environ[variable], f"the variable {variable}")
    if facts.tree.features.dotted_capabilities:
        listed = ",".join(capability.dotted for capability in toolchain.capabilities)
    else:
        listed = _as_sm_list(toolchain.capabilities)
    # Only repository rules read it. As an --action_env it would be in the key of every CPU compile too.
    yield repo_env("TF_CUDA_COMPUTE_CAPABILITIES", listed, "compute_capabilities")


def _library_folders(facts: Facts, toolkit: str) -> list[str]:
    """Where the tree should look for cuBLAS and the rest, which it never does beside CUDA_TOOLKIT_PATH."""
    named = (facts.settings.cudnn_path, facts.settings.nccl_path)
    folders = [toolkit, *(path.as_posix() for path in named if path)]
    if facts.host.system == "linux":
        folders.append("/usr")
    return list(dict.fromkeys(folders))


def _as_sm_list(capabilities: Sequence[Capability]) -> str:
    """The tree's list, with machine code for each GPU, and PTX for the newest. It would sort dotted values as text."""
    names = []
    for capability in capabilities:
        usual_form = "compute" if capability == capabilities[-1] else "sm"
        names.append(str(capability._replace(form=capability.form or usual_form)))
    return ",".join(dict.fromkeys(names))
