"""`tfbackend configure`."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from tfbackend import console
from tfbackend.building.configure import configure
from tfbackend.cli.goal_arguments import add_goal, job_and_request, repeat_in_container
from tfbackend.products.cpp.compile_commands import write_compile_commands
from tfbackend.state.locks import checkout_lock


def add_arguments(parser: ArgumentParser) -> None:
    add_goal(parser)
    parser.add_argument("--compile-commands", action="store_true", help="also write compile_commands.json, for clangd")


def run(arguments: Namespace) -> int | None:
    """Write the rc only, for running Bazel by hand."""
    job, request = job_and_request(arguments)
    if job.settings.container:
        return repeat_in_container(job, request, arguments)
    with checkout_lock(job.tree.root):
        configure(job.plan, job.checkout)
        job.cache.save()
        rc = job.plan.rc
        console.show(f"Wrote {rc.path}")
        if arguments.compile_commands:
            path, sources = write_compile_commands(job, request.targets(job))
            console.show(f"Wrote {path}, for {console.plural(sources, 'source')}.")
            console.show("A header that the build generates is found once `tfbackend build FILE` has made it.")
    if rc.startup:
        console.show(f"Bazel reads it when started as: bazel {shlex.join(rc.startup)} build ...")
    return None
