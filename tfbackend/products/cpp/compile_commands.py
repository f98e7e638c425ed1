"""Writes compile_commands.json, for clangd and other tools, from Bazel's analysis of a build."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfbackend import console
from tfbackend.bazel.outputs import resolve_input
from tfbackend.building.configure import prepare
from tfbackend.building.job import Job, ensure_bazel
from tfbackend.errors import BackendError
from tfbackend.files import atomically
from tfbackend.progress.analysis import asking_bazel, is_for_tool

NAME = "compile_commands.json"
# A path that starts at the execution root, alone or after its option. Each build replaces that folder's links.
_IN_EXECUTION_ROOT = re.compile(r"(-I|-iquote|-isystem|-include|-B|--?[\w-]+=)?((?:external|bazel-out)/.*)")
_FOR_OUTPUT = ("-o", "-MF")  # Each is followed by a file, which a tool must not write.
_NEEDLESS = re.compile(r"-MD|-frandom-seed=.*|-fno-canonical-system-headers")  # Clang refuses the last, GCC's.


def write_compile_commands(job: Job, targets: Sequence[str]) -> tuple[Path, int]:
    """Write the file in a checkout that the caller has locked, and return it with its number of sources."""
    plan, root = job.plan, job.tree.root
    if not plan.facts.bazel.describes_actions_in_json:
        raise BackendError("Bazel before 4 cannot list its commands.", "Leave out --compile-commands.")
    with console.live_status(lambda: "listing the compiles", only_on_terminal=True):
        bazel = ensure_bazel(job)
        prepare(plan, job.checkout)
        with asking_bazel(plan, bazel, targets) as questions:
            listing = questions.actions('mnemonic("CppCompile|ObjcCompile", deps({}))', "--noinclude_artifacts")
            execution_root = questions.execution_root()
    entries = list(_entries(json.loads(listing or "{}").get("actions", []), root, execution_root))
    with atomically(root / NAME) as scratch:
        scratch.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n", encoding="utf-8")
    return root / NAME, len(entries)


def _entries(actions: list[dict[str, Any]], root: Path, execution_root: Path) -> Iterator[dict[str, Any]]:
    """One for each source. A compile for the product is preferred to one for the build's own tools."""

    @functools.cache
    def lasting(argument: str) -> str:
        found = _IN_EXECUTION_ROOT.fullmatch(argument)
        return f"{found[1] or ''}{resolve_input(found[2], root, execution_root)}" if found else argument

    commands = [action["arguments"] for action in actions if {"-c", "-o"} <= set(action.get("arguments", ()))]
    seen = set()
    for command in sorted(commands, key=lambda command: is_for_tool(command[command.index("-o") + 1])):
        source = lasting(command[command.index("-c") + 1])
        if source not in seen:
            seen.add(source)
            arguments = [
                lasting(word)
                for before, word in zip(["", *command], command)
                if before not in _FOR_OUTPUT and word not in _FOR_OUTPUT and not _NEEDLESS.fullmatch(word)
            ]
            yield {"directory": str(root), "file": os.path.join(root, source), "arguments": arguments}
