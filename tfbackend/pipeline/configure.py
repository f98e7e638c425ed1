"""Writes the rc, and makes whatever it refers to."""

from __future__ import annotations

from tfbackend.bazel import disk_cache
from tfbackend.errors import BackendError
from tfbackend.files import write_if_changed
from tfbackend.host.tools import keep_tools
from tfbackend.pipeline.job import Job
from tfbackend.plan import caches, downloads, remote
from tfbackend.plan.options import is_generated
from tfbackend.plan.python import build_environment
from tfbackend.tree.model import Tree


def has_foreign_rc(tree: Tree) -> bool:
    return tree.generated_rc.is_file() and not is_generated(tree.generated_rc.read_bytes())


def foreign_rc(job: Job) -> BackendError | None:
    path = job.tree.generated_rc
    if job.plan.rc_path == path and has_foreign_rc(job.tree):
        return BackendError(
            f"{path} was written by ./configure or by hand, and tfbackend will not overwrite it.",
            f"Run `tfbackend init` in {path.parent}, which imports its answers and keeps a backup. Or delete it.",
        )
    return None


def configure(job: Job) -> None:
    if foreign := foreign_rc(job):
        raise foreign
    prepare(job)
    write_if_changed(job.plan.rc_path, job.plan.files[job.plan.rc_path])


def prepare(job: Job) -> None:
    """Make the folders, files and environments that the rc refers to."""
    plan, settings = job.plan, job.settings
    job.state.create()
    keep_tools(plan.facts.host.tool_folders, job.checkout, job.state, plan.facts.host.python.executable)
    if folder := caches.disk_cache(settings, job.state):
        disk_cache.claim(folder)
    if settings.ca_certificates and (store := downloads.trust_store(plan.facts)):
        from tfbackend.bazel.trust import write_trust_store

        write_trust_store(store, settings.ca_certificates)
    if folder := build_environment(plan.facts):
        from tfbackend.pipeline.environments import environment

        environment(folder, plan.facts.host.python.executable, settings, job.tree.build_packages)
    for path, text in plan.files.items():
        if path != plan.rc_path:
            write_if_changed(path, text, executable=path == remote.helper(plan.facts)[0])
    job.probes.save()
