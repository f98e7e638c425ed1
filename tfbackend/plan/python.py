"""Tells the tree which Python the wheel is for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import short_hash
from tfbackend.host.model import Python
from tfbackend.plan.model import Facts
from tfbackend.plan.options import Option, action_env, repo_env
from tfbackend.tree.model import Tree
from tfbackend.versions import dotted


class BuildPython(NamedTuple):
    executable: str
    site_packages: str | None  # Only where the build imports from it.


def python_options(facts: Facts) -> Iterator[Option]:
    tree, python = facts.tree, facts.host.python
    if not tree.project.has_configure:
        if tree.features.hermetic_python:
            yield from _hermetic_options(tree, python)
        return
    interpreter = build_python(facts)
    if tree.features.host_python or tree.project.actions_run_host_python:
        yield action_env("PYTHON_BIN_PATH", interpreter.executable, "python")
        yield Option(f"--python_path={interpreter.executable}", "python")
        if interpreter.site_packages:
            yield action_env("PYTHON_LIB_PATH", interpreter.site_packages, "python")
    else:
        yield repo_env("PYTHON_BIN_PATH", interpreter.executable, "python")
    if not tree.features.host_python:
        yield from _hermetic_options(tree, python)
    users_lock = facts.host.environ.get("HERMETIC_REQUIREMENTS_LOCK")
    if users_lock and tree.dependencies.takes_lock_override:
        yield repo_env("HERMETIC_REQUIREMENTS_LOCK", users_lock, "the variable HERMETIC_REQUIREMENTS_LOCK")
    elif pins_lock(tree) and (lock := tree.python_locks.get(hermetic_name(tree, python))):
        yield repo_env("HERMETIC_REQUIREMENTS_LOCK", lock, "keeps wheels in dist/ out of the build")


def build_venv(facts: Facts) -> Path | None:
    """The virtual environment for a tree that imports numpy from the host. It outlives every frontend's."""
    python = facts.host.python
    if not facts.tree.features.host_python or python.with_build_packages:
        return None
    return facts.state.pythons / f"{python.abi}-{short_hash(python.executable, *facts.tree.build_packages)}"


def build_python(facts: Facts) -> BuildPython:
    """The interpreter that the build runs."""
    python, venv = facts.host.python, build_venv(facts)
    if python.with_build_packages:
        return BuildPython(python.with_build_packages.executable, python.with_build_packages.site_packages)
    if venv is None:
        return BuildPython(python.executable, None)
    if facts.host.system == "windows":
        return BuildPython((venv / "Scripts/python.exe").as_posix(), (venv / "Lib/site-packages").as_posix())
    library = f"python{dotted(python.version)}{'t' if python.free_threaded else ''}"
    return BuildPython((venv / "bin/python").as_posix(), (venv / "lib" / library / "site-packages").as_posix())


def hermetic_name(tree: Tree, python: Python) -> str:
    """The tree's name for a Python: free-threaded 3.14 is `3.14-freethreaded` to TensorFlow and `3.14-ft` to JAX."""
    short = f"{dotted(python.version)}-ft"
    return short if python.free_threaded and short in tree.python_locks else python.hermetic_name


def pins_lock(tree: Tree) -> bool:
    """Whether we name the lock file outright, the one switch that stops the WORKSPACE installing wheels from dist/."""
    return tree.dependencies.local_wheel_folder is not None and tree.dependencies.takes_lock_override


def _hermetic_options(tree: Tree, python: Python) -> Iterator[Option]:
    version, _, kind = hermetic_name(tree, python).partition("-")
    if kind and tree.dependencies.pythons:  # MODULE.bazel gives rules_python the version as it stands.
        yield repo_env("HERMETIC_PYTHON_VERSION", version, "python")
        yield repo_env("HERMETIC_PYTHON_VERSION_KIND", kind, "python")
    else:
        yield repo_env("HERMETIC_PYTHON_VERSION", hermetic_name(tree, python), "python")
    yield repo_env("TF_PYTHON_VERSION", dotted(python.version), "python")
    if python.free_threaded:
        # The variable picks the packages, and this picks the interpreter and the headers.
        yield Option("--@rules_python//python/config_settings:py_freethreaded=yes", "python")
