"""Stops a build that a known defect of its tree would fail. `defects.toml` has the defects, and explains its keys."""

from __future__ import annotations

import fnmatch
import functools
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Union

from packaging.specifiers import SpecifierSet

from tfbackend.about import PACKAGE
from tfbackend.diagnose.findings import CheckContext, Finding, error, warning
from tfbackend.diagnose.trial_compile import Program, cpp_flags, instruction_sets, try_compile
from tfbackend.plan.model import Plan
from tfbackend.plan.toolchain import host_clang, runs_nvcc
from tfbackend.settings.pyproject import parse_toml
from tfbackend.versions import Numbers, dotted, numbers

Trait = Union[Numbers, list[str]]  # A version, which is empty if there is no such thing, or a list of words.
_LIBSTDCXX = Program("release.cc", "#include <cstddef>\nRELEASE _GLIBCXX_RELEASE\n")


class Marker(NamedTuple):
    paths: Sequence[str]
    contains: Sequence[str] = ()
    contains_any: Sequence[str] = ("",)
    lacks: Sequence[str] = ()

    def is_in(self, root: Path) -> bool:
        path = next((root / name for name in self.paths if (root / name).is_file()), None)
        if path is None:
            return False
        text = path.read_text("utf-8", "replace")
        has_all = all(each in text for each in self.contains) and any(each in text for each in self.contains_any)
        return has_all and not any(each in text for each in self.lacks)


class Defect(NamedTuple):
    problem: str
    fix: str
    source: str
    markers: list[Marker]
    when: Mapping[str, str]
    unless: Mapping[str, str] = {}
    certain: bool = True


@functools.cache
def defects() -> list[Defect]:
    tables = parse_toml((PACKAGE / "diagnose/defects.toml").read_text("utf-8"))["defect"]
    return [Defect(**table | {"markers": [Marker(**each) for each in table["markers"]]}) for table in tables]


def check_defects(context: CheckContext) -> Iterator[Finding]:
    def holds(condition: tuple[str, str]) -> bool:
        name, expected = condition
        trait = TRAITS[name](context)
        if isinstance(trait, list):
            return any(fnmatch.fnmatchcase(word, expected) for word in trait)
        return bool(trait) and SpecifierSet(expected).contains(dotted(trait))

    tree = context.plan.facts.tree
    for defect in defects() if tree.features.full_size else ():
        is_in_tree = all(marker.is_in(tree.root) for marker in defect.markers)
        if is_in_tree and all(map(holds, defect.when.items())) and not any(map(holds, defect.unless.items())):
            report = error if defect.certain and context.packs_wheel else warning
            yield report(f"{defect.problem} ({defect.source})", defect.fix)


def _uses(plan: Plan) -> list[str]:
    variables = plan.options.variables
    used = {
        "nvcc": runs_nvcc(plan.facts, plan.toolchain),
        "openmp": "--define=build_with_openmp=true" in plan.options,
        "pywrap": variables.get("USE_PYWRAP_RULES"),
        "local nccl": variables.get("TF_NCCL_VERSION"),
        "system libs under bzlmod": plan.system_libs and plan.facts.tree.dependencies.bzlmod,
    }
    return [name for name, is_used in used.items() if is_used]


def _gcc(plan: Plan) -> Numbers:
    compiler = plan.toolchain.compiler
    return compiler.version if compiler and compiler.vendor == "gcc" else ()


def _clang(plan: Plan) -> Numbers:
    major = host_clang(plan.facts, plan.toolchain)
    return (major,) if major else ()


def _libstdcxx(context: CheckContext) -> Numbers:
    compiler = context.plan.toolchain.compiler
    if compiler is None or context.plan.facts.host.system != "linux":
        return ()
    command = [compiler.path, *cpp_flags(context.plan), "-E", "-P", _LIBSTDCXX.name]
    return numbers(try_compile(context, _LIBSTDCXX, command).stdout.rpartition("RELEASE ")[2])


def _instruction_sets(context: CheckContext) -> list[str]:
    compiler, flags = context.plan.toolchain.compiler, [each for each in cpp_flags(context.plan) if each[:2] == "-m"]
    return list(instruction_sets(context, compiler, flags)) if compiler and flags else []


TRAITS: dict[str, Callable[[CheckContext], Trait]] = {
    "system": lambda context: [context.plan.facts.host.system],
    "architecture": lambda context: [context.plan.facts.host.architecture],
    "uses": lambda context: _uses(context.plan),
    "flag": lambda context: list(context.plan.options.flags),
    "system_lib": lambda context: context.plan.system_libs,
    "instruction_set": _instruction_sets,
    "cuda": lambda context: context.plan.toolchain.cuda_version,
    "gcc": lambda context: _gcc(context.plan),
    "clang": lambda context: _clang(context.plan),
    "libstdcxx": _libstdcxx,
    "macos": lambda _: numbers(platform.mac_ver()[0]),
}
