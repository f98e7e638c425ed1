"""What a command works on: a job in the current checkout, or only the state folder."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path

from tfbackend import console
from tfbackend.building.container import ask_in_container
from tfbackend.building.job import Job
from tfbackend.products.request import Request
from tfbackend.settings.model import Settings
from tfbackend.settings.sources import load_some
from tfbackend.state.layout import State
from tfbackend.tree.model import read_tree, workspace_file_in

_NEEDED_ANYWHERE = ("state_dir", "disk_cache", "disk_cache_size", "python", "offline")


def job_and_request(arguments: Namespace) -> tuple[Job, Request]:
    checkout = Path.cwd()
    request: Request | None = arguments.request
    if request is None:
        job = Job(checkout, arguments.config)
        return job, Request.default(job)
    return Job(checkout, arguments.config, tree=read_tree(request.workspace(checkout))), request


def settings_and_state(arguments: Namespace) -> tuple[Settings, State]:
    """The few settings that matter in any folder. Outside a workspace, a pyproject.toml is another project's."""
    here = Path.cwd()
    settings = load_some(_NEEDED_ANYWHERE, here, arguments.config, from_file=bool(workspace_file_in(here)))
    return settings, State.locate(settings.state_dir)


def repeat_in_container(job: Job, request: Request, arguments: Namespace) -> int:
    """Run the same command inside the image, and pass on its answer."""
    switches = [f"--{name}" for name in ("json", "cost") if vars(arguments).get(name)]
    result = ask_in_container(job, [arguments.command, *request.words, *switches])
    sys.stdout.write(result.stdout)
    console.relay(result.stderr)
    return 0 if result.ok else 1
