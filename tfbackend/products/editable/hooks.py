"""Implements the PEP 660 hooks, with the compiled parts from a build or from a prebuilt wheel."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.diagnose.preflight import IMPORT, is_skipped
from tfbackend.errors import BackendError
from tfbackend.files import atomically_named, write_if_changed
from tfbackend.products.editable import api, trial
from tfbackend.products.editable.overlay import (
    Overlay,
    base_commit,
    compare,
    differing_headers,
    uncommitted_digests,
    warn_of_compiled,
)
from tfbackend.products.editable.packing import NOT_LIVE, write_editable
from tfbackend.products.editable.prebuilt import check_similarity, is_auto, open_prebuilt
from tfbackend.products.goals import staged_wheel
from tfbackend.products.metadata import prepare_metadata, refuse_other_python
from tfbackend.products.wheelfile import Renaming, Wheel, open_wheel
from tfbackend.tree.git import files_unlike, head_commit


def prepare_editable_metadata(job: Job, folder: Path) -> str:
    if not job.settings.prebuilt:
        return prepare_metadata(job, folder)
    with open_prebuilt(job.tree, job.settings, job.state, announce=False) as wheel:
        renaming = _named_for_install(wheel, job)
        changed = renaming.changed()
        for member in wheel.members():
            name = member.filename
            if name.startswith(f"{wheel.dist_info}/") and name != wheel.record:
                write_if_changed(folder / renaming.member(name), changed.get(name) or wheel.archive.read(name))
        return renaming.dist_info


def make_editable(job: Job, folder: Path) -> Path:
    if job.settings.prebuilt:
        with open_prebuilt(job.tree, job.settings, job.state, announce=True) as wheel:
            return _over_prebuilt(wheel, job, folder)
    refuse_other_python(job.settings, job.checkout)
    # Before the build, so that an edit made during it counts as not compiled.
    base, built_edits = head_commit(job.tree.root), uncommitted_digests(job.tree.root)
    with staged_wheel(job) as built, open_wheel(built) as wheel:
        overlay, renaming = compare(wheel, job.tree.root, built_here=True), Renaming(wheel, built.name)
        destination = _destination(renaming, folder)
        write_editable(renaming, overlay, destination, regenerated={}, base=base, built_edits=built_edits)
        _describe(overlay, {}, renaming)
        return folder / built.name


def _over_prebuilt(wheel: Wheel, job: Job, folder: Path) -> Path:
    root, renaming = job.tree.root, _named_for_install(wheel, job)
    base = base_commit(root, wheel.version)
    changed = files_unlike(root, base) if base else set()
    overlay = compare(wheel, root, built_here=False, touched=changed)
    check_similarity(wheel, overlay)
    regenerated = api.regenerated_api(wheel, overlay, changed)
    new_modules = [name for name in changed if name.endswith(".py") and name.partition("/")[0] in overlay.packages]
    is_unchanged = not (overlay.edited or overlay.deleted or new_modules or regenerated)
    with atomically_named(_destination(renaming, folder)) as editable:
        write_editable(renaming, overlay, editable, regenerated=regenerated, base=base, built_edits={})
        if not is_unchanged and not is_skipped(IMPORT, job.settings):
            trial.check_imports(editable, wheel.path.name, overlay, job.settings, job.state)
    _describe(overlay, regenerated, renaming)
    warn_of_compiled(changed)
    if others := [name for name in differing_headers(wheel, root) if name not in changed]:
        console.warn(
            f"The wheel was compiled from other C++ than this checkout's. These differ: {console.short_list(others)}."
        )
    return folder / renaming.path_name


def _named_for_install(wheel: Wheel, job: Job) -> Renaming:
    """Rename a wheel that we chose after the checkout, so that a project can depend on it whichever it is."""
    name = job.identity.name if is_auto(job.settings) or job.settings.wheel_name else None
    own_name, _, rest = wheel.path.name.partition("-")
    return Renaming(wheel, f"{name or own_name}-{rest}")


def _destination(renaming: Renaming, folder: Path) -> Path:
    if (folder / renaming.path_name).resolve() == renaming.wheel.path.resolve():
        raise BackendError(f"The editable wheel would replace {renaming.wheel.path}.", "Write it to another folder.")
    return folder / renaming.path_name


def _describe(overlay: Overlay, regenerated: Mapping[str, object], renaming: Renaming) -> None:
    lines = [f"{len(overlay.live):,} Python files are live from {overlay.checkout}."]
    if overlay.edited:
        lines.append(f"Different from the wheel's, and live: {console.short_list(overlay.edited)}.")
    if regenerated:
        lines.append("The public API was generated again from the checkout.")
    if overlay.changed_by_the_build:
        lines.append(f"Not live, because the build replaces them: {console.short_list(overlay.changed_by_the_build)}.")
    if overlay.changed_by_the_build or overlay.generated:
        lines.append(
            f"{len(overlay.generated):,} more are generated. All are listed in {renaming.dist_info}/{NOT_LIVE}."
        )
    console.announce("\n".join(lines))
