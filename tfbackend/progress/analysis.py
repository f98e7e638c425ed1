"""Asks Bazel which compiles a build needs and which it has finished, with no action run and the rc left as it is."""

from __future__ import annotations

import collections
import contextlib
import json
import posixpath
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tfbackend import console, process
from tfbackend.bazel.find import Bazel
from tfbackend.bazel.outputs import resolve_input
from tfbackend.building.configure import local_wheels_hidden, prepare
from tfbackend.building.job import Job, ensure_bazel
from tfbackend.diagnose.failures.explain import explain_text
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.errors import BackendError
from tfbackend.plan.model import Plan
from tfbackend.plan.rc import rc_outside
from tfbackend.secrets import without_secrets
from tfbackend.state.locks import checkout_lock
from tfbackend.tree.sources import SOURCE_SUFFIXES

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
_HEADING = re.compile(r"\d+, (.+):|\d+ -> (.+)")  # In older Bazels, and in newer ones.
_QUIET_AND_LOCAL = ("--color=no", "--curses=no", "--remote_cache=", "--remote_executor=")


class Compile(NamedTuple):
    """Paths start at the execution root."""

    output: str
    key: str  # Bazel's hash of the command and its environment.
    source: str | None
    source_bytes: int | None = None  # Not known for a source that the build generates.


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
        names = tuple(f"/{stem}{suffix}" for suffix in SOURCE_SUFFIXES)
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


@dataclass
class Finished:
    key: str | None = None  # Newer Bazels do not print it.
    headers: list[str] = field(default_factory=list)  # Those that the compiler really read.


class ActionCache:
    """What an output base has finished, from the lines that `bazel dump --action_cache` prints."""

    def __init__(self) -> None:
        self.by_output: dict[str, Finished] = {}
        self._current = Finished()

    def feed(self, line: str) -> None:
        text = line.strip()
        if heading := _HEADING.fullmatch(text):
            self._current = self.by_output[heading[1] or heading[2]] = Finished()
        elif not line.startswith(" "):
            self._current = Finished()
        elif text.startswith("actionKey = "):
            self._current.key = text.removeprefix("actionKey = ")
        elif " =" not in text:
            self._current.headers.append(sys.intern(text))  # Thousands of compiles read the same ones.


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


class Questions(NamedTuple):
    """What can be asked of Bazel about a build of some targets."""

    plan: Plan
    start: list[str]  # Bazel and its startup options.
    environment: dict[str, str]
    targets: Sequence[str]

    def actions(self, query: str, *flags: str) -> str:
        """The JSON of an `aquery`, in which `{}` stands for the targets."""
        return self._query("aquery", "--output=jsonproto", *flags, query.format(_as_query(self.targets)))

    def files(self) -> list[str]:
        expression = f"--starlark:expr={FILES_OF_TARGET}"
        return self._query("cquery", "--output=starlark", expression, _as_query(self.targets)).splitlines()

    def execution_root(self) -> Path:
        return Path(self._ask("info", "execution_root").strip())

    def finished(self) -> dict[str, Finished]:
        actions, command = ActionCache(), [*self.start, "dump", "--action_cache"]
        if process.stream(command, actions.feed, cwd=self.plan.facts.tree.root, env=self.environment):
            raise BackendError(
                "Bazel could not list what it has built.", "Build, or run `tfbackend cache prune --all`."
            )
        return actions.by_output

    def _query(self, command: str, *arguments: str) -> str:
        return self._ask(command, *_QUIET_AND_LOCAL, f"--universe_scope={','.join(self.targets)}", *arguments)

    def _ask(self, *arguments: str) -> str:
        result = process.capture([*self.start, *arguments], cwd=self.plan.facts.tree.root, env=self.environment)
        if not result.ok:
            raise _failure(result, self.plan)
        return result.stdout


@contextlib.contextmanager
def asking_bazel(plan: Plan, bazel: Bazel, targets: Sequence[str]) -> Iterator[Questions]:
    """For a checkout that the caller has locked and prepared."""
    tree = plan.facts.tree
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch, local_wheels_hidden(tree):
        rc = rc_outside(tree, plan.rc_text, Path(scratch, "bazelrc"))
        rc.path.write_text(_without_test_options(rc.text), encoding="utf-8", errors="surrogateescape")
        yield Questions(plan, [*bazel.command, *rc.startup], plan.environment | bazel.environment, targets)


def ask_bazel(plan: Plan, bazel: Bazel, targets: Sequence[str]) -> Analysis:
    with asking_bazel(plan, bazel, targets) as questions:
        graph = ActionGraph(questions.actions(ACTIONS_OF, "--noinclude_commandline"))
        execution_root = questions.execution_root()
        compiles = [_sized(each, plan, execution_root) for each in graph.compiles_for(questions.files())]
        return Analysis(graph, compiles, questions.finished(), execution_root)


def _sized(needed: Compile, plan: Plan, execution_root: Path) -> Compile:
    if needed.source and not needed.source.startswith("bazel-out/"):
        with contextlib.suppress(OSError):
            source = resolve_input(needed.source, plan.facts.tree.root, execution_root)
            return needed._replace(source_bytes=Path(source).stat().st_size)
    return needed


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
