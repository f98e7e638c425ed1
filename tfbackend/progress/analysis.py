"""Has Bazel analyse a plan, with no action run and the checkout's rc left as it is."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import console, process
from tfbackend.bazel.find import Bazel
from tfbackend.building.configure import prepare
from tfbackend.building.dist_wheels import local_wheels_hidden
from tfbackend.building.job import Job
from tfbackend.building.obtain_bazel import ensure_bazel
from tfbackend.diagnose.failures.explain import explain_text
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.errors import BackendError
from tfbackend.plan.model import Plan
from tfbackend.plan.rc import rc_outside
from tfbackend.progress.action_cache import ActionCache, Finished
from tfbackend.progress.action_graph import ACTIONS_OF, FILES_OF_TARGET, ActionGraph, Compile
from tfbackend.secrets import without_secrets
from tfbackend.state.locks import checkout_lock

_QUIET_AND_LOCAL = ("--color=no", "--curses=no", "--remote_cache=", "--remote_executor=")


class Analysis(NamedTuple):
    graph: ActionGraph
    compiles: list[Compile]
    finished: dict[str, Finished]  # What the output base holds, by output.
    execution_root: Path


def analyse(job: Job, targets: Sequence[str]) -> Analysis:
    if not job.plan.facts.bazel.describes_actions_in_json:
        raise BackendError("Bazel before 4 cannot be asked what a build would cost.", "Leave out --cost.")
    with checkout_lock(job.tree.root), console.live_status(lambda: "analysing", only_on_terminal=True):
        bazel = ensure_bazel(job)
        prepare(job.plan, job.checkout)
        job.cache.save()
        return ask_bazel(job.plan, bazel, targets)


def ask_bazel(plan: Plan, bazel: Bazel, targets: Sequence[str]) -> Analysis:
    """Analyse, in a checkout that the caller has locked and prepared."""
    tree = plan.facts.tree
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch, local_wheels_hidden(tree):
        rc = rc_outside(tree, plan.rc_text, Path(scratch, "bazelrc"))
        rc.path.write_text(_without_test_options(rc.text), encoding="utf-8", errors="surrogateescape")
        start = [*bazel.command, *rc.startup]
        environment = plan.environment | bazel.environment

        def ask(*arguments: str) -> str:
            result = process.capture([*start, *arguments], cwd=tree.root, env=environment)
            if not result.ok:
                raise _failure(result, plan)
            return result.stdout

        wanted = _as_query(targets)
        query = (*_QUIET_AND_LOCAL, f"--universe_scope={','.join(targets)}")
        graph = ActionGraph(
            ask("aquery", *query, "--output=jsonproto", "--noinclude_commandline", ACTIONS_OF.format(wanted))
        )
        files = ask("cquery", *query, "--output=starlark", f"--starlark:expr={FILES_OF_TARGET}", wanted).splitlines()
        execution_root = Path(ask("info", "execution_root").strip())
        actions = ActionCache()
        if process.stream([*start, "dump", "--action_cache"], actions.feed, cwd=tree.root, env=environment):
            raise BackendError(
                "Bazel could not list what it has built.", "Build, or run `tfbackend cache prune --all`."
            )
    return Analysis(graph, graph.compiles_for(files), actions.by_output, execution_root)


def _without_test_options(rc: str) -> str:
    """The rc less its `test` lines, which `cquery` inherits and would analyse everything again for."""
    return re.sub(r"^[ \t]*test[ \t].*", "", rc.replace("\\\n", ""), flags=re.MULTILINE)


def _as_query(targets: Sequence[str]) -> str:
    """Target patterns as a query: `//a/... -//a:b` is `set() + "//a/..." - "//a:b"`."""
    terms = [f'- "{target[1:]}"' if target.startswith("-") else f'+ "{target}"' for target in targets]
    return " ".join(["set()", *terms])


def _failure(result: process.Result, plan: Plan) -> BackendError:
    explanation = explain_text(
        without_secrets(result.stderr), InEffect(plan.facts.settings.shown(), plan.options.flags)
    )
    known = explanation.causes or explanation.first_error
    return BackendError(f"Bazel could not analyse the build.\n{explanation if known else explanation.tail}")
