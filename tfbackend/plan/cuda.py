"""CUDA, whether the tree downloads it or uses a local toolkit."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend import cuda_support, rcfile
from tfbackend.errors import BackendError
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, action_env, config, repo_env
from tfbackend.plan.toolchain import Toolchain, cuda_variables, version_configs
from tfbackend.settings.configure_variables import VARIABLES
from tfbackend.versions import Numbers, dotted, numbers

# Each has two variables: one for where CUDA is hermetic, and one for where it is local.
_VARIABLES = {
    name: VARIABLES[name] for part in ("version", "path") for name in (f"cuda_{part}", f"cudnn_{part}", f"nccl_{part}")
}
# The digits that a local library's header is matched on.
_LOCAL_DIGITS = {"cuda_version": 2, "cudnn_version": 3, "nccl_version": 3}
PASSED_THROUGH = ("TF_CUDA_PATHS", "TF_CUBLAS_VERSION", "TF_TENSORRT_VERSION", "NCCL_HDR_PATH", "TENSORRT_INSTALL_PATH")


def cuda_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, tree = facts.settings, facts.tree
    if not settings.cuda:
        if settings.tensorrt and not settings.origins["tensorrt"].endswith("TF_NEED_TENSORRT"):
            raise BackendError("`tensorrt` is on, but `cuda` is not.", "Set cuda = true as well.")
        return
    _refuse_where_unsupported(facts)
    yield from _compilers(facts, toolchain)
    if settings.tensorrt:
        yield config("tensorrt", "tensorrt")
    elif "tensorrt" in tree.configs and toolchain.gpu_compiler == "clang":
        yield repo_env("TF_NEED_TENSORRT", "0", "tensorrt")  # Some releases' cuda_clang turns it on unasked.
    yield from _hermetic(facts, toolchain) if tree.hermetic_cuda else _local(facts, toolchain)


def _refuse_where_unsupported(facts: Facts) -> None:
    if facts.host.system == "macos":
        raise BackendError(
            "`cuda` is on, but there is no CUDA for macOS.", "Turn it off, or use an override for Linux."
        )
    dropped = facts.tree.hermetic_cuda or "Cannot build with CUDA support on Windows" in facts.tree.configure_script
    if facts.host.system == "windows" and (dropped or facts.tree.release > (2, 10)):
        raise BackendError(
            "`cuda` is on, but TensorFlow supports CUDA on Windows only up to 2.10.", "Build in WSL 2, or for the CPU."
        )


def _compilers(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    configs, compiler = facts.tree.configs, toolchain.compiler
    clang_host = toolchain.hermetic or (compiler is not None and compiler.vendor == "clang")
    with_nvcc = next((name for name in ("cuda_nvcc", "nvcc_clang") if clang_host and name in configs), "cuda")
    yield config("cuda_clang" if toolchain.gpu_compiler == "clang" else with_nvcc, "cuda")
    if compiler is None or compiler.vendor == "msvc":
        return
    if "clang_local" in configs and not rcfile.values(rcfile.expand(facts.tree.rc, config="cuda"), "crosstool_top"):
        # Where the hermetic compiler is the rule, `cuda` no longer names the toolchain that a local one needs.
        yield Option("--crosstool_top=@local_config_cuda//crosstool:toolchain", "compiler")
    if facts.tree.hermetic_cuda and toolchain.gpu_compiler == "nvcc":
        # The rule writes this into its wrapper for nvcc, which is an input of every compile.
        yield repo_env("TMPDIR", "", "the same keys from every shell")
    uses_clang_path = clang_host and (toolchain.gpu_compiler == "clang" or with_nvcc != "cuda")
    yield action_env(
        "CLANG_CUDA_COMPILER_PATH" if uses_clang_path else "GCC_HOST_COMPILER_PATH", compiler.path, "compiler"
    )
    if facts.tree.hermetic_cuda and not clang_host:
        yield repo_env("CUDA_NVCC", "1", "cuda_compiler")  # Or GCC is handed Clang's CUDA flags.


def _hermetic(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    yield from _matching_versions(facts, toolchain.cuda_version)
    for name, (variable, _) in _VARIABLES.items():
        if value := getattr(facts.settings, name):
            yield repo_env(variable, value, name)
    if toolchain.capabilities:
        yield repo_env("HERMETIC_CUDA_COMPUTE_CAPABILITIES", _spelled(toolchain), "compute_capabilities")


def _matching_versions(facts: Facts, cuda: Numbers) -> Iterator[Option]:
    """Options for a CUDA that is not the tree's default: its version, and libraries that go with it."""
    settings = facts.settings
    if cuda == numbers(cuda_variables(facts).get("HERMETIC_CUDA_VERSION", "")):
        return
    configs = version_configs(facts, cuda)
    yield from (config(name, "cuda_version") for name in configs)
    if not settings.cuda_version:
        reason = "cuda_path" if settings.cuda_path else "the oldest CUDA for these GPUs"
        yield repo_env("HERMETIC_CUDA_VERSION", dotted(cuda), reason)
    seen = cuda_variables(facts, *configs)
    for variable, oldest in cuda_support.companions(cuda).items():
        if variable in seen and numbers(seen[variable]) < numbers(oldest):
            # A version from a setting or a variable comes later in the rc, and wins.
            yield repo_env(variable, oldest, f"goes with CUDA {dotted(cuda)}")


def _local(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, host = facts.settings, facts.host
    for name, (_, variable) in _VARIABLES.items():
        value = getattr(settings, name) or (host.cuda.path if name == "cuda_path" and host.cuda else None)
        if value:
            digits = _LOCAL_DIGITS.get(name)
            yield action_env(variable, ".".join(value.split(".")[:digits]) if digits else value, name)
    if host.cuda and not host.environ.get("TF_CUDA_PATHS"):
        # cuBLAS and the rest are looked for here, and never beside CUDA_TOOLKIT_PATH.
        named = [path.as_posix() for path in (settings.cudnn_path, settings.nccl_path) if path]
        folders = [host.cuda.path, *named, *["/usr"] * (host.system == "linux")]
        yield action_env("TF_CUDA_PATHS", ",".join(dict.fromkeys(folders)), "cuda_path")
    for variable in PASSED_THROUGH:
        if host.environ.get(variable):
            yield action_env(variable, host.environ[variable], f"the variable {variable}")
    script = facts.tree.configure_script
    only_dotted = bool(script) and "sm|compute" not in script
    listed = (
        ",".join(capability.dotted for capability in toolchain.capabilities) if only_dotted else _spelled(toolchain)
    )
    # Only repository rules read it. As an --action_env it would be in the key of every CPU compile too.
    yield repo_env("TF_CUDA_COMPUTE_CAPABILITIES", listed, "compute_capabilities")


def _spelled(toolchain: Toolchain) -> str:
    """Machine code for each GPU, and PTX for the newest. The tree would sort dotted values as text."""
    newest = toolchain.capabilities[-1:]
    forms = (
        each._replace(form=each.form or ("compute" if each in newest else "sm")) for each in toolchain.capabilities
    )
    return ",".join(dict.fromkeys(map(str, forms)))
