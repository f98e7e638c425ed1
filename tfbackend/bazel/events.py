"""Reads what a build made from Bazel's build events. Its output folders also hold files from earlier builds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from tfbackend.errors import BackendError

MAX_EVENT_BYTES = 64 << 20
_WANTED = (b'"namedSet"', b'"targetCompleted"', b'"workspace"')


class Output(NamedTuple):
    path: Path
    name: str  # Its path below bazel-bin.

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
    pending = []  # Those that hold the targets' default outputs.
    for event in _events(path):
        if "workspaceInfo" in event:
            root = Path(event["workspaceInfo"]["localExecRoot"])
        elif "namedSetOfFiles" in event:
            sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
        elif event.get("completed", {}).get("success") and not event["id"]["targetCompleted"].get("aspect"):
            groups = event["completed"].get("outputGroup", [])
            pending += [inner for group in groups if group["name"] == "default" for inner in group.get("fileSets", [])]
    outputs = []
    while pending:
        files = sets.pop(pending.pop(0)["id"], {})
        pending += files.get("fileSets", [])
        outputs += [Output(_local_path(file, root), file["name"]) for file in files.get("files", [])]
    return Built(list(dict.fromkeys(outputs)), root)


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
