"""Starts a build that goes on after its terminal has closed."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence

from tfbackend import console, process
from tfbackend.building.job import Job
from tfbackend.files import PRIVATE_FILE, short_hash
from tfbackend.state.locks import WAITING
from tfbackend.state.records import how_to_stop, read_records


def build_detached(job: Job, arguments: Sequence[str]) -> int:
    """Run this command of ours in the background, and return once it has passed its checks or has ended.

    Until then its output is passed on, so that a mistake still shows in seconds. The result is an exit status.
    """
    job.state.create()
    output = job.state.generated / f"detached-{short_hash(job.checkout)}.log"
    output.parent.mkdir(exist_ok=True)
    output.unlink(missing_ok=True)  # An earlier build may still be writing to it.
    output.touch(PRIVATE_FILE)
    started = time.time()

    def has_begun() -> bool:
        newest = next(read_records(job.state, skip_newer=True), None)
        return newest is not None and newest["started"] >= started and newest["checkout"] == str(job.tree.root)

    start = f"import sys; sys.path[:] = {sys.path!a}; import tfbackend.__main__"  # `-m` would look in the checkout.
    command = [sys.executable, "-c", start, *arguments]
    with output.open(encoding="utf-8", errors="replace") as printed, process.detached(command, output) as build:
        said = ""
        while build.poll() is None and not has_begun() and WAITING not in said:
            time.sleep(0.1)
            said = printed.read()
            console.relay(said)
        console.relay(printed.read())
    if build.returncode is not None:
        return build.returncode
    follow = "tfbackend status --follow"
    if job.settings.state_dir and "state_dir" in {key.replace("-", "_") for key in job.config_settings}:
        follow += f" -C state_dir={os.fspath(job.settings.state_dir)}"
    console.say("The build goes on in the background, even after you log out.")
    if WAITING in said:
        console.say("It begins when the other build ends. Until then, `tfbackend status` shows that one.")
    console.show(f"Watch it: {follow}\nStop it:  {how_to_stop(build.pid)}\nOutput:   {output}")
    return 0
