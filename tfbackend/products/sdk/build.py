"""The C and C++ libraries, from a build or from a wheel."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tfbackend.bazel.events import Output
from tfbackend.building.job import Job
from tfbackend.building.session import build_session
from tfbackend.plan.model import Plan
from tfbackend.products.sdk.layout import built_sources, check_destination, wheel_sources, write_sdk
from tfbackend.products.sdk.targets import library_flags, library_targets
from tfbackend.products.wheel.build import built_wheel
from tfbackend.products.wheelfile.reading import open_wheel
from tfbackend.tree.recipe import build_file, declared_targets


def sdk_from_wheel(path: Path, prefix: Path) -> None:
    with open_wheel(path) as wheel:
        write_sdk(wheel_sources(wheel), str(wheel.version), prefix)


def own_targets(plan: Plan) -> list[str]:
    """The tree's targets for the libraries. Where it has none, they are taken from its wheel."""
    root = plan.facts.tree.root
    declared = declared_targets(build_file(root / "tensorflow"))
    return library_targets(plan, declared, has_openmp=(root / "third_party/llvm_openmp").is_dir())


def make_libraries(job: Job, prefix: Path) -> None:
    check_destination(prefix)
    targets = own_targets(job.plan)
    if not targets:
        with built_wheel(job) as wheel:
            sdk_from_wheel(wheel, prefix)
        return
    with build_session(job, "libtensorflow") as runner:
        outputs = runner.build(targets, *library_flags(runner.plan.facts.bazel)).outputs
        runner.progress.begin("laying out the libraries")
        write_sdk(built_sources([*outputs, *_header_folders(outputs)]), job.tree.version or "0", prefix)
        runner.finish(prefix)


def _header_folders(outputs: Sequence[Output]) -> list[Output]:
    """The `include` folder beside the libraries. Bazel 7's events leave it out, as it is declared as a file."""
    folders = {output.path.with_name("include") for output in outputs if output.name.startswith("tensorflow/")}
    return [Output(folder, "include") for folder in folders if folder.is_dir()]
