"""The options for CUDA, whether the tree downloads it or takes a local toolkit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.plan import cuda_tables
from tfbackend.plan.crosstool import gpu_crosstool_options
from tfbackend.plan.cuda_version import (
    capabilities_variable,
    configured_variables,
    configured_version,
    exact_version,
    overruling,
    version_configs,
    wanted_capabilities,
    wanted_version,
)
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, action_env, config, repo_env
from tfbackend.settings.configure import VARIABLES
from tfbackend.settings.kinds import Capability
from tfbackend.settings.model import Source
from tfbackend.systems import System
from tfbackend.tree.dependencies import TOOLCHAIN_RULES
from tfbackend.tree.features import NVCC_WITH_CLANG
from tfbackend.tree.model import Tree
from tfbackend.versions import Numbers, dotted, numbers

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


def cuda_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, tree = facts.settings, facts.tree
    if not settings.cuda:
        # ./configure ignores its own variable for this too.
        if settings.tensorrt and not settings.came_from("tensorrt", Source.CONFIGURE_VARIABLE):
            raise BackendError("`tensorrt` is on, but `cuda` is not.", "Set cuda = true as well.")
        return
    _refuse_where_unsupported(tree, facts.host.system)
    yield from _compilers(facts, toolchain)
    if settings.tensorrt:
        yield config("tensorrt", "tensorrt")
    elif "tensorrt" in tree.configs and toolchain.gpu_compiler == "clang":
        yield repo_env("TF_NEED_TENSORRT", "0", "tensorrt")  # Some releases' cuda_clang turns it on unasked.
    if tree.features.hermetic_cuda:
        yield from _hermetic(facts, toolchain)
    else:
        yield from _local(facts, toolchain)


def cuda_choices(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> Iterator[str]:
    """A sentence for each version that was chosen for the user, and for each choice that an option overrules."""
    settings, seen = facts.settings, effective.variables
    if not settings.cuda:
        return
    name = cuda_config(facts.tree, toolchain)
    gpus = ", ".join(each.dotted for each in wanted_capabilities(facts))
    if gpus and toolchain.capabilities != wanted_capabilities(facts):
        yield _overruled(capabilities_variable(facts), gpus, seen)
    if not facts.tree.features.hermetic_cuda:
        return
    for setting, library in LIBRARIES.items():
        variable, given = f"HERMETIC_{library}_VERSION", getattr(settings, setting)
        wanted = wanted_version(facts, name) if library == "CUDA" else exact_version(facts, library, given or "")
        if wanted and overruling(facts, name, variable) not in ("", dotted(wanted)):
            yield _overruled(variable, dotted(wanted), seen)
        elif given and seen.get(variable) != given:
            yield f"`{setting}` is {given}, so the build uses {seen.get(variable)}."
    default = configured_version(facts, name)
    if default and toolchain.cuda_version != default and not (settings.cuda_version or settings.cuda_path):
        cudnn = f", with cuDNN {seen['HERMETIC_CUDNN_VERSION']}" if "HERMETIC_CUDNN_VERSION" in seen else ""
        yield (
            f"The tree's CUDA {dotted(default)} cannot compile for capability {gpus}, "
            f"so the build uses CUDA {dotted(toolchain.cuda_version)}{cudnn}."
        )


def _overruled(variable: str, wanted: str, seen: Mapping[str, str]) -> str:
    return f"An option in `bazel_flags` or an rc file sets {variable} to {seen[variable]}, which overrules {wanted}."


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


def cuda_config(tree: Tree, toolchain: Toolchain) -> str:
    """The config under which Clang compiles all code, or that for the CPU. Plain `cuda` is nvcc with GCC."""
    if toolchain.gpu_compiler == "clang":
        return "cuda_clang"
    return (toolchain.host_is_clang and tree.config_for(NVCC_WITH_CLANG)) or "cuda"


def _compilers(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    tree, compiler = facts.tree, toolchain.compiler
    name = cuda_config(tree, toolchain)
    yield config(name, "cuda")
    if compiler is None or compiler.vendor == "msvc":
        return
    yield from gpu_crosstool_options(facts, "cuda")
    if tree.features.hermetic_cuda and toolchain.gpu_compiler == "nvcc":
        # The rule writes this into its wrapper for nvcc, which is an input of every compile.
        yield repo_env("TMPDIR", "", "the same keys from every shell")
    variable = "GCC_HOST_COMPILER_PATH" if name == "cuda" else "CLANG_CUDA_COMPILER_PATH"
    yield action_env(variable, compiler.path, "compiler")
    if tree.features.hermetic_cuda and not toolchain.host_is_clang:
        yield repo_env("CUDA_NVCC", "1", "cuda_compiler")  # Or GCC is handed Clang's CUDA flags.


def _hermetic(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    name, cuda = cuda_config(facts.tree, toolchain), toolchain.cuda_version
    if cuda != configured_version(facts, name):
        yield from _non_default_version(facts, name, cuda)
    for setting, variable in _VARIABLES.items():
        value = getattr(facts.settings, setting)
        if value and setting in LIBRARIES:
            _refuse_major_without_list(facts, setting, value)
            value = dotted(cuda if setting == "cuda_version" else exact_version(facts, LIBRARIES[setting], value))
        if value:
            yield repo_env(variable.hermetic, value, setting)
    if toolchain.capabilities:
        listed = _as_sm_list(toolchain.capabilities)
        yield repo_env("HERMETIC_CUDA_COMPUTE_CAPABILITIES", listed, "compute_capabilities")


def _refuse_major_without_list(facts: Facts, setting: str, given: str) -> None:
    """A major version means the newest on offer, and the tree's dead copy of the list would give an older one."""
    is_local = getattr(facts.settings, setting.replace("_version", "_path"))
    is_list_missing = facts.tree.dependencies.toolchain_rules and not facts.cuda_offer.is_complete
    if len(numbers(given)) == 1 and is_list_missing and not is_local and setting != "nccl_version":
        raise BackendError(
            f"`{setting}` is {given}, which means the newest that {TOOLCHAIN_RULES} lists, and that cannot be read.",
            "Check the network, or give all three parts.",
        )


def _non_default_version(facts: Facts, compilers_config: str, cuda: Numbers) -> Iterator[Option]:
    """Options for a CUDA that is not the tree's default: its version, and libraries that go with it."""
    settings = facts.settings
    configs = version_configs(facts, compilers_config, cuda)
    yield from (config(name, "cuda_version") for name in configs)
    if not settings.cuda_version:
        reason = "cuda_path" if settings.cuda_path else "the nearest CUDA that serves these GPUs"
        yield repo_env("HERMETIC_CUDA_VERSION", dotted(cuda), reason)
    seen = configured_variables(facts, compilers_config, *configs)
    for variable, oldest in cuda_tables.companions(cuda).items():
        if variable in seen and numbers(seen[variable]) < numbers(oldest):
            version = _companion_version(facts, variable, numbers(oldest))
            # A version from a setting or a variable comes later in the rc, and wins.
            yield repo_env(variable, dotted(version), f"goes with CUDA {dotted(cuda)}")


def _companion_version(facts: Facts, variable: str, oldest: Numbers) -> Numbers:
    """The oldest listed version of a library that is new enough for this CUDA, or failing that the best there is."""
    listed = facts.tree.cuda_list
    versions = listed.versions.get(variable.removeprefix("HERMETIC_").removesuffix("_VERSION"), [])
    best = versions[-1] if versions and listed.is_complete else oldest
    return next((version for version in versions if version >= oldest), best)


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
