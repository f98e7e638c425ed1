"""The compiles that a build needs, from the action graph that `bazel aquery` prints."""

from __future__ import annotations

import collections
import json
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# For `bazel cquery`: the files that building a target makes, which `aquery` does not tell from its other outputs.
FILES_OF_TARGET = (
    '"\\n".join([file.path for file in target.files.to_list()] + '
    "[file.path for file in (target.default_runfiles.files.to_list() if target.default_runfiles else [])])"
)
# `aquery` stops with "build interrupted" at a template that has yet to be generated. The others lead to no compile,
# and their keys are slow to work out.
_LEFT_OUT = "TemplateExpand|FileWrite|SourceSymlinkManifest|SymlinkTree|RepoMappingManifest|CcStrip"
ACTIONS_OF = f'mnemonic("^(?!({_LEFT_OUT})$).*", deps({{}}))'
_COMPILES = ("CppCompile", "ObjcCompile")
_MAKE_TOOLS = (*_COMPILES, "CppLink", "CppArchive", "Middleman", "RunfilesTree")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".inc", ".def")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".C", ".cu", ".S", ".s", ".asm", ".m", ".mm")


class Compile(NamedTuple):
    """Paths start at the execution root."""

    output: str
    key: str  # Bazel's hash of the command and its environment.
    source: str | None


def is_for_tool(output: str) -> bool:
    """Whether an object is part of a program that the build itself runs."""
    configuration = output.rpartition("bazel-out/")[2].partition("/")[0]
    return "exec" in configuration or configuration == "host"


class ActionGraph:
    def __init__(self, aquery_json: str) -> None:
        graph = json.loads(aquery_json or "{}")
        fragments = {fragment["id"]: fragment for fragment in graph.get("pathFragments", [])}
        self._paths = {each["id"]: _path(each["pathFragmentId"], fragments) for each in graph.get("artifacts", [])}
        self._sets = {each["id"]: each for each in graph.get("depSetOfFiles", [])}
        actions = graph.get("actions", [])
        self._makers = {self._paths[output]: action for action in actions for output in action.get("outputIds", [])}
        self._sources: dict[str, frozenset[str]] = {}
        self.declared = sum(action["mnemonic"] in _COMPILES for action in actions)

    def compiles_for(self, files: Iterable[str]) -> list[Compile]:
        """The compiles that lead to these files.

        That is about half of those declared: each library offers its objects with and without -fPIC.
        """
        # Bazel 7 shows no header among the inputs of a compile that has yet to run, so each generated one counts.
        pending = [*files, *(path for path in self._makers if path.endswith(_HEADER_SUFFIXES))]
        needed, seen_sets = {}, set[int]()
        while pending:
            action = self._makers.get(pending.pop())
            if action and (output := self._paths[action["outputIds"][0]]) not in needed:
                needed[output] = action
                pending += self._inputs(action, seen_sets)
        return [self._compile(action) for action in needed.values() if action["mnemonic"] in _COMPILES]

    def sources_of(self, path: str) -> frozenset[str]:
        """A source file itself, or those that a generated file is made from, less those of its generator."""
        if path not in self._sources:
            action = self._makers.get(path)
            if not path.startswith("bazel-out/"):
                self._sources[path] = frozenset([path])
            elif action is None or action["mnemonic"] in _MAKE_TOOLS:
                self._sources[path] = frozenset()
            else:
                self._sources[path] = frozenset().union(*map(self.sources_of, self._inputs(action, set())))
        return self._sources[path]

    def _compile(self, action: dict[str, Any]) -> Compile:
        output = self._paths[action.get("primaryOutputId") or action["outputIds"][0]]
        stem = posixpath.splitext(posixpath.basename(output))[0].removesuffix(".pic")
        names = tuple(f"/{stem}{suffix}" for suffix in _SOURCE_SUFFIXES)
        source = next((path for path in self._inputs(action, set()) if f"/{path}".endswith(names)), None)
        return Compile(output, action["actionKey"], source)

    def _inputs(self, action: dict[str, Any], seen_sets: set[int]) -> Iterator[str]:
        """An action's inputs, nearest first. Sets of files nest and are shared, so those seen are passed over."""
        pending = collections.deque(action.get("inputDepSetIds", []))
        while pending:
            number = pending.popleft()
            if number not in seen_sets:
                seen_sets.add(number)
                files = self._sets[number]
                yield from (self._paths[artifact] for artifact in files.get("directArtifactIds", []))
                pending += files.get("transitiveDepSetIds", [])


def _path(number: int | None, fragments: dict[int, dict[str, Any]]) -> str:
    parts = []
    while number:
        parts.append(fragments[number]["label"])
        number = fragments[number].get("parentId")
    return "/".join(reversed(parts))
