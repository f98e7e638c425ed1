"""The environment variables of actions and of Bazel itself. Those of actions are in every key, so are fixed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping

from tfbackend.bazel.features import BazelFeatures
from tfbackend.errors import BackendError
from tfbackend.host.model import Windows
from tfbackend.host.programs import SYSTEM_PATH
from tfbackend.plan import cuda, remote
from tfbackend.plan.credentials import Credentials
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import EffectiveOptions, Option, action_env, repo_env, user_options
from tfbackend.plan.passthrough import OPTION_FOR, flag_options, include_folders, without_frontend_additions
from tfbackend.plan.python import build_python
from tfbackend.plan.resources import output_base
from tfbackend.plan.rewriting import index_credentials
from tfbackend.process import without_frontend
from tfbackend.secrets import is_secret_variable
from tfbackend.settings.configure import ALL_VARIABLES
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe

# Repository rules read these, so a leftover export would change the build behind the plan's back.
_DECIDED_BY_THE_PLAN = re.compile(
    r"(TFBUILD|HERMETIC|ML_WHEEL)_\w+|TF_PYTHON_VERSION|PYTHON_LIB_PATH|USE_PYWRAP_RULES|BAZEL_COMPILER|TEST_TMPDIR"
    r"|CPATH|C_INCLUDE_PATH|CPLUS_INCLUDE_PATH",
    re.IGNORECASE,
)
_ALREADY_PLANNED = ALL_VARIABLES | {
    "HERMETIC_PYTHON_VERSION",
    "HERMETIC_PYTHON_VERSION_KIND",
    "HERMETIC_REQUIREMENTS_LOCK",
}
# The pip that a tree runs hears where packages are and how to get there, and nothing about which to take.
_PIP_SOURCES = {
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_CONFIG_FILE", "PIP_CACHE_DIR", "PIP_NO_CACHE_DIR"),
    *("PIP_TRUSTED_HOST", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_KEYRING_PROVIDER"),
    *("PIP_PROXY", "PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "PIP_RETRIES"),
}
_FOR_BAZELS_TOOLCHAIN = ("AR", "BAZEL_CONLYOPTS", "BAZEL_COPTS", "BAZEL_CXXOPTS", "BAZEL_LINKLIBS", "BAZEL_LINKOPTS")
_FOR_GPU_RULES = ("GCC_HOST_COMPILER_PREFIX", "LLVM_PATH", "TF_ROCM_MULTIPLE_PATHS")
_FLAGS_BY_INCLUDE_PATH = {"C_INCLUDE_PATH": "CFLAGS", "CPLUS_INCLUDE_PATH": "CXXFLAGS"}
TOOLS_LINK = "tfbackend/tools"  # In the output base, which is two folders above the execution root.
_RUN_FROM_THE_EXECUTION_ROOT = {"patchelf", "python"}
_PYPI = "pypi.org/simple"
_SAME_KEYS = "the same keys from every shell"
# Repository rules use these when they are there, and most builds get by without.
OPTIONAL = ("git",)


def environment_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    if facts.bazel.needs_strict_action_env:
        yield Option("--incompatible_strict_action_env", _SAME_KEYS)
    variables = action_variables(facts, toolchain)
    if reaches_tools_by_link(facts):
        folders = action_path(facts, toolchain)
        kept = facts.state.tools.as_posix()
        variables["PATH"] = ":".join(f"../../{TOOLS_LINK}" if folder == kept else folder for folder in folders)
    passed = facts.passthrough
    for name, value in variables.items():
        yield from for_all_actions(facts.bazel, name, value, "env" if name in passed else _SAME_KEYS)


def passthrough_options(facts: Facts) -> Iterator[Option]:
    """What `env` adds besides the actions' variables: compiler flags, and the variables for repository rules."""
    passed = facts.passthrough
    yield from flag_options(passed)
    for_rules = {name: value for name, value in passed.items() if name not in OPTION_FOR and name != "PATH"}
    # Bazel refuses a header outside the checkout unless the compiler searched its folder when Bazel examined it.
    for name, flags in _FLAGS_BY_INCLUDE_PATH.items():
        if folders := include_folders(passed, "CPPFLAGS", flags):
            for_rules[name] = ":".join(filter(None, [passed.get(name), *folders]))
    for name, value in for_rules.items():
        yield repo_env(name, value, "env")


