"""Runs any command of Bazel's as a build would run it, so that the two share their server and their work."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from tfbackend import process, rc_syntax
from tfbackend.building.configure import configure, local_wheels_hidden
from tfbackend.building.job import Job, ensure_bazel
from tfbackend.building.listeners import Listener, Listeners
from tfbackend.building.staleness import guarding_against_staleness
from tfbackend.plan.model import Plan
from tfbackend.plan.options import EffectiveOptions
from tfbackend.secrets import holds_secret, is_secret_variable
from tfbackend.state.locks import checkout_lock

_BUILDING = ("build", "run", "test", "coverage")
# These fetch repositories, but do not read the rc's `build` lines, and so would fetch them all again differently.
_WITHOUT_BUILD_OPTIONS = ("query", "fetch", "sync", "mod", "vendor")
_FOR_REPOSITORIES = re.compile(
    r"--(no)?(experimental_)?(override_(repository|module)|repository_cache|repo_contents_cache|distdir|registry"
    r"|downloader_config|repository_disable_download|credential_helper\w*|enable_(bzlmod|workspace)"
    r"|inject_repository|lockfile_mode|vendor_dir|repo_remote_exec|cc_shared_library)(=.*)?"
)


def run_bazel(job: Job, arguments: Sequence[str], listeners: Sequence[Listener]) -> int:
    if list(arguments) == ["--version"]:  # Bazel takes it only alone, with no startup option of ours.
        bazel = ensure_bazel(job)
        return process.attached([bazel.program, "--version"], cwd=job.tree.root, env=os.environ | bazel.environment)
    place = _place_of_command(arguments)
    command = "".join(arguments[place : place + 1])
    typed, after_flags = _split_at_dashes(arguments[place + 1 :])
    with checkout_lock(job.tree.root) as waited, contextlib.ExitStack() as during:
        if waited:
            job.refresh()
        plan, bazel = job.plan, ensure_bazel(job)
        configure(plan, job.checkout)
        job.cache.save()
        environment = plan.environment | bazel.environment
        defaults: list[str] = []  # What is typed overrides these.
        guards: list[str] = []  # These override what is typed, which could bring back a stale result.
        if command in _WITHOUT_BUILD_OPTIONS:
            defaults, secret_variables = _repository_options(plan)
            environment |= secret_variables
        if command in _BUILDING:
            Listeners(listeners, job.state.generated).notify(lambda listener: listener.on_bazel_command(plan))
            as_typed = plan._replace(options=EffectiveOptions([*plan.options.flags, *rc_syntax.flags(typed)]))
            guards = during.enter_context(guarding_against_staleness(as_typed, job.cache, lambda: True))
        during.enter_context(local_wheels_hidden(job.tree))
        words = [*bazel.command, *plan.rc.startup, *arguments[: place + 1], *defaults, *typed, *guards, *after_flags]
        return process.attached(words, cwd=job.tree.root, env=environment)


def query_labels(job: Job, expression: str) -> list[str]:
    with checkout_lock(job.tree.root), local_wheels_hidden(job.tree):
        plan, bazel = job.plan, ensure_bazel(job)
        configure(plan, job.checkout)
        flags, secret_variables = _repository_options(plan)
        command = [*bazel.command, *plan.rc.startup, "query", *flags, "--output=label", expression]
        environment = plan.environment | bazel.environment | secret_variables
        cure = "See that a rule in its BUILD file lists it."
        return process.require(
            command, "Bazel could not look the file up.", cure, cwd=job.tree.root, env=environment
        ).split()


def _place_of_command(arguments: Sequence[str]) -> int:
    """Where the command is, after any startup options."""
    return next((place for place, word in enumerate(arguments) if re.fullmatch(r"[a-z][a-z_-]*", word)), len(arguments))


def _split_at_dashes(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The words among which Bazel looks for its own flags, and the rest, from `--` on."""
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end:]


def _repository_options(plan: Plan) -> tuple[list[str], dict[str, str]]:
    """The build's options for repositories, and the variables that must stay off a command line."""
    flags = [flag for flag in plan.options.flags if _FOR_REPOSITORIES.fullmatch(flag) and not holds_secret(flag)]
    by_environment = {}
    for name, value in plan.options.variables.items():
        if is_secret_variable(name, value) or not plan.facts.bazel.gives_repo_env_to_every_command:
            by_environment[name] = value
        else:
            flags.append(f"--repo_env={name}={value}")
    return flags, by_environment
