"""The environments of actions and of Bazel itself. The first is part of every action's key, so it is fixed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from tfbackend.errors import BackendError
from tfbackend.files import short_hash
from tfbackend.host.model import Windows
from tfbackend.host.tools import SYSTEM_PATH
from tfbackend.plan import cuda, remote
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, action_env, repo_env
from tfbackend.plan.python import build_python
from tfbackend.plan.toolchain import Toolchain
from tfbackend.settings.configure_variables import ALL_VARIABLES

_FRONTENDS = re.compile(
    r"PYTHON(PATH|HOME|NOUSERSITE|IOENCODING)|VIRTUAL_ENV|PIP_BUILD_TRACKER|_PYPROJECT_\w+|PEP517_\w+"
)
# Repository rules read these, so a leftover export would change the build behind the plan's back.
_DECIDED_BY_THE_PLAN = re.compile(
    r"(TFBUILD|HERMETIC|ML_WHEEL)_\w+|TF_PYTHON_VERSION|PYTHON_LIB_PATH|USE_PYWRAP_RULES|BAZEL_COMPILER|TEST_TMPDIR",
    re.IGNORECASE,
)
# The pip that a tree runs hears where packages are and how to get there, and nothing about which to take.
_PIP_SOURCES = re.compile(
    r"PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|PROXY|(DEFAULT_)?TIMEOUT|RETRIES|CONFIG_FILE"
    r"|KEYRING_PROVIDER|(NO_)?CACHE_DIR)"
)
_PYPI = "pypi.org/simple"
_FOR_THE_WHEELS_COMPILES = ("--copt=", "--cxxopt=", "--conlyopt=", "--per_file_copt=")
_OURS = ALL_VARIABLES | {"HERMETIC_PYTHON_VERSION", "HERMETIC_REQUIREMENTS_LOCK"}


def action_path(facts: Facts, toolchain: Toolchain) -> list[str]:
    host = facts.host
    named = [host.tool_folders.get(name) for name in facts.settings.tools]
    python = posixpath.dirname(build_python(facts)[0])
    system: Sequence[str | None] = SYSTEM_PATH
    if host.system == "windows":
        windows = host.windows or Windows()
        shell = windows.bash and posixpath.dirname(windows.bash)
        system = [
            python,
            shell,
            windows.root,
            f"{windows.root}/System32",
            f"{windows.root}/System32/WindowsPowerShell/v1.0",
        ]
    folders = [python if facts.tree.host_python else None, *named, *system, *host.tool_folders.values()]
    if toolchain.compiler and toolchain.compiler.vendor != "msvc":
        folders.append(posixpath.dirname(toolchain.compiler.path))
    return list(dict.fromkeys(filter(None, folders)))


def action_variables(facts: Facts, toolchain: Toolchain) -> dict[str, str]:
    settings, host, compiler = facts.settings, facts.host, toolchain.compiler
    variables = {"PATH": (";" if host.system == "windows" else ":").join(action_path(facts, toolchain))}
    local_gpu = settings.rocm or (settings.cuda and not facts.tree.hermetic_cuda)
    own_runtime = compiler is not None and not compiler.path.startswith(("/usr/bin/", "/usr/lib/"))
    if host.system == "linux" and (local_gpu or own_runtime) and host.environ.get("LD_LIBRARY_PATH"):
        variables["LD_LIBRARY_PATH"] = host.environ["LD_LIBRARY_PATH"]
    return variables


def is_native(flags: Sequence[str]) -> bool:
    return any(re.search(r"-m(arch|cpu)=native\b", flag) for flag in flags)


def environment_options(facts: Facts, toolchain: Toolchain, flags: Sequence[str]) -> Iterator[Option]:
    """`flags` are all the others, as Bazel will see them."""
    fingerprint = _fingerprint(facts, toolchain, flags)
    if (4,) <= facts.bazel < (9,):
        yield Option("--incompatible_strict_action_env", "the same keys from every shell")
    for name, value in {**action_variables(facts, toolchain), "TFBACKEND_TOOLCHAIN": fingerprint}.items():
        reason = "a new compiler or CPU misses the cache" if value == fingerprint else "the same keys from every shell"
        yield action_env(name, value, reason)
        if facts.bazel >= (4,):
            yield Option(f"--host_action_env={name}={value}", reason)
    if toolchain.compiler and facts.host.system != "windows":
        # Bazel does not relink for a changed environment alone. The driver ignores this flag when it links.
        yield from (
            Option(f"--{kind}=-DTFBACKEND_TOOLCHAIN={fingerprint}", "compiler") for kind in ("linkopt", "host_linkopt")
        )
    yield from _native_label(facts, toolchain, flags)
    # Bazel examines the compiler again only when a variable that it watches changes. This one is only a label.
    yield repo_env("ABI_VERSION", short_hash(toolchain.compiler and toolchain.compiler.identity), "compiler")
    for name, value in sorted(facts.host.environ.items()):
        if name.startswith("HERMETIC_") and name not in _OURS and value and "@" not in value:
            yield repo_env(name, value, f"the variable {name}")


def _fingerprint(facts: Facts, toolchain: Toolchain, flags: Sequence[str]) -> str:
    """A hash of what shapes every action and that Bazel does not track (bazel issue 4558)."""
    host, compiler = facts.host, toolchain.compiler
    parts = [compiler and compiler.identity, host.cuda.version if host.cuda and not facts.tree.hermetic_cuda else None]
    if _depends_on_cpu([flag for flag in flags if not flag.startswith(_FOR_THE_WHEELS_COMPILES)]):
        parts.append(_this_cpu(facts, toolchain))
    return short_hash(*parts)


def _native_label(facts: Facts, toolchain: Toolchain, flags: Sequence[str]) -> Iterator[Option]:
    """A define that keeps one CPU's `native` objects from another. It reaches just the compiles that the flag does."""
    if is_native(flags):
        _refuse_native_elsewhere(facts)
    label = f"--copt=-DTFBACKEND_CPU={_this_cpu(facts, toolchain)}"
    if _depends_on_cpu(flags):
        yield Option(label, "another CPU misses the cache")
    elif _depends_on_cpu(facts.settings.opt_flags):
        yield Option(label, "another CPU misses the cache", "build:opt")  # For a --config=opt typed by hand.