def reaches_tools_by_link(facts: Facts) -> bool:
    """Whether the actions' PATH can reach our tools by a relative link, so that no key names the state folder."""
    kept = {name for name, folder in facts.host.tool_folders.items() if folder == facts.state.tools.as_posix()}
    if not kept or not kept <= _RUN_FROM_THE_EXECUTION_ROOT or output_base(facts) is None:
        return False
    return facts.requested().last("spawn_strategy") in ("local", "standalone")


def for_all_actions(bazel: BazelFeatures, name: str, value: str, reason: str) -> Iterator[Option]:
    """A variable for the wheel's actions and for those that make the build's own tools."""
    yield action_env(name, value, reason)
    if bazel.has_host_action_env:
        yield Option(f"--host_action_env={name}={value}", reason)


def exported_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    """The variables that rules read and no setting stands for. In the rc, the plan and Bazel typed by hand see them."""
    wanted: list[str] = [] if toolchain.hermetic else [*_FOR_BAZELS_TOOLCHAIN]
    if facts.settings.cuda or facts.settings.rocm:
        wanted += _FOR_GPU_RULES
        if toolchain.compiler and toolchain.compiler.binutils:  # Their toolchains look in /usr/bin unless told.
            yield repo_env("GCC_HOST_COMPILER_PREFIX", toolchain.compiler.binutils[0], "compiler")
    for name, value in sorted(facts.host.environ.items()):
        if (name in wanted or _is_for_hermetic_rules(name)) and value and not is_secret_variable(name, value):
            yield repo_env(name, value, f"the variable {name}")


def _is_for_hermetic_rules(name: str) -> bool:
    return name.startswith("HERMETIC_") and name not in _ALREADY_PLANNED


def action_variables(facts: Facts, toolchain: Toolchain) -> dict[str, str]:
    """The environment that we give an action, less its fingerprint."""
    host = facts.host
    variables = {"PATH": host.path_separator.join(action_path(facts, toolchain))}
    if host.environ.get("LD_LIBRARY_PATH") and _needs_library_path(facts, toolchain):
        variables["LD_LIBRARY_PATH"] = host.environ["LD_LIBRARY_PATH"]
    return variables | {name: value for name, value in facts.passthrough.items() if name not in ("PATH", *OPTION_FOR)}


def seen_by_actions(facts: Facts, toolchain: Toolchain) -> dict[str, str]:
    """The environment of an action, after every rc file is applied."""
    ours = [action_env(name, value, "") for name, value in action_variables(facts, toolchain).items()]
    own = user_options(facts.settings)
    in_order = [*(option for option in own if not option.raw), *ours, *(option for option in own if option.raw)]
    seen = EffectiveOptions.of(facts.tree, facts.host.system, in_order).action_variables(facts.host.environ)
    return {"PATH": ""} | seen


def action_path(facts: Facts, toolchain: Toolchain) -> list[str]:
    host, compiler = facts.host, toolchain.compiler
    python_folder = posixpath.dirname(build_python(facts).executable)
    folders: list[str | None] = []
    if facts.tree.features.host_python:
        folders.append(python_folder)
    folders += [host.tool_folders.get(name) for name in facts.settings.tools]
    folders += facts.passthrough.get("PATH", "").split(host.path_separator)
    if compiler:
        folders += compiler.binutils
    if host.system == "windows":
        folders += [python_folder, *_windows_folders(host.windows or Windows())]
    else:
        folders += SYSTEM_PATH
    folders += host.tool_folders.values()
    if compiler and compiler.vendor != "msvc":
        folders.append(posixpath.dirname(compiler.path))
    path = list(dict.fromkeys(folder for folder in folders if folder))
    for folder in path:
        if host.path_separator in folder:
            raise BackendError(
                f"{folder} has to go on the actions' PATH, where `{host.path_separator}` would split it.",
                "Rename that folder, or if it is in the state folder, set `state_dir`.",
            )
    return path


