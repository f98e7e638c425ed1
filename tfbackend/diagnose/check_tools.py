"""Checks Bazel, Python and the other programs that a build runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend import process
from tfbackend.about import VERSION
from tfbackend.bazel.find import download_refusal, satisfies, version_to_get
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.host.programs import in_folders
from tfbackend.plan.environment import OPTIONAL, action_path, needed_programs
from tfbackend.plan.model import Facts, Plan
from tfbackend.plan.python import hermetic_name
from tfbackend.state.cache import Cache
from tfbackend.tree.project import differing_backend_version
from tfbackend.tree.recipe import PIP_PACKAGE
from tfbackend.tree.releases import tested_configuration
from tfbackend.versions import dotted, numbers

_WHEN_THERE_IS_NO_PATH = ("/bin", "/usr/bin")
_LIBTPU = "tensorflow/lib/libtpu.so"
# For each processor: the first rules_python that has an interpreter for it.
_PYTHON_SINCE = {"x86_64": (0,), "aarch64": (0,), "ppc64le": (0, 23), "s390x": (0, 25), "riscv64": (1, 4)}
_QUERY = "import sysconfig; print(sysconfig.get_path('include'))"


def check_bazel(context: CheckContext) -> Iterator[Finding]:
    facts, bazel = context.plan.facts, context.bazel
    wanted, version = facts.tree.bazel_version, version_to_get(facts.tree)
    if bazel is None:
        if refused := download_refusal(version, facts.settings, facts.host.architecture):
            yield error(refused.problem, refused.cure)
        elif facts.settings.bazel_download == "conda-forge":
            yield ok(f"Bazel {version} will be downloaded if conda-forge has it, and that lacks some versions.")
        else:
            yield ok(f"Bazel {version} will be downloaded.")
    elif not wanted and facts.tree.features.full_size and numbers(bazel.version)[0] != numbers(version)[0]:
        yield warning(
            f"This release was tested with Bazel {version}, and {bazel.program} is {bazel.version}.",
            f"If the build fails, put {version} in .bazelversion.",
        )
    elif satisfies(bazel.version, wanted):
        yield ok(f"Bazel {bazel.version} at {bazel.program}.")
    else:
        yield warning(
            f"`bazel` is version {bazel.version}, but .bazelversion asks for {wanted}.",
            "If the build fails, remove the setting, so that the right one is found or downloaded.",
        )
    if facts.settings.remote_executor and facts.settings.remote_cache_read_only:
        yield warning("The executor stores its results whatever `remote_cache_read_only` says.", "Remove one of them.")


def check_python(context: CheckContext) -> Iterator[Finding]:
    tree, host = context.plan.facts.tree, context.plan.facts.host
    python, name = host.python, hermetic_name(tree, host.python)
    tested = tested_configuration(tree.release, host.system) if tree.features.host_python else None
    told = context.plan.options.variables.get("HERMETIC_PYTHON_VERSION") or name
    declared = tree.dependencies.pythons
    supported = [each for each in tree.python_locks if not declared or each.partition("-")[0] in declared]
    has_own_lock = host.environ.get("HERMETIC_REQUIREMENTS_LOCK") and tree.dependencies.takes_lock_override
    if supported and name not in supported and not has_own_lock:
        yield error(
            f"This tree supports Python {', '.join(supported)}, and the wheel would be for {name}.",
            "Build with one of those, or name one in `python` and run `tfbackend build`.",
        )
    elif tree.features.hermetic_python and numbers(told)[:2] != python.version:
        yield error(
            f"An option in `bazel_flags` or an rc file has the tree build for Python {told}, and not for {name}.",
            "Remove HERMETIC_PYTHON_VERSION from it. Build with that Python, or name it in `python`.",
        )
    elif _lacks_hermetic_python(context.plan):
        yield error(
            f"This tree downloads its own Python, and has none for {host.architecture}.",
            "Export HERMETIC_PYTHON_URL and HERMETIC_PYTHON_SHA256 for an archive of one, which trees take from 2.19. "
            "Or build 2.13 or earlier, which uses this machine's.",
        )
    elif tree.features.host_python and not _has_headers(python.executable, context.cache):
        yield error(f"{python.executable} has no Python.h.", "Install its headers (on Debian: python3-dev).")
    elif tested and not tested.has_python(python.version):
        yield warning(
            f"TensorFlow {dotted(tree.release)} was tested with Python {' to '.join(tested.python)}, not {name}.",
            "If the build fails, name one of those in `python` and run `tfbackend build`.",
        )
    else:
        yield ok(f"Python {name} at {python.executable}.")


def _lacks_hermetic_python(plan: Plan) -> bool:
    tree, architecture = plan.facts.tree, plan.facts.host.architecture
    is_given = plan.options.variables.get("HERMETIC_PYTHON_URL") or plan.options.overrides(tree.root)
    if not tree.features.hermetic_python or not tree.features.full_size or is_given:
        return False
    if architecture not in _PYTHON_SINCE:
        return True
    return () < tree.dependencies.rules_python < _PYTHON_SINCE[architecture]


def _has_headers(python: str, cache: Cache) -> bool:
    folder = cache.get_for_program(python, ("headers",), lambda: process.capture([python, "-E", "-c", _QUERY]).stdout)
    return os.path.exists(os.path.join(folder.strip(), "Python.h"))


def check_tools(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    settings, tree, host, recipe = facts.settings, facts.tree, facts.host, facts.recipe
    needed = [name for name in needed_programs(settings, tree, recipe, host.system) if name not in OPTIONAL]
    names = list(dict.fromkeys([*needed, *settings.tools]))
    missing = [name for name in names if name in host.tool_folders and host.tool_folders[name] is None]
    yield from (_missing_tool(name, is_named=name in settings.tools) for name in missing)
    if other := differing_backend_version(tree.root):
        yield warning(
            f"This is tfbackend {VERSION}, but pip will use {other} here, and the two may not share their work.",
            "Run `tfbackend init`.",
        )
    if "patchelf" in names and "patchelf" not in missing:
        yield from _check_patchelf(context)
    if tree.features.full_size and "python3" in names and not in_folders("python3", _WHEN_THERE_IS_NO_PATH):
        yield warning("Some of TensorFlow's actions look for python3 only in /usr/bin.", "Install or link one there.")
    if recipe and recipe.by_script and recipe.setup_script:
        yield from _check_script(facts, recipe.setup_script.with_name("build_pip_package.sh"))
    yield ok(f"Actions find {', '.join(names) or 'their tools'}.")


def _missing_tool(name: str, *, is_named: bool) -> Finding:
    if is_named:
        return error(f"`tools` names `{name}`, which was not found.", "Put it on PATH, or give its path in `tools`.")
    source = "`pip install patchelf`, or your system's package" if name == "patchelf" else "your system's package"
    return error(f"The build runs `{name}`, which is not installed.", f"Install it with {source}.")


def _check_patchelf(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    if facts.recipe is None or not facts.recipe.runs_patchelf:
        return
    bare = facts.recipe.bare_environment
    program = in_folders("patchelf", _WHEN_THERE_IS_NO_PATH if bare else action_path(facts, context.plan.toolchain))
    by_script = f' Or set target = "//{PIP_PACKAGE}:build_pip_package".' if "/v2:" in facts.recipe.target else ""
    if bare and not program:
        yield error(
            "This tree runs patchelf in its very last action with no PATH, so it finds only /usr/bin/patchelf.",
            f"Install your system's package, or give the action in tf_wheel.bzl `use_default_shell_env`.{by_script}",
        )
    elif program and facts.recipe.adds_rpath and numbers(process.capture([program, "--version"]).stdout) < (0, 14):
        yield error(f"{program} is older than 0.14, which this tree's last action needs.", f"Upgrade it.{by_script}")


def _check_script(facts: Facts, script: Path) -> Iterator[Finding]:
    """Check what the legacy packing script needs, since it runs only after the whole compile."""
    settings, tree, host = facts.settings, facts.tree, facts.host
    text = script.read_bytes() if script.is_file() else b""
    if settings.tpu and _LIBTPU.encode() in text and not (tree.root / _LIBTPU).is_file():
        yield error(f"This tree packs {_LIBTPU} into a TPU wheel, and it is missing.", "Put it there.")
    if host.windows and host.windows.bash:
        for name in sorted(set(re.findall(rb"^\s*(rsync|unzip) ", text, re.MULTILINE))):
            if not in_folders(name.decode(), [os.path.dirname(host.windows.bash)]):
                yield error(f"The packing script runs {name.decode()}.", f"Run `pacman -S {name.decode()}` in MSYS2.")
    elif b"\r\n" in text or (text and not os.access(script, os.X_OK)):
        yield error(
            f"{script} has CRLF line ends or no run bit, as in a Windows checkout, so it cannot pack the wheel.",
            "Clone again on this system, with `git clone -c core.autocrlf=false`.",
        )
