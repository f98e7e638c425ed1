"""Has Bazel run only some of a target's compiles, with the keys that they have in the whole build.

An object file is no target, so only an aspect can ask for one. The first aspect here lists every object below a
target, and Bazel keeps that between builds. The second picks from the list. Neither changes any action.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from tfbackend.bazel.events import CHOSEN_OBJECTS
from tfbackend.files import short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.tree.sources import SOURCE_SUFFIXES

_REPOSITORY = "tfbackend_aspects"
_LIST = """\
load(":suffixes.bzl", "SOURCE_SUFFIXES")

Objects = provider(fields = ["all"])

def _own(target, ctx):
    if OutputGroupInfo not in target or not hasattr(target[OutputGroupInfo], "compilation_outputs"):
        return []
    sources = {}
    for source in getattr(ctx.rule.files, "srcs", []):
        if "." + source.extension in SOURCE_SUFFIXES:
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
_BY_SOURCE = """\
def _chosen(objects):
    for_target = [(source, object) for source, object in objects if "-exec" not in object.root.path]
    return [object for source, object in for_target if _name(source) in WANTED]

def _name(source):
    return "@" + source.split("/", 2)[2] if source.startswith("../") else source
"""
# The list has a library before those that use it, so the first objects of a kind need the least to be built first.
_FIRST_OF_EACH_KIND = """\
def _chosen(objects):
    by_kind = {}
    for source, object in objects:
        if object.path in WANTED:
            by_kind.setdefault((WANTED[object.path], source.rpartition(".")[2]), []).append(object)
    return [object for of_one_kind in by_kind.values() for object in of_one_kind[:2]]
"""
_CHOOSE = """\
load(":list.bzl", "Objects", "list_objects")

WANTED = {wanted}

{rule}
def _choose(target, ctx):
    return [OutputGroupInfo({group} = depset(_chosen(target[Objects].all.to_list())))]

choose_objects = aspect(_choose, requires = [list_objects], apply_to_generating_rules = True)
"""


def flags_to_compile_only(plan: Plan, sources: Iterable[str]) -> list[str]:
    """A source is named by its path in the checkout, or by `@` and its path in whichever other repository."""
    return _flags(plan, _BY_SOURCE, dict.fromkeys(sources, ""))


def flags_to_compile_samples(plan: Plan, kinds: Mapping[str, str]) -> list[str]:
    """`kinds` has the objects to choose from, each with its kind. Two of each kind and language are made."""
    return _flags(plan, _FIRST_OF_EACH_KIND, kinds)


def _flags(plan: Plan, rule: str, wanted: Mapping[str, str]) -> list[str]:
    facts = plan.facts
    folder = facts.state.generated / f"aspects-{short_hash(facts.tree.state_key)}"
    table = json.dumps(wanted, ensure_ascii=False, sort_keys=True, indent=4)
    files = {
        "suffixes.bzl": f"SOURCE_SUFFIXES = {json.dumps(SOURCE_SUFFIXES)}\n",
        "list.bzl": _LIST,
        "choose.bzl": _CHOOSE.format(wanted=table, rule=rule, group=CHOSEN_OBJECTS),
    }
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
