"""Keeps wheels in dist/ out of a build whose WORKSPACE would install them and offers no switch to stop it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tfbackend.plan.python import pins_lock
from tfbackend.tree.model import Tree

_FED = ("tensorflow*.whl", "tf_nightly*.whl")


@contextlib.contextmanager
def local_wheels_hidden(tree: Tree) -> Iterator[None]:
    feed = tree.local_wheel_folder
    if feed is None or pins_lock(tree):
        yield
        return
    aside = feed / "set-aside-by-tfbackend"
    _put_back(aside, feed)  # After a build that was killed.
    try:
        for wheel in [path for pattern in _FED for path in feed.glob(pattern)]:
            aside.mkdir(exist_ok=True)
            wheel.replace(aside / wheel.name)
        yield
    finally:
        _put_back(aside, feed)


def _put_back(aside: Path, feed: Path) -> None:
    for wheel in list(aside.glob("*.whl")):
        if not (feed / wheel.name).exists():
            wheel.rename(feed / wheel.name)
    with contextlib.suppress(OSError):
        aside.rmdir()
