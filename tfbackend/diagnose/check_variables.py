"""Warns of environment variables that look meant for the build, but that it overrules or ignores."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from tfbackend.console import short_list
from tfbackend.diagnose.findings import CheckContext, Finding, ok, warning
from tfbackend.plan.model import Plan
from tfbackend.plan.passthrough import OPTION_FOR, include_folders
from tfbackend.settings.configure import LOCAL_ONLY, VARIABLES, Answer, answers
from tfbackend.settings.model import DECLARATIONS, Source

_INCLUDE_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_CHOOSE_PYTHON = "Build with that Python, or name it in `python`."
# Variables that Bazel or the tree would read but the plan overrules, and what to do instead of exporting each.
_INSTEAD = {
    "HERMETIC_PYTHON_VERSION": _CHOOSE_PYTHON,
    "HERMETIC_PYTHON_VERSION_KIND": _CHOOSE_PYTHON,
    "TF_PYTHON_VERSION": _CHOOSE_PYTHON,
    "HERMETIC_REQUIREMENTS_LOCK": "This tree reads only its own requirements_lock file, so edit that.",
    "ML_WHEEL_TYPE": "Set `wheel_type`.",
    "ML_WHEEL_BUILD_DATE": "Set `build_date`.",
    "ML_WHEEL_GIT_HASH": "Set `git_hash`.",
    "ML_WHEEL_VERSION_SUFFIX": "Set `version_suffix` or `label`.",
    "USE_PYWRAP_RULES": "Set `pywrap`.",
    "TEST_TMPDIR": "To move Bazel's outputs, set `state_dir`.",
}


def check_variables(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    yield from _check_overruled(plan)
    if plan.facts.tree.project.has_configure:
        yield from _check_configure_variables(plan)
    yield from _check_include_paths(plan)
    if context.is_doctor:  # Such variables are set in every conda shell, so a build does not nag about them.
        yield from _check_unused(plan)
    if plan.facts.settings.env:
        yield ok(f"`env` passes {short_list(list(plan.facts.passthrough)) or 'nothing, since none of it is set'}.")


def _check_overruled(plan: Plan) -> Iterator[Finding]:
    environ, planned = plan.facts.host.environ, plan.options.variables
    for name, fix in _INSTEAD.items():
        exported = environ.get(name, "").strip()
        if exported and name not in plan.environment and planned.get(name) != exported:
            used = f"the build uses {planned[name]}" if planned.get(name) else "the build does not use it"
            yield warning(f"{name}={exported} is exported, but {used}.", f"{fix} Or unset it.")


def _check_configure_variables(plan: Plan) -> Iterator[Finding]:
    """Warn of variables for ./configure that a setting overrules, or that this tree does not read."""
    settings, environ = plan.facts.settings, plan.facts.host.environ
    hermetic_cuda = plan.facts.tree.features.hermetic_cuda
    for answer in answers(environ, cuda=settings.cuda, rocm=settings.rocm, hermetic_cuda=hermetic_cuda):
        if not settings.came_from(answer.setting, Source.CONFIGURE_VARIABLE) and not _agrees(answer, plan):
            yield warning(
                f"{answer.variable}={environ[answer.variable].strip()} is exported, but `{answer.setting}` from "
                f"{settings.origins[answer.setting]} overrules it.",
                "Unset it, or remove the setting.",
            )
    for name in LOCAL_ONLY:
        if settings.cuda and hermetic_cuda and environ.get(name, "").strip() not in ("", "0"):
            setting = next(setting for setting, names in VARIABLES.items() if name in names)
            fix = f"Set `{setting}`, or unset it."
            yield warning(f"{name} is exported, but a tree that downloads CUDA does not read it.", fix)


def _agrees(answer: Answer, plan: Plan) -> bool:
    compiler = plan.toolchain.compiler
    if answer.setting == "compiler" and compiler:
        return answer.value == compiler.vendor or os.path.realpath(answer.value) == os.path.realpath(compiler.path)
    try:
        exported = DECLARATIONS[answer.setting].kind.parse(answer.value)
    except ValueError:
        return False
    return bool(exported == getattr(plan.facts.settings, answer.setting))


def _check_include_paths(plan: Plan) -> Iterator[Finding]:
    passed = plan.facts.passthrough
    folders = [passed[name] for name in _INCLUDE_PATHS if passed.get(name)]
    folders += include_folders(passed, "CPPFLAGS", "CFLAGS", "CXXFLAGS")
    if folders and plan.toolchain.hermetic:
        yield warning(
            f"`env` adds headers from {folders[0]}, and Bazel refuses those with the tree's hermetic compiler.",
            "Name your own in `compiler`.",
        )


def _check_unused(plan: Plan) -> Iterator[Finding]:
    environ = plan.facts.host.environ
    taken = {*plan.facts.passthrough, *plan.options.action_variables(environ)}
    names = (*OPTION_FOR, *_INCLUDE_PATHS, "LIBRARY_PATH")
    if unused := [name for name in names if environ.get(name, "").strip() and name not in taken]:
        yield warning(
            f"Set in this shell and unused by the build: {', '.join(unused)}.",
            f"If the build should have them, add them to `env`, as in env = {json.dumps(unused)}.",
        )
