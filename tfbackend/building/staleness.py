"""Guards a build against what Bazel does not notice: edits made while it runs, and changed system headers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from tfbackend.building.edits import Edits
from tfbackend.building.system_headers import SystemHeaders
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache


@contextlib.contextmanager
def guarding_against_staleness(
    plan: Plan, cache: Cache, did_work: Callable[[], bool], typed_flags: Sequence[str] = ()
) -> Iterator[list[str]]:
    """Delete stale results before the build in the block, and record afterwards what could make its own stale.

    It yields the flags that this build needs.
    """
    headers, edits = SystemHeaders(plan, cache), Edits(plan, typed_flags)
    read_changed_header = headers.invalidate()
    edits.invalidate()
    started = edits.start()

    def record() -> None:
        headers.record(started, did_work=did_work())
        edits.record(started, did_work=did_work())

    try:
        # A remote cache would hand back what has just been deleted.
        yield ["--noremote_accept_cached"] if read_changed_header and headers.has_remote_cache else []
    except BaseException:
        with contextlib.suppress(OSError):  # The next build catches up, and this one's own error says more.
            record()
        raise
    record()