def client_environment(facts: Facts, toolchain: Toolchain, effective: EffectiveOptions) -> dict[str, str]:
    """The environment that Bazel is started in. Proxies, credentials and the like pass; what we plan does not."""
    host = facts.host
    decided = {*ALL_VARIABLES, *cuda.PASSED_THROUGH} if facts.tree.project.has_configure else {"CC"}
    environ = {
        name: value
        for name, value in without_frontend(host.environ).items()
        if name not in decided and not _DECIDED_BY_THE_PLAN.fullmatch(name)
    }
    for name, value in host.environ.items():
        if _is_for_hermetic_rules(name) and is_secret_variable(name, value):  # It cannot go by the rc.
            environ[name] = value
    if facts.tree.features.hermetic_python:
        environ = _for_hermetic_pip(environ, facts.settings.download_mirror)
    for name in effective.inherited_names & host.environ.keys():
        environ[name] = without_frontend_additions(name, host.environ[name], host.path_separator)
    for_actions = action_variables(facts, toolchain)
    if facts.bazel.has_host_action_env:
        # The user's folders are for Bazel's own launcher. Repository rules see only the actions' PATH.
        paths = [for_actions["PATH"], environ.get("PATH")]
        environ["PATH"] = host.path_separator.join(path for path in paths if path)
    else:
        # The tools that the build compiles for itself get the client's own values.
        environ.pop("LD_LIBRARY_PATH", None)
        environ |= for_actions
    if host.windows:
        environ |= _windows_variables(host.windows)
    return environ | {each.variable: each.reply for each in all_credentials(facts)}


def all_credentials(facts: Facts) -> list[Credentials]:
    return [*remote.credentials(facts), *index_credentials(facts)]


def _needs_library_path(facts: Facts, toolchain: Toolchain) -> bool:
    settings, compiler = facts.settings, toolchain.compiler
    local_cuda = settings.cuda and (settings.cuda_path is not None or not facts.tree.features.hermetic_cuda)
    own_runtime = compiler is not None and not compiler.is_the_systems
    return facts.host.system == "linux" and (settings.rocm or local_cuda or own_runtime)


def _windows_folders(windows: Windows) -> list[str]:
    shell = [posixpath.dirname(windows.bash)] if windows.bash else []
    return [*shell, windows.root, f"{windows.root}/System32", f"{windows.root}/System32/WindowsPowerShell/v1.0"]


def _windows_variables(windows: Windows) -> dict[str, str]:
    variables = {"MSYS2_ARG_CONV_EXCL": "*", "MSYS_NO_PATHCONV": "1"}  # Or MSYS takes //a:b for a path.
    if windows.bash:
        variables["BAZEL_SH"] = windows.bash
    if windows.visual_cpp:
        variables["BAZEL_VC"] = windows.visual_cpp
    return variables


def _for_hermetic_pip(environ: Mapping[str, str], mirror: str | None) -> dict[str, str]:
    """The environment with the indexes for the tree's own pip. An address may hold a login, so none is in the rc."""
    kept = {name: value for name, value in environ.items() if not name.startswith("PIP_") or name in _PIP_SOURCES}
    if uv_index := environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL"):
        kept.setdefault("PIP_INDEX_URL", uv_index)
    if mirror:
        others = kept.get("PIP_EXTRA_INDEX_URL", "")
        kept["PIP_EXTRA_INDEX_URL"] = f"{mirror.rstrip('/')}/{_PYPI} {others}".strip()
    return kept


def needed_programs(settings: Settings, tree: Tree, recipe: Recipe | None, system: System) -> list[str]:
    """The programs that a tree's actions run from the host."""
    if system == "windows":
        return []
    programs = ["bash", "python3", *OPTIONAL]
    features = tree.features
    if (settings.cuda or settings.rocm) and features.gpu_wrapper_runs_python and not features.host_python:
        programs.append("python")
    if system == "linux" and recipe and _runs_patchelf(settings, tree, recipe):
        programs.append("patchelf")
    if builds_openmp(settings, tree, system):
        programs.append("perl")
    return programs


def builds_openmp(settings: Settings, tree: Tree, system: System) -> bool:
    """Whether the build compiles LLVM's OpenMP runtime, as `mkl` does."""
    configs = ["mkl"] if settings.mkl else []
    return "--define=build_with_openmp=true" in EffectiveOptions.requested(settings, tree, system, *configs)


def _runs_patchelf(settings: Settings, tree: Tree, recipe: Recipe) -> bool:
    if not recipe.pywrap_skips_patchelf:
        return recipe.runs_patchelf
    if settings.pywrap is not None:
        return not settings.pywrap
    return not EffectiveOptions.requested(settings, tree, "linux").variables.get("USE_PYWRAP_RULES")
