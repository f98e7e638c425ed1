"""Reads what a build made from Bazel's build events. Its output folders also hold files from earlier builds."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from tfbackend.errors import BackendError

MAX_EVENT_BYTES = 64 << 20
_WANTED = (b'"namedSet"', b'"targetCompleted"', b'"workspace"')


class Output(NamedTuple):
    path: Path
    name: str  # Its path below bazel-bin.
    label: str = ""  # The target that it is an output of.

    @property
    def is_generated(self) -> bool:
        return "bazel-out" in self.path.parts

    @property
    def bazel_bin(self) -> Path:
        """The folder that the `bazel-bin` link would lead to."""
        return self.path.parents[self.name.count("/")]


class Built(NamedTuple):
    outputs: list[Output]
    execution_root: Path | None

    def of(self, targets: Iterable[str]) -> Built:
        """The part that these labels made."""
        wanted = set(map(_in_full, targets))
        return self._replace(outputs=[output for output in self.outputs if _in_full(output.label) in wanted])

    @property
    def bazel_bin(self) -> Path | None:
        return next((output.bazel_bin for output in self.outputs if output.is_generated), None)

    @property
    def output_base(self) -> Path | None:
        return self.execution_root.parent.parent if self.execution_root else None


def read_events(path: Path) -> Built:
    try:
        return _read(path)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise BackendError("Bazel's build events cannot be read.", "Build again. Finished work is kept.") from None


def _read(path: Path) -> Built:
    root = None
    sets = {}  # Sets of files, which nest, by their id.
    defaults: dict[str, list[Any]] = {}  # The sets that hold each target's default outputs.
    for event in _events(path):
        if "workspaceInfo" in event:
            root = Path(event["workspaceInfo"]["localExecRoot"])
        elif "namedSetOfFiles" in event:
            sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        elif event.get("completed", {}).get("success") and not event["id"]["targetCompleted"].get("aspect"):
            groups = event["completed"].get("outputGroup", [])
            its_sets = defaults.setdefault(event["id"]["targetCompleted"].get("label", ""), [])
            its_sets += [inner for group in groups if group["name"] == "default" for inner in group.get("fileSets", [])]
    outputs = [
        Output(_local_path(file, root), file["name"], label)
        for label, its_sets in defaults.items()
        for file in _files_in(its_sets, sets)
    ]
    return Built(list(dict.fromkeys(outputs)), root)


def _files_in(start: list[Any], sets: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending, seen = collections.deque(start), set()
    while pending:
        number = pending.popleft()["id"]
        if number not in seen:
            seen.add(number)
            pending += sets.get(number, {}).get("fileSets", [])
            yield from sets.get(number, {}).get("files", [])


def _in_full(label: str) -> str:
    """One spelling for a label: `//a/b` is `//a/b:b`, and Bazel may double the `@` or add it to our own."""
    label = f"//{label}" if label.startswith(":") else label.lstrip("@")
    return label if ":" in label else f"{label}:{label.rpartition('/')[2]}"


def _events(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as stream:
        while line := stream.readline(MAX_EVENT_BYTES):
            if line.startswith(b'{"id"') and any(key in line[:32] for key in _WANTED):
                yield json.loads(line)


def _local_path(file: dict[str, Any], root: Path | None) -> Path:
    """Where an output is on this machine. Its URI is the last resort, since that may name a remote cache."""
    if root and file.get("pathPrefix"):
        return root.joinpath(*file["pathPrefix"], file["name"])
    path = unquote(urlsplit(file["uri"]).path)
    has_drive = path[2:3] == ":"  # As in /C:/outputs.
    return Path(path[1:] if has_drive else path)
