"""Gets a checkout ready for Bazel: writes the rc, makes what that refers to, and keeps old wheels out of sight."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tfbackend.bazel import disk_cache
from tfbackend.bazel.trust import write_trust_store
from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FOLDER, NewerFormat, atomically, write_if_changed
from tfbackend.host.programs import keep_tools
from tfbackend.plan.downloads import trust_store
from tfbackend.plan.environment import TOOLS_LINK, reaches_tools_by_link
from tfbackend.plan.model import Plan
from tfbackend.plan.python import build_venv, pins_lock
from tfbackend.plan.rc import FORMAT, format_of, is_generated
from tfbackend.secrets import is_secret_variable
from tfbackend.state.venvs import ensure_venv
from tfbackend.tree.model import Tree

_FED = ("tensorflow*.whl", "tf_nightly*.whl")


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
    if plan.disk_cache:
        disk_cache.claim(plan.disk_cache, is_default=plan.disk_cache == facts.state.disk_cache)
    if facts.settings.ca_certificates and (store := trust_store(facts)):
        write_trust_store(store, facts.settings.ca_certificates)
    if folder := build_venv(facts):
        ensure_venv(folder, python, facts.settings, facts.tree.build_packages)
    for helper in plan.helpers:
        write_if_changed(helper.path, helper.text, mode=helper.mode)


def output_folders(plan: Plan) -> list[Path]:
    """The checkout's `bazel-out`, if it has one yet."""
    if plan.output_base:
        return list(plan.output_base.glob("execroot/*/bazel-out"))
    links = (path.resolve() for path in plan.facts.tree.root.glob("*out") if path.is_symlink())
    return [folder for folder in links if folder.name == "bazel-out"]


@contextlib.contextmanager
def local_wheels_hidden(tree: Tree) -> Iterator[None]:
    """Keep wheels in dist/ out of a build whose WORKSPACE would install them and offers no switch to stop it."""
    feed = tree.local_wheel_folder
    if feed is None or pins_lock(tree):
        yield
        return
    aside = feed / "set-aside-by-tfbackend"
    _put_back(aside, feed)  # After a build that was killed.
    try:
        for wheel in [path for pattern in _FED for path in feed.glob(pattern)]:
            aside.mkdir(exist_ok=True)
            wheel.replace(aside / wheel.name)
        yield
    finally:
        _put_back(aside, feed)


def _put_back(aside: Path, feed: Path) -> None:
    for wheel in list(aside.glob("*.whl")):
        if not (feed / wheel.name).exists():
            wheel.rename(feed / wheel.name)
    with contextlib.suppress(OSError):
        aside.rmdir()
