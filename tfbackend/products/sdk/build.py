"""Makes an SDK from Bazel's outputs or from a wheel."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tfbackend.bazel.events import Output
from tfbackend.plan.model import Plan
from tfbackend.products.sdk.layout import built_sources, wheel_sources, write_sdk
from tfbackend.products.sdk.targets import library_targets
from tfbackend.products.wheelfile import open_wheel
from tfbackend.tree.recipe import build_file, declared_targets


def sdk_from_wheel(path: Path, prefix: Path) -> None:
    with open_wheel(path) as wheel:
        write_sdk(wheel_sources(wheel), str(wheel.version), prefix)


def own_targets(plan: Plan) -> list[str]:
    """The tree's targets for the libraries. Where it has none, they are taken from its wheel."""
    root = plan.facts.tree.root
    declared = declared_targets(build_file(root / "tensorflow"))
    return library_targets(plan, declared, has_openmp=(root / "third_party/llvm_openmp").is_dir())


def sdk_from_outputs(outputs: Sequence[Output], version: str | None, prefix: Path) -> None:
    write_sdk(built_sources([*outputs, *_header_folders(outputs)]), version or "0", prefix)


def _header_folders(outputs: Sequence[Output]) -> list[Output]:
    """The `include` folder beside the libraries. Bazel 7's events leave it out, as it is declared as a file."""
    folders = {output.path.with_name("include") for output in outputs if output.name.startswith("tensorflow/")}
    return [Output(folder, "include") for folder in folders if folder.is_dir()]
