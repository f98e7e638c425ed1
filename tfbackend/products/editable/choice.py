"""Chooses the wheel for `prebuilt = "auto"`: the checkout's release, or else a nightly or a release near it."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.version import Version

from tfbackend import console
from tfbackend.errors import BackendError
from tfbackend.host.python import running_python
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.venvs import INDEX_CURE, index_errors, pip, python_with_pip
from tfbackend.tree.git import ancestor, day_in_sources, day_of_files, fork_point, release_tag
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


class _NoneMadeForIt(BackendError):
    """The index works, but has no wheel of this commit or of one near it."""


def choose(tree: Tree, settings: Settings, state: State) -> list[Choice]:
    """The wheel that was made for this checkout or, failing that, the nearest releases, best first."""
    if not tree.version or not tree.recipe:
        raise BackendError('`prebuilt` is "auto", but this is not a TensorFlow checkout with a version.', _INSTEAD)
    version = Version(tree.version)
    tag = release_tag(tree.root, version.base_version)
    releases, all_releases = itertools.tee(_available("tensorflow", settings, state))  # The index is asked only once.
    try:
        try:
            if tag:
                return [_release(tree, tag, releases)]
            return [_nightly(tree, version, _available("tf-nightly", settings, state))]
        except _NoneMadeForIt as missing:
            with contextlib.suppress(_NoneMadeForIt):
                wanted = Version(tag or f"{version.base_version}.dev0")
                if nearest := _nearest_releases(wanted, all_releases):
                    console.say(missing.problem)
                    return nearest
            raise
    except BackendError:
        if not settings.offline:
            raise
        raise BackendError(
            '`prebuilt` is "auto", which asks the index for its wheels, but `offline` is on.',
            'Name the wheel that it chose before, as in prebuilt = "tensorflow-cpu==2.15.0". That one is stored.',
        ) from None


def _available(name: str, settings: Settings, state: State) -> Iterator[tuple[str, Version]]:
    """Each package and version that the index has a wheel of for this Python, the smaller CPU package first."""
    python = python_with_pip(running_python().executable, settings, state)
    lists_any = False
    for package in [name] if settings.cuda else [f"{name}-cpu", name]:
        problem = f"pip could not list the versions of {package}."
        arguments = ["index", "versions", "--pre", "--only-binary=:all:", package]
        log = pip(python, arguments, settings, problem, missing_ok=True)
        lists_wheels = bool(re.search(rf"{package.replace('-', '[-_]')}-\d\S*\.whl", log))  # For any Python.
        if errors := index_errors(log):
            if not lists_wheels:
                raise BackendError(f"{problem} The index is at fault:{errors}", f"{INDEX_CURE} {_INSTEAD}")
            console.warn(f"One index failed, so only the others were searched for {package}:{errors}")
        lists_any |= lists_wheels
        listing = log.partition("Available versions:")[2].partition("\n")[0]
        yield from ((package, Version(word)) for word in listing.replace(",", " ").split())
    if not lists_any:
        raise _NoneMadeForIt(
            f"The index lists no wheel of {name} for any Python. It may have answered with a login page.",
            f"{INDEX_CURE} {_INSTEAD}",
        )


def _release(tree: Tree, tag: str, available: Iterable[tuple[str, Version]]) -> Choice:
    tagged = ancestor(tree.root, tag)
    ahead = tagged.commits_since if tagged else 0
    distance = f"{console.plural(ahead, 'commit')} behind this checkout" if ahead else "this commit"
    for package, version in available:
        if version == Version(tag):
            return Choice(f"{package}=={version}", f"the release of {tag}, {distance}")
    raise _NoneMadeForIt(
        f"This checkout is of {tag}, but the index has no wheel of it for Python {running_python().hermetic_name}.",
        f"Use a Python that the release supports. {_INSTEAD}",
    )


def _nearest_releases(wanted: Version, available: Iterable[tuple[str, Version]]) -> list[Choice]:
    """The releases and candidates next to a version: those of its own series first, and then the one before that."""
    packages: dict[Version, str] = {}
    for package, version in available:
        packages.setdefault(version, package)
    series = (wanted.major, wanted.minor)
    later = sorted(each for each in packages if each > wanted and (each.major, each.minor) == series)
    earlier = [each for each in packages if each < wanted and (each.major, each.minor + 1) >= series]
    nearest = [*later[:1], *sorted(earlier)[-1:], *later[1:2]]
    return [Choice(f"{packages[each]}=={each}", "the nearest release or candidate that fits") for each in nearest]


def _nightly(tree: Tree, version: Version, available: Iterable[tuple[str, Version]]) -> Choice:
    nightlies = [_Nightly(package, each, day) for package, each in available if (day := _day_of(each))]
    same_release = [nightly for nightly in nightlies if nightly.version.release == version.release]
    days = {}
    if fork := fork_point(tree.root):
        days[f"{fork.commit[:10]}, where this branch left the main one"] = fork.day
    if stated := day_in_sources(tree.root):  # A copy or an import of the sources has commits of another day.
        days["the date in tensorflow/python/compat/compat.py"] = stated
    elif not days:  # In a clone, their date is that of the cloning.
        days["the date of the checkout's files"] = day_of_files(tree.root)
    misses = []
    for source, day in days.items():
        if nearest := _nearest(same_release, day):
            distance = f"{_distance(nearest.day, day)} {source} ({day})"
            if abs(nearest.day - day).days <= _MOST_DAYS_OFF:
                return Choice(f"{nearest.name}=={nearest.version}", f"the nearest nightly, {distance}")
            misses.append(f"The nearest is {nearest.name}=={nearest.version}, {distance}.")
    newest = max((nightly.day for nightly in nightlies), default=None)
    rebase = f"Rebase onto the main branch, whose newest nightly is of {newest}" if newest else "Check pip's index"
    if newest and min(days.values()) > newest:
        rebase = (
            f"The index has none after {newest}, so it may be out of date. Use another, check out that day's commit"
        )
    raise _NoneMadeForIt(
        " ".join([f"The index has no nightly of {version} within {_MOST_DAYS_OFF} days of this checkout.", *misses]),
        f"{rebase}, or check out a release's tag (`git fetch --tags` if you lack it). {_INSTEAD}",
    )


def _nearest(nightlies: list[_Nightly], day: datetime.date) -> _Nightly | None:
    """The nightly closest to a day. A tie goes to the later one, which contains that day's commit."""
    return min(nightlies, key=lambda nightly: (abs(nightly.day - day), nightly.day < day), default=None)


def _day_of(version: Version) -> datetime.date | None:
    try:
        return datetime.datetime.strptime(str(version.dev), "%Y%m%d").date()
    except ValueError:
        return None


def _distance(nightly: datetime.date, day: datetime.date) -> str:
    if nightly == day:
        return "from the same day as"
    return f"{console.plural(abs(nightly - day).days, 'day')} {'after' if nightly > day else 'before'}"