def _depends_on_cpu(flags: Sequence[str]) -> bool:
    return any(re.search(r"-m(arch|cpu|tune)=native\b", flag) for flag in flags)


def _this_cpu(facts: Facts, toolchain: Toolchain) -> str:
    compiler = toolchain.compiler
    return short_hash(compiler.native if compiler and compiler.native else facts.host.cpu)


def _refuse_native_elsewhere(facts: Facts) -> None:
    objections = {"repair": "is not portable", "remote_executor": "would be compiled for the workers' CPUs"}
    for name, objection in objections.items():
        if getattr(facts.settings, name):
            raise BackendError(
                f"`{name}` is set, but a wheel built with a `native` flag for this CPU {objection}.",
                'Name the instruction set instead, such as opt_flags = "-march=x86-64-v3", or turn `opt` off.',
            )


def _for_hermetic_pip(environ: Mapping[str, str], mirror: str | None) -> dict[str, str]:
    """An index's address may hold a login, so it travels in the environment and not in the rc."""
    kept = {
        name: value for name, value in environ.items() if not name.startswith("PIP_") or _PIP_SOURCES.fullmatch(name)
    }
    if uv_index := environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL"):
        kept.setdefault("PIP_INDEX_URL", uv_index)
    if mirror:
        others = kept.get("PIP_EXTRA_INDEX_URL", "")
        kept["PIP_EXTRA_INDEX_URL"] = f"{mirror.rstrip('/')}/{_PYPI} {others}".strip()
    return kept


def without_frontend(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment for another Python, free of the frontend's temporary one."""
    return {name: value for name, value in environ.items() if not _FRONTENDS.fullmatch(name)}


def client_environment(facts: Facts, toolchain: Toolchain) -> dict[str, str]:
    """Proxies, credentials and the like pass through. What the plan decides does not."""
    host = facts.host
    decided = {*ALL_VARIABLES, *cuda.PASSED_THROUGH} if facts.tree.kind != "other" else {"CC"}
    environ = {
        name: value
        for name, value in without_frontend(host.environ).items()
        if name not in decided and not _DECIDED_BY_THE_PLAN.fullmatch(name)
    }
    if facts.tree.hermetic_python:
        environ = _for_hermetic_pip(environ, facts.settings.download_mirror)
    # The user's folders are for Bazel's own launcher. Repository rules see only the actions' PATH.
    paths = [action_variables(facts, toolchain)["PATH"], environ.get("PATH", "")]
    environ["PATH"] = (";" if host.system == "windows" else ":").join(filter(None, paths))
    if facts.bazel < (4,):
        # With no --host_action_env, the tools that the build compiles for itself get the client's own values.
        environ.pop("LD_LIBRARY_PATH", None)
        environ |= action_variables(facts, toolchain)
    if host.windows:
        environ |= {"MSYS2_ARG_CONV_EXCL": "*", "MSYS_NO_PATHCONV": "1"}
        places = {"BAZEL_SH": host.windows.bash, "BAZEL_VC": host.windows.visual_cpp}
        environ |= {name: place for name, place in places.items() if place}
    if secret := remote.credentials(facts.settings):
        environ[remote.CREDENTIALS] = secret
    return environ
