"""Has Bazel run only some of a target's compiles, with the keys that they have in the whole build.

An object file is no target, so only an aspect can ask for one. The first aspect here lists every object below a
target, and Bazel keeps that between builds. The second picks from the list. Neither changes any action.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from tfbackend.bazel.events import CHOSEN_OBJECTS
from tfbackend.files import short_hash, write_if_changed
from tfbackend.plan.model import Plan

_REPOSITORY = "tfbackend_aspects"
_LIST = """\
Objects = provider(fields = ["all"])

def _own(target, ctx):
    if OutputGroupInfo not in target or not hasattr(target[OutputGroupInfo], "compilation_outputs"):
        return []
    sources = {}
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension in ("c", "cc", "cpp", "cxx", "C", "cu", "S", "s", "asm", "m", "mm"):
            sources.setdefault(source.basename.rpartition(".")[0], []).append(source.short_path)
    return [
        (source, object)
        for object in target[OutputGroupInfo].compilation_outputs.to_list()
        for source in sources.get(object.basename.rpartition(".")[0].removesuffix(".pic"), [])
    ]

def _list(target, ctx):
    below = []
    for name in dir(ctx.rule.attr):
        value = getattr(ctx.rule.attr, name, None)
        for each in value if type(value) in ("list", "dict") else [value]:
            if type(each) == "Target" and Objects in each:
                below.append(each[Objects].all)
    return [Objects(all = depset(_own(target, ctx), transitive = below))]

list_objects = aspect(_list, attr_aspects = ["*"], apply_to_generating_rules = True)
"""
_CHOOSE = """\
load(":list.bzl", "Objects", "list_objects")

_WANTED = {{name: None for name in {wanted}}}

def _choose(target, ctx):
    chosen = []
    for source, object in target[Objects].all.to_list():
        name = "@" + source.split("/", 2)[2] if source.startswith("../") else source
        if name in _WANTED and "-exec" not in object.root.path:
            chosen.append(object)
    return [OutputGroupInfo({group} = depset(chosen))]

choose_objects = aspect(_choose, requires = [list_objects], apply_to_generating_rules = True)
"""


def flags_to_compile_only(plan: Plan, sources: Iterable[str]) -> list[str]:
    """A source is named by its path in the checkout, or by `@` and its path in whichever other repository."""
    facts = plan.facts
    folder = facts.state.generated / f"aspects-{short_hash(facts.tree.state_key)}"
    wanted = json.dumps(sorted(sources), ensure_ascii=False)
    files = {"list.bzl": _LIST, "choose.bzl": _CHOOSE.format(wanted=wanted, group=CHOSEN_OBJECTS)}
    for name, text in (files | {"BUILD": "", "WORKSPACE": ""}).items():
        write_if_changed(folder / name, text)
    if facts.tree.dependencies.bzlmod and facts.bazel.injects_repositories:
        adding, repository = "inject_repository", f"@{_REPOSITORY}"
    else:
        adding, repository = "override_repository", f"@@{_REPOSITORY}"
    return [
        f"--{adding}={_REPOSITORY}={folder}",
        f"--aspects={repository}//:choose.bzl%choose_objects",
        f"--output_groups={CHOSEN_OBJECTS}",
        "--norun_validations",
    ]
