"""Tells the tree which Python the wheel is for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tfbackend.files import short_hash
from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, action_env, repo_env
from tfbackend.versions import dotted


def build_environment(facts: Facts) -> Path | None:
    """Trees that import numpy from the host get a virtual environment that outlives every frontend's."""
    python = facts.host.python
    if not facts.tree.host_python or python.equipped:
        return None
    return facts.state.pythons / f"{python.abi}-{short_hash(python.executable, *facts.tree.build_packages)}"


def build_python(facts: Facts) -> tuple[str, str | None]:
    """The interpreter that the build runs, and its site-packages where that matters."""
    python, folder = facts.host.python, build_environment(facts)
    if folder is None:
        return python.equipped or (python.executable, None)
    if facts.host.system == "windows":
        return (folder / "Scripts/python.exe").as_posix(), (folder / "Lib/site-packages").as_posix()
    library = f"lib/python{dotted(python.version)}{'t' * ('t' in python.abi_flags)}/site-packages"
    return (folder / "bin/python").as_posix(), (folder / library).as_posix()


def python_options(facts: Facts) -> Iterator[Option]:
    tree = facts.tree
    executable, packages = build_python(facts)
    if tree.kind == "other":
        if tree.hermetic_python:
            yield from _hermetic_options(facts)
        return
    if tree.host_python or tree.kind == "xla":
        yield action_env("PYTHON_BIN_PATH", executable, "python")
        yield Option(f"--python_path={executable}", "python")
        if packages:
            yield action_env("PYTHON_LIB_PATH", packages, "python")
    else:
        yield repo_env("PYTHON_BIN_PATH", executable, "python")
    if not tree.host_python:
        yield from _hermetic_options(facts)
    lock = tree.python_locks.get(hermetic_name(facts))
    if lock and pins_lock(facts):
        own = facts.host.environ.get("HERMETIC_REQUIREMENTS_LOCK")
        yield repo_env("HERMETIC_REQUIREMENTS_LOCK", own or lock, "keeps wheels in dist/ out of the build")


def hermetic_name(facts: Facts) -> str:
    """The tree's name for this Python: free-threaded 3.14 is `3.14-freethreaded` to TensorFlow and `3.14-ft` to JAX."""
    python = facts.host.python
    short = f"{dotted(python.version)}-ft"
    return short if python.free_threaded and short in facts.tree.python_locks else python.hermetic_name


def _hermetic_options(facts: Facts) -> Iterator[Option]:
    python = facts.host.python
    yield repo_env("HERMETIC_PYTHON_VERSION", hermetic_name(facts), "python")
    yield repo_env("TF_PYTHON_VERSION", dotted(python.version), "python")
    if python.free_threaded:
        # The variable picks the packages, and this picks the interpreter and the headers.
        yield Option("--@rules_python//python/config_settings:py_freethreaded=yes", "python")


def pins_lock(facts: Facts) -> bool:
    """Naming the lock file outright is the one switch that stops the WORKSPACE installing wheels from dist/."""
    return facts.tree.wheel_feed is not None and facts.tree.takes_lock_override
