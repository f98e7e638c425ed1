"""Says which exported variables a build takes, and which it does not though they look meant for it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

from tfbackend import console
from tfbackend.diagnose.findings import CheckContext, Finding, ok, warning
from tfbackend.plan.model import Plan
from tfbackend.plan.passthrough import OPTION_FOR, include_folders
from tfbackend.settings.configure_variables import LOCAL_ONLY, VARIABLES, Answer, answers
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.origins import Source

_INCLUDE_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FOLLOWS_THE_INTERPRETER = "Build with that Python, or name it in `python`."
# Bazel or the tree's rules would read these, and the plan decides them. What to use in the place of each:
_INSTEAD = {
    "HERMETIC_PYTHON_VERSION": _FOLLOWS_THE_INTERPRETER,
    "TF_PYTHON_VERSION": _FOLLOWS_THE_INTERPRETER,
    "ML_WHEEL_TYPE": "Set `wheel_type`.",
    "ML_WHEEL_BUILD_DATE": "Set `build_date`.",
    "ML_WHEEL_GIT_HASH": "Set `git_hash`.",
    "ML_WHEEL_VERSION_SUFFIX": "Set `version_suffix` or `label`.",
    "USE_PYWRAP_RULES": "Set `pywrap`.",
    "TEST_TMPDIR": "To move Bazel's outputs, set `state_dir`.",
}


def check_variables(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    yield from _decided_by_the_plan(plan)
    if plan.facts.tree.project.has_configure:
        yield from _answers_passed_over(plan)
    yield from _headers_for_hermetic(plan)
    if context.is_doctor:  # Such variables are set in every conda shell, so a build does not nag about them.
        yield from _unused(plan)
    if plan.facts.settings.env:
        yield ok(
            f"`env` passes {console.short_list(list(plan.facts.passthrough)) or 'nothing, since none of it is set'}."
        )


def _decided_by_the_plan(plan: Plan) -> Iterator[Finding]:
    environ, seen = plan.facts.host.environ, plan.options.variables
    for name, cure in _INSTEAD.items():
        exported = environ.get(name, "").strip()
        if exported and name not in plan.environment and seen.get(name) != exported:
            used = f"the build uses {seen[name]}" if seen.get(name) else "the build does not use it"
            yield warning(f"{name}={exported} is exported, but {used}.", f"{cure} Or unset it.")


def _answers_passed_over(plan: Plan) -> Iterator[Finding]:
    """The variables for ./configure that a setting overrules, or that this tree does not read."""
    settings, environ = plan.facts.settings, plan.facts.host.environ
    hermetic_cuda = plan.facts.tree.features.hermetic_cuda
    for answer in answers(environ, cuda=settings.cuda, rocm=settings.rocm, hermetic_cuda=hermetic_cuda):
        if not settings.came_from(answer.setting, Source.CONFIGURE_VARIABLE) and not _agrees(answer, plan):
            yield warning(
                f"{answer.variable}={environ[answer.variable].strip()} is exported, but `{answer.setting}` from "
                f"{settings.origins[answer.setting]} overrules it.",
                "Unset it, or remove the setting.",
            )
    for name in LOCAL_ONLY if settings.cuda and hermetic_cuda else ():
        if environ.get(name, "").strip() not in ("", "0"):
            setting = next(setting for setting, names in VARIABLES.items() if name in names)
            yield warning(
                f"{name} is exported, but a tree that downloads CUDA does not read it.",
                f"Set `{setting}`, or unset it.",
            )


def _agrees(answer: Answer, plan: Plan) -> bool:
    compiler = plan.toolchain.compiler
    if answer.setting == "compiler" and compiler:
        return answer.value == compiler.vendor or os.path.realpath(answer.value) == os.path.realpath(compiler.path)
    with contextlib.suppress(ValueError):
        return bool(
            DECLARATIONS[answer.setting].kind.parse(answer.value) == getattr(plan.facts.settings, answer.setting)
        )
    return False


def _headers_for_hermetic(plan: Plan) -> Iterator[Finding]:
    passed = plan.facts.passthrough
    folders = [passed[name] for name in _INCLUDE_PATHS if passed.get(name)]
    folders += include_folders(passed, "CPPFLAGS", "CFLAGS", "CXXFLAGS")
    if folders and plan.toolchain.hermetic:
        yield warning(
            f"`env` adds headers from {folders[0]}, and Bazel refuses those with the tree's hermetic compiler.",
            "Name your own in `compiler`.",
        )


def _unused(plan: Plan) -> Iterator[Finding]:
    environ = plan.facts.host.environ
    taken = {*plan.facts.passthrough, *plan.options.action_variables(environ)}
    names = (*OPTION_FOR, *_INCLUDE_PATHS, "LIBRARY_PATH")
    if unused := [name for name in names if environ.get(name, "").strip() and name not in taken]:
        yield warning(
            f"Set in this shell and unused by the build: {', '.join(unused)}.",
            f"If the build should have them, add them to `env`, as in env = {json.dumps(unused)}.",
        )
