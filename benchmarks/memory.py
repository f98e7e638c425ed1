"""A build that watches its memory, against one job for each 2 GB, under a budget for which that rule gives one job."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from measure import seconds, slow_example

BUDGET = "1500MB"

with tempfile.TemporaryDirectory() as scratch:
    checkout = slow_example(Path(scratch))
    try:
        checkout.tfbackend("bazel", "build", "--nobuild", "//...")  # So that neither waits for a server to start.
        build = partial(checkout.build, local_ram_resources=BUDGET)
        new = seconds(partial(build, bazel_flags="--copt=-DWATCHED"))
        old = seconds(partial(build, bazel_flags="--copt=-DONE_JOB", jobs=1))
        print(f"{checkout.actions} actions: {new:.1f} s against {old:.1f} s, {old / new:.2f} times as fast")
    finally:
        checkout.close()
