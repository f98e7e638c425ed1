"""Gets a checkout ready for Bazel: writes the rc, makes what that refers to, and keeps old wheels out of sight."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel import disk_cache
from tfbackend.bazel.outputs import workspace_of
from tfbackend.bazel.trust import write_trust_store
from tfbackend.building.git_version import refresh_git_version
from tfbackend.building.module_lock import supply_lock_for_offline
from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FOLDER, NewerFormat, atomically, write_if_changed
from tfbackend.host.programs import keep_tools
from tfbackend.plan import resources
from tfbackend.plan.downloads import trust_store
from tfbackend.plan.environment import TOOLS_LINK, reaches_tools_by_link
from tfbackend.plan.model import Plan
from tfbackend.plan.python import build_venv, pins_lock
from tfbackend.plan.rc import FORMAT, format_of, is_generated
from tfbackend.secrets import is_secret_variable
from tfbackend.state.venvs import ensure_venv
from tfbackend.tree.model import Tree

_WHEELS_THAT_A_TREE_INSTALLS = ("tensorflow*.whl", "tf_nightly*.whl")


def has_foreign_rc(tree: Tree) -> bool:
    """Whether ./configure or a person wrote the file where our rc belongs."""
    return tree.generated_rc.is_file() and not is_generated(tree.generated_rc.read_bytes())


def refusal_to_overwrite(plan: Plan) -> BackendError | None:
    tree = plan.facts.tree
    if plan.rc.path.is_file() and format_of(plan.rc.path.read_bytes()) > FORMAT:
        return NewerFormat(plan.rc.path)
    if plan.rc.path == tree.generated_rc and has_foreign_rc(tree):
        return BackendError(
            f"{plan.rc.path} was written by ./configure or by hand, and tfbackend will not overwrite it.",
            f"Run `tfbackend init` in {tree.root}, which imports its answers and keeps a backup. Or delete it.",
        )
    return None


def configure(plan: Plan, checkout: Path) -> None:
    if refusal := refusal_to_overwrite(plan):
        raise refusal
    prepare(plan, checkout)
    write_if_changed(plan.rc.path, plan.rc.text)


def prepare(plan: Plan, checkout: Path) -> None:
    """Make the folders, files and environments that the rc refers to."""
    facts = plan.facts
    python = facts.host.python.executable
    facts.state.create()
    keep_tools(facts.host.tool_folders, checkout, facts.state, python)
    if plan.output_base and reaches_tools_by_link(facts):
        with atomically(plan.output_base / TOOLS_LINK) as scratch:
            scratch.symlink_to(facts.state.tools)
    exports_secret = any(is_secret_variable(name, value) for name, value in plan.environment.items())
    # Bazel's own logs, which are there, repeat every option and most variables.
    if plan.output_base and (facts.tree.rc_holds_secret or exports_secret):
        plan.output_base.mkdir(parents=True, exist_ok=True)
        plan.output_base.chmod(PRIVATE_FOLDER)
    if cache := resources.disk_cache(facts.settings, facts.state):
        disk_cache.claim(cache, is_default=cache == facts.state.disk_cache)
    if facts.settings.ca_certificates and (store := trust_store(facts)):
        write_trust_store(store, facts.settings.ca_certificates)
    if folder := build_venv(facts):
        ensure_venv(folder, python, facts.settings, facts.tree.build_packages)
    supply_lock_for_offline(facts)
    for base in output_bases(plan):
        refresh_git_version(facts.tree.root, base, python)
    for helper in plan.helpers:
        write_if_changed(helper.path, helper.text, mode=helper.mode)


def output_bases(plan: Plan) -> list[Path]:
    """Where Bazel keeps this checkout's outputs, whether we chose the place or the user did."""
    if base := plan.output_base or resources.users_startup_folder(plan.facts, "output_base"):
        return [base]
    if user_root := resources.users_startup_folder(plan.facts, "output_user_root"):
        return [each for each in user_root.glob("*") if workspace_of(each) == plan.facts.tree.root]
    return []


def output_folders(plan: Plan) -> list[Path]:
    """The checkout's `bazel-out`, if it has one yet."""
    return [folder for base in output_bases(plan) for folder in base.glob("execroot/*/bazel-out")]


@contextlib.contextmanager
def local_wheels_hidden(tree: Tree) -> Iterator[None]:
    """Keep wheels in dist/ out of a build whose tree would install them and offers no switch to stop it."""
    folder = tree.dependencies.local_wheel_folder
    if folder is None or pins_lock(tree):
        yield
        return
    aside = folder / "set-aside-by-tfbackend"
    _put_back(aside, folder)  # After a build that was killed.
    try:
        for wheel in [path for pattern in _WHEELS_THAT_A_TREE_INSTALLS for path in folder.glob(pattern)]:
            aside.mkdir(exist_ok=True)
            wheel.replace(aside / wheel.name)
        yield
    finally:
        _put_back(aside, folder)


def _put_back(aside: Path, folder: Path) -> None:
    for wheel in list(aside.glob("*.whl")):
        if not (folder / wheel.name).exists():
            wheel.rename(folder / wheel.name)
    with contextlib.suppress(OSError):
        aside.rmdir()
