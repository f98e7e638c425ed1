"""Implements the PEP 660 hooks, with the compiled parts from a build or from a prebuilt wheel."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.diagnose.preflight import IMPORT, is_skipped
from tfbackend.errors import BackendError
from tfbackend.files import write_if_changed
from tfbackend.products.editable import api, freshness, trial
from tfbackend.products.editable.choice import Choice
from tfbackend.products.editable.overlay import (
    base_commit,
    compare,
    differing_headers,
    uncommitted_digests,
    warn_of_compiled,
)
from tfbackend.products.editable.packing import NOT_LIVE, Contents, Origin, contents_of, write_editable
from tfbackend.products.editable.prebuilt import Unfit, candidates, check_similarity, is_auto, open_prebuilt
from tfbackend.products.goals import staged_wheel
from tfbackend.products.metadata import prepare_metadata, refuse_other_python
from tfbackend.products.renaming import Renaming
from tfbackend.products.rivals import warn_of_rival
from tfbackend.products.wheelfile import Wheel, open_wheel
from tfbackend.secrets import without_secrets
from tfbackend.settings.model import DECLARATIONS, Recompiles, Source
from tfbackend.settings.sources import canonical
from tfbackend.tree.git import branch_start, changed_modules, files_unlike, head_commit


def prepare_editable_metadata(job: Job, folder: Path) -> str:
    if not job.settings.prebuilt:
        return prepare_metadata(job, folder)
    with contextlib.ExitStack() as stack:
        choices = candidates(job)
        if len(choices) == 1:
            renaming = _named_for_install(stack.enter_context(open_prebuilt(job, choices[0])), job)
        else:  # Only a trial tells which it will be.
            renaming = stack.enter_context(_over_first_that_fits(job, choices, None)).renaming
        wheel, changed = renaming.wheel, renaming.changed()
        for member in wheel.members():
            name = member.filename
            if name.startswith(f"{wheel.dist_info}/") and name != wheel.record:
                write_if_changed(folder / renaming.member(name), changed.get(name) or wheel.archive.read(name))
        return renaming.dist_info


def make_editable(job: Job, folder: Path) -> Path:
    with editable_contents(job) as contents:
        destination = folder / contents.renaming.path_name
        if destination.resolve() == contents.renaming.wheel.path.resolve():
            raise BackendError(f"The editable wheel would replace {destination}.", "Write it to another folder.")
        warn_of_rival(destination.name)
        write_editable(contents, destination)
    return destination


@contextlib.contextmanager
def editable_contents(job: Job, earlier: trial.Earlier | None = None) -> Iterator[Contents]:
    """What an editable install of this checkout holds. The wheel that it draws on is open during the block."""
    if job.settings.prebuilt:
        with _over_first_that_fits(job, candidates(job), earlier) as contents:
            _describe(contents)
            _warn_of_other_cpp(job, contents.renaming.wheel)
            yield contents
        return
    refuse_other_python(job.settings, job.checkout)
    # Before the build, so that an edit made during it counts as not compiled.
    origin = _origin(job, head_commit(job.tree.root), uncommitted_digests(job.tree.root))
    with staged_wheel(job) as built, open_wheel(built) as wheel:
        contents = contents_of(Renaming(wheel, built.name), compare(wheel, job.tree.root, built_here=True), {}, origin)
        _describe(contents)
        yield contents


@contextlib.contextmanager
def _over_first_that_fits(job: Job, choices: list[Choice], earlier: trial.Earlier | None) -> Iterator[Contents]:
    for choice in choices:
        with contextlib.ExitStack() as stack:
            try:
                wheel = stack.enter_context(open_prebuilt(job, choice))
                contents = _over_prebuilt(wheel, job, earlier)
            except Unfit as unfit:
                if choice is choices[-1]:
                    raise
                console.announce(f"Passed over {choice.requirement}. {unfit.problem.splitlines()[0].rstrip(':')}")
                continue
            if choice.why:
                console.announce(f"Chose {choice.requirement}: {choice.why}.")
            yield contents
            return


def _over_prebuilt(wheel: Wheel, job: Job, earlier: trial.Earlier | None) -> Contents:
    root = job.tree.root
    origin = _origin(job, base_commit(root, wheel.version), {})
    changed = files_unlike(root, origin.base) if origin.base else set()
    overlay = compare(wheel, root, built_here=False, touched=changed)
    check_similarity(wheel, overlay)
    regenerated = api.regenerated_api(wheel, overlay, changed)
    contents = contents_of(_named_for_install(wheel, job), overlay, regenerated, origin)
    new_modules = [name for name in changed if name.endswith(".py") and name.partition("/")[0] in overlay.packages]
    is_unchanged = not (overlay.edited or overlay.deleted or new_modules or regenerated)
    if not is_unchanged and not is_skipped(IMPORT, job.settings):
        trial.check_imports(contents, job.settings, job.state, earlier)
    return contents


def _origin(job: Job, base: str | None, built_edits: dict[str, str]) -> Origin:
    given = {
        canonical(key): list(map(str, value if isinstance(value, (list, tuple)) else [value]))
        for key, value in job.config_settings.items()
    }
    config = {name: values for name, values in given.items() if not _may_be_secret(name, " ".join(values))}
    # A refresh must not quietly do without these, which would compile for hours or install other binaries.
    not_kept = {
        name: str(origin)
        for name, origin in job.settings.origins.items()
        if name not in config
        and origin.source not in (Source.TABLE, Source.OVERRIDE)
        and (name == "prebuilt" or DECLARATIONS[name].recompiles is not Recompiles.NOTHING)
    }
    commit, branch = freshness.position(str(job.tree.root))
    return Origin(
        time=time.time(),
        commit=commit,
        branch=branch,
        changed_modules=changed_modules(job.tree),
        base=base,
        built_edits=built_edits,
        is_prebuilt=bool(job.settings.prebuilt),
        config=config,
        not_kept=not_kept,
    )


def _may_be_secret(setting: str, value: str) -> bool:
    if setting == "prebuilt":  # A URL may be signed.
        return "://" in value
    has_login = DECLARATIONS[setting].secret and "@" in value
    return has_login or setting == "remote_headers" or without_secrets(value) != value


def _named_for_install(wheel: Wheel, job: Job) -> Renaming:
    """Rename a wheel that we chose after the checkout, so that a project can depend on it whichever it is."""
    name = job.identity.name if is_auto(job.settings) or job.settings.wheel_name else None
    own_name, _, rest = wheel.path.name.partition("-")
    return Renaming(wheel, f"{name or own_name}-{rest}")


def _warn_of_other_cpp(job: Job, wheel: Wheel) -> None:
    """Only this branch's own changes are worth a warning. Without git, only the wheel's headers can tell."""
    if start := branch_start(job.tree):
        warn_of_compiled(files_unlike(job.tree.root, start))
    elif differing := differing_headers(wheel, job.tree.root):
        names = console.short_list(differing)
        console.warn(f"The wheel was compiled from other C++ than this checkout's. These differ: {names}.")


def _describe(contents: Contents) -> None:
    overlay = contents.overlay
    lines = [f"{len(overlay.live):,} Python files are live from {overlay.checkout}."]
    if overlay.edited:
        lines.append(f"Different from the wheel's, and live: {console.short_list(overlay.edited)}.")
    if contents.has_new_api:
        lines.append("The public API was generated again from the checkout.")
    if overlay.changed_by_the_build:
        lines.append(f"Not live, because the build replaces them: {console.short_list(overlay.changed_by_the_build)}.")
    if overlay.changed_by_the_build or overlay.generated:
        listing = f"{contents.renaming.dist_info}/{NOT_LIVE}"
        lines.append(f"{len(overlay.generated):,} more are generated. All are listed in {listing}.")
    console.announce("\n".join(lines))
