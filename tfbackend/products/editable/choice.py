"""What `prebuilt = "auto"` means for a checkout: its release, or else the nearest nightly that the index has."""

from __future__ import annotations

import datetime
import re
from typing import NamedTuple

from packaging.version import Version

from tfbackend.errors import BackendError
from tfbackend.host.python import running_python
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import pip, python_with_pip
from tfbackend.tree.git import ancestor, day_in_sources, fork_point, release_tag
from tfbackend.tree.model import Tree

AUTO = "auto"
_MOST_DAYS_OFF = 14
_INSTEAD = "Or name a wheel in `prebuilt`, or leave `prebuilt` out to build one."


class Choice(NamedTuple):
    requirement: str
    why: str


class _Nightly(NamedTuple):
    name: str
    version: Version
    day: datetime.date


def choose(tree: Tree, settings: Settings, state: State) -> Choice:
    if not tree.version or not tree.recipe:
        raise BackendError('`prebuilt` is "auto", but this is not a TensorFlow checkout with a version.', _INSTEAD)
    index = _Index(settings, state)
    try:
        if tag := release_tag(tree.root, Version(tree.version).base_version):
            return _release(tree, tag, index)
        return _nightly(tree, Version(tree.version), index)
    except BackendError:
        if not settings.offline:
            raise
        raise BackendError(
            '`prebuilt` is "auto", which asks the index for its wheels, but `offline` is on.',
            'Name the wheel that it chose before, as in prebuilt = "tensorflow-cpu==2.15.0". That one is stored.',
        ) from None


class _Index:
    def __init__(self, settings: Settings, state: State) -> None:
        self._settings = settings
        self._python = python_with_pip(running_python().executable, settings, state)

    def packages(self, name: str) -> list[str]:
        """The smaller package first. It exists only for some platforms, and has no GPU code."""
        return [name] if self._settings.cuda else [f"{name}-cpu", name]

    def versions(self, package: str) -> list[Version]:
        """Those with a wheel for this Python and platform."""
        arguments = ["index", "versions", "--pre", "--only-binary=:all:", package]
        try:
            listing = pip(self._python, arguments, self._settings, f"pip could not list the versions of {package}.")
        except BackendError as error:
            if "No matching distribution" in error.problem and "Retrying" not in error.problem:
                return []
            raise
        return [Version(word) for word in re.findall(r"[^\s,]+", listing.partition("versions:")[2].partition("\n")[0])]


def _release(tree: Tree, tag: str, index: _Index) -> Choice:
    tagged = ancestor(tree.root, tag)
    ahead = tagged.commits_since if tagged else 0
    why = f"the release of {tag}, " + (f"{_counted(ahead, 'commit')} behind this checkout" if ahead else "this commit")
    for package in index.packages("tensorflow"):
        if Version(tag) in index.versions(package):
            return Choice(f"{package}=={Version(tag)}", why)
    raise BackendError(
        f"This checkout is of {tag}, but the index has no wheel of it for Python {running_python().hermetic_name}.",
        f"Use a Python that the release supports. {_INSTEAD}",
    )


def _nightly(tree: Tree, version: Version, index: _Index) -> Choice:
    nightlies = [
        _Nightly(package, each, day)
        for package in index.packages("tf-nightly")
        for each in index.versions(package)
        if (day := _day_of(each))
    ]
    alike = [nightly for nightly in nightlies if nightly.version.release == version.release]
    days = {}
    if fork := fork_point(tree.root):
        days[f"{fork.commit[:10]}, where this branch left the main one"] = fork.day
    if stated := day_in_sources(tree.root):  # A copy or an import of the sources has commits of another day.
        days["the date in tensorflow/python/compat/compat.py"] = stated
    misses = []
    for source, day in days.items():
        if nearest := _nearest(alike, day):
            distance = f"{_distance(nearest.day, day)} {source} ({day})"
            if abs(nearest.day - day).days <= _MOST_DAYS_OFF:
                return Choice(f"{nearest.name}=={nearest.version}", f"the nearest nightly, {distance}")
            misses.append(f"The nearest is {nearest.name}=={nearest.version}, {distance}.")
    if not days:
        misses.append("Neither git nor the sources say which day the checkout is from.")
    newest = max((nightly.day for nightly in nightlies), default=None)
    rebase = f"Rebase onto the main branch, whose newest nightly is of {newest}" if newest else "Check pip's index"
    raise BackendError(
        " ".join([f"The index has no nightly of {version} within {_MOST_DAYS_OFF} days of this checkout.", *misses]),
        f"{rebase}, or check out a release's tag (`git fetch --tags` if you lack it). {_INSTEAD}",
    )


def _nearest(nightlies: list[_Nightly], day: datetime.date) -> _Nightly | None:
    """Of two that are as near, the later, which has the commit in it."""
    return min(nightlies, key=lambda nightly: (abs(nightly.day - day), nightly.day < day), default=None)


def _day_of(version: Version) -> datetime.date | None:
    try:
        return datetime.datetime.strptime(str(version.dev), "%Y%m%d").date()
    except ValueError:
        return None


def _distance(nightly: datetime.date, day: datetime.date) -> str:
    if nightly == day:
        return "from the same day as"
    return f"{_counted(abs(nightly - day).days, 'day')} {'after' if nightly > day else 'before'}"


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"
