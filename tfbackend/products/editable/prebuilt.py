"""The wheel that `prebuilt` names, which spares an editable install its compile."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import sys_tags
from packaging.version import Version

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.products.editable.choice import AUTO, choose
from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.editable.store import stored_wheel
from tfbackend.products.wheelfile.reading import Wheel, open_wheel
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.locks import prebuilt_lock
from tfbackend.tree.model import Tree

# Nobody edits more than this by hand, so the wheel must be from another commit.
_MOST_EDITED_SHARE = 0.2
_ALWAYS_ALLOWED_EDITS = 20


def is_auto(settings: Settings) -> bool:
    return (settings.prebuilt or "").lower() == AUTO


@contextlib.contextmanager
def open_prebuilt(tree: Tree, settings: Settings, state: State, *, announce: bool) -> Iterator[Wheel]:
    """The wheel that `prebuilt` stands for, downloaded if need be. With `announce`, say why it was chosen."""
    given = settings.prebuilt or ""
    if given.lower().endswith(".whl") and "://" not in given:
        with open_wheel(tree.root / os.path.expanduser(given)) as wheel:
            _check_release(wheel, tree.version)
            yield wheel
        return
    if is_auto(settings):
        given, why = choose(tree, settings, state)
        if announce:
            console.announce(f"Chose {given}: {why}.")
    requirement = _as_requirement(given)
    is_bare_name = not requirement.specifier and not requirement.url
    if is_bare_name and tree.version and "nightly" not in requirement.name:
        given = f"{requirement.name}=={tree.version}"
    with prebuilt_lock(state), open_wheel(stored_wheel(given, settings, state)) as wheel:
        _check_release(wheel, tree.version)
        yield wheel


def _check_release(wheel: Wheel, version: str | None) -> None:
    """Refuse a wheel of another release than the checkout's `version`, or for another Python."""
    if version and Version(version).release[:3] != wheel.version.release[:3]:
        raise BackendError(
            f"{wheel.path.name} does not match this checkout, which is version {version}.",
            f"Name a wheel of {version} in `prebuilt`, or check out v{wheel.version.base_version}.",
        )
    if wheel.tags.isdisjoint(sys_tags()):
        raise BackendError(
            f"{wheel.path.name} does not fit this Python, which takes {next(iter(sys_tags()))}.",
            "Name the wheel for this Python and platform, or give a requirement and let pip choose.",
        )


def check_likeness(wheel: Wheel, overlay: Overlay) -> None:
    """Refuse a wheel whose Python files show that it is from another commit."""
    live, edited = len(overlay.live), len(overlay.edited)
    if not live or edited > max(_ALWAYS_ALLOWED_EDITS, _MOST_EDITED_SHARE * live):
        raise BackendError(
            f"{wheel.path.name} does not match this checkout: only {live - edited} of "
            f"its Python files are the same here, and {edited} differ.",
            "Check out the commit that it was built from, or name a wheel that is nearer to this one.",
        )


def _as_requirement(given: str) -> Requirement:
    is_bare_url = "://" in given and " @" not in given
    try:
        return Requirement(f"wheel @ {given}" if is_bare_url else given)
    except InvalidRequirement:
        raise BackendError(
            f"`prebuilt` is {given!r}, which is neither a .whl file nor a requirement.",
            'Give "auto", a path, or something like tensorflow-cpu==2.15.0.',
        ) from None
