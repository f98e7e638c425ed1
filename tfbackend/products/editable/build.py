"""Editable installs, with the compiled parts from a build or from a prebuilt wheel."""

from __future__ import annotations

from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.products.editable.overlay import NOT_LIVE, Overlay, compare, write_editable
from tfbackend.products.editable.prebuilt import check_likeness, check_release, open_prebuilt
from tfbackend.products.metadata.prepare import prepare_metadata, refuse_other_python
from tfbackend.products.wheel.build import built_wheel
from tfbackend.products.wheelfile.reading import Wheel, open_wheel


def prepare_editable_metadata(job: Job, folder: Path) -> str:
    if not job.settings.prebuilt:
        return prepare_metadata(job, folder)
    with open_prebuilt(job.settings.prebuilt, job.tree, job.settings, job.state) as wheel:
        check_release(wheel, job.tree.version)
        return wheel.extract_dist_info(folder)


def make_editable(job: Job, folder: Path) -> Path:
    if not job.settings.prebuilt:
        refuse_other_python(job.settings, job.checkout)
        with built_wheel(job) as built, open_wheel(built) as wheel:
            return _write(wheel, compare(wheel, job.tree.root, built_here=True), folder)
    with open_prebuilt(job.settings.prebuilt, job.tree, job.settings, job.state) as wheel:
        check_release(wheel, job.tree.version)
        overlay = compare(wheel, job.tree.root, built_here=False)
        check_likeness(wheel, overlay)
        return _write(wheel, overlay, folder)


def _write(wheel: Wheel, overlay: Overlay, folder: Path) -> Path:
    if (folder / wheel.path.name).resolve() == wheel.path.resolve():
        raise BackendError(f"The editable wheel would replace {wheel.path}.", "Write it to another folder.")
    write_editable(wheel, overlay, folder / wheel.path.name)
    lines = [f"{len(overlay.live):,} Python files are live from {overlay.checkout}."]
    if overlay.edited:
        lines.append(f"Already edited, and live: {console.some(overlay.edited)}.")
    if overlay.changed_by_the_build:
        lines.append(f"Not live, because the build rewrites them: {console.some(overlay.changed_by_the_build)}.")
    if overlay.changed_by_the_build or overlay.generated:
        lines.append(f"{len(overlay.generated):,} more are generated. All are listed in {wheel.dist_info}/{NOT_LIVE}.")
    console.announce("\n".join(lines))
    return folder / wheel.path.name
