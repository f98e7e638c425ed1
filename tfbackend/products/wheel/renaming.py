"""Gives a finished wheel its `label`, and the tag of the architecture that it was cross-compiled for."""

from __future__ import annotations

from pathlib import Path

from tfbackend.files import remove
from tfbackend.plan.crosstool import target_architecture
from tfbackend.plan.model import Plan
from tfbackend.products.wheel.loadable import contents_hash
from tfbackend.state.probes import Probes
from tfbackend.tree.frozen import with_label


def final_name(built_name: str, plan: Plan) -> str:
    """The file name under which a wheel that the tree has named is delivered."""
    if built_name.count("-") < 4:  # The checks will say what is wrong with it.
        return built_name
    name, version, *middle, platform = built_name.removesuffix(".whl").split("-")
    # The tree takes the platform from the machine that it runs on.
    if target_architecture(plan.facts) != plan.facts.host.architecture and platform != "any":
        platform = plan.tag.rpartition("-")[2]
    return "-".join([name, with_label(version, plan.identity.label), *middle, platform]) + ".whl"


def renamed(built: Path, plan: Plan, probes: Probes, output_base: Path) -> Path:
    """The wheel as it is, or a copy under its final name. That is kept, since writing it takes a minute."""
    path = output_base / "tfbackend/renamed" / final_name(built.name, plan)
    if path.name == built.name:
        return built

    def write() -> tuple[bool, list[str]]:
        remove(path.parent)
        _write_copy(built, path)
        return True, [str(path)]

    probes.resting_on_files(("renamed", contents_hash(built, probes), path), write)
    return path


def _write_copy(built: Path, path: Path) -> None:
    """Write the wheel again, with everything inside that repeats its file name."""
    from tfbackend.products.wheelfile.fields import with_field
    from tfbackend.products.wheelfile.reading import open_wheel
    from tfbackend.products.wheelfile.writing import writing_wheel

    _, version, *_, python, abi, platform = path.stem.split("-")
    with open_wheel(built) as wheel:
        old = wheel.dist_info.removesuffix(".dist-info")
        new = f"{old.partition('-')[0]}-{version}"
        changed = {"METADATA": with_field(wheel.text("METADATA").encode(), "Version", version)}
        if not built.stem.endswith(f"-{platform}"):
            changed["WHEEL"] = with_field(wheel.text("WHEEL").encode(), "Tag", f"{python}-{abi}-{platform}")
        with writing_wheel(path, f"{new}.dist-info", compressed=True) as copy:
            for member in wheel.members():
                name = member.filename
                folder, _, inside = name.partition("/")
                if folder in (wheel.dist_info, f"{old}.data"):
                    name = new + name.removeprefix(old)
                if folder == wheel.dist_info and inside in changed:
                    copy.add(name, changed[inside])
                elif member.filename != wheel.record:
                    copy.copy(wheel, member, name)
