"""Gets a Bazel for a job: one to run here, or one to carry elsewhere."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import NamedTuple

from tfbackend.bazel import conda, find
from tfbackend.bazel.download import download_bazel
from tfbackend.bazel.find import Bazel
from tfbackend.building.job import Job
from tfbackend.errors import BackendError
from tfbackend.plan.caches import is_given_at_startup


class PortableBazel(NamedTuple):
    bazel: Bazel
    home: Path  # The file or conda prefix that holds all of it.


def ensure_bazel(job: Job) -> Bazel:
    """The installed Bazel, or else a downloaded one."""
    bazel = job.bazel or _download(job)
    if prefix := conda.prefix_of(bazel.program):
        conda.refresh_dates(prefix)
        if is_given_at_startup(job.plan.facts, "output_user_root"):  # Ours, on the command line, would overrule it.
            return bazel._replace(startup=conda.install_base_options(prefix))
    return bazel


def portable_bazel(job: Job) -> PortableBazel:
    """A Bazel that works on another machine or in a container."""
    bazel = job.bazel
    if bazel is None or not zipfile.is_zipfile(bazel.program):  # The real binary is a zip file. Bazelisk is not.
        bazel = _download(job)
    if prefix := conda.prefix_of(bazel.program):
        conda.refresh_dates(prefix)
        return PortableBazel(bazel, prefix)
    return PortableBazel(bazel, bazel.program.resolve())


def _download(job: Job) -> Bazel:
    version = find.version_to_get(job.tree)
    program = find.stored(job.state.bazels / version) or download_bazel(version, job.settings, job.state.bazels)
    bazel = find.examine(program, job.tree, job.cache)
    if bazel is None:
        raise BackendError(
            f"{program} does not run on this machine.", f"Delete its folder, or {find.INSTALL_IT_YOURSELF}"
        )
    return bazel
