"""Gives a finished wheel its `label`, and the tag of the architecture that it was cross-compiled for."""

from __future__ import annotations

from pathlib import Path

from tfbackend.files import remove
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import target_architecture
from tfbackend.products.wheel.libraries.check import contents_hash
from tfbackend.products.wheelfile import Renaming, open_wheel, writing_wheel
from tfbackend.state.cache import Cache
from tfbackend.tree.identity import with_label


def final_name(built_name: str, plan: Plan) -> str:
    """The file name under which a wheel that the tree has named is delivered."""
    if built_name.count("-") < 4:  # The checks will say what is wrong with it.
        return built_name
    name, version, *middle, platform = built_name.removesuffix(".whl").split("-")
    # The tree takes the platform from the machine that it runs on.
    if target_architecture(plan.facts) != plan.facts.host.architecture and platform != "any":
        platform = plan.tag.rpartition("-")[2]
    return "-".join([name, with_label(version, plan.identity.label), *middle, platform]) + ".whl"


def renamed(built: Path, plan: Plan, cache: Cache, output_base: Path) -> Path:
    """The wheel as it is, or a copy under its final name. That is kept, since writing it takes a minute."""
    path = output_base / "tfbackend/renamed" / final_name(built.name, plan)
    if path.name == built.name:
        return built

    def write() -> tuple[bool, list[str]]:
        remove(path.parent)
        _write_copy(built, path)
        return True, [str(path)]

    cache.get_until_files_change(("renamed", contents_hash(built, cache), path), write)
    return path


def _write_copy(built: Path, path: Path) -> None:
    with open_wheel(built) as wheel:
        renaming = Renaming(wheel, path.name)
        with writing_wheel(path, renaming.dist_info, compressed=True) as copy:
            copy.copy_all(renaming)
