"""Guards a build against what Bazel does not notice: edits made while it runs, and headers that are in no key.

Bazel hashes a source before it runs an action. If the source changes in between, the result is filed under the old
hash, and comes back once the edit is undone. An option in the rc keeps such a result out of the caches, and `Edits`
takes it out of Bazel's outputs. A note is written before each build, so that a killed one is followed up too.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tfbackend import console
from tfbackend.bazel import outputs
from tfbackend.building.configure import output_folders
from tfbackend.building.hiding_headers import HidingHeaders
from tfbackend.building.system_headers import SystemHeaders
from tfbackend.files import last_changed, read_stored, short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache
from tfbackend.tree.sources import sources_written_since

FORMAT = 1


@contextlib.contextmanager
def guarding_against_staleness(plan: Plan, cache: Cache, did_work: Callable[[], bool]) -> Iterator[list[str]]:
    """Delete stale results before the build in the block, and afterwards record what it read and what was edited.

    It yields the flags that this build needs.
    """
    hiding = HidingHeaders(plan, plan.disk_cache) if plan.disk_cache else None
    ledgers: list[SystemHeaders | HidingHeaders] = [SystemHeaders(plan, cache), *([hiding] if hiding else [])]
    flags = [flag for ledger in ledgers for flag in ledger.invalidate()]
    edits = Edits(plan)
    edits.invalidate()
    started = edits.start()
    try:
        yield flags
    finally:
        # This must not cost the wheel, or hide the build's own error. The next build catches up, as after a kill.
        with contextlib.suppress(OSError):
            for ledger in ledgers:
                ledger.record(started, did_work=did_work())
            edits.record(started, did_work=did_work())
    if hiding:
        hiding.refuse_if_mismatched()


class _LastBuild(NamedTuple):
    started: float
    edited: list[str]  # The sources that were, or may have been, written while it ran.


class Edits:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._root = plan.facts.tree.root
        self._note = plan.facts.state.generated / f"unsettled-{short_hash(plan.facts.tree.state_key)}.json"

    def stale_outputs(self) -> set[Path]:
        """The outputs that the last build may have made from a source that was edited under it."""
        last = self._read_note()
        if last is None or not last.edited:
            return set()
        edited = {os.path.realpath(self._root / name) for name in last.edited}
        return {path for folder in output_folders(self._plan) for path in self._made_from(edited, folder, last.started)}

    def invalidate(self) -> None:
        """Before a build, delete the outputs that are stale."""
        outputs.delete(self.stale_outputs())
        self._note.unlink(missing_ok=True)

    def start(self) -> float:
        """Note that a build starts, and return the time by the clock that dates files, which lags the finer one."""
        self._write_note()
        return last_changed(self._note)

    def record(self, build_started: float, *, did_work: bool) -> None:
        """After a build, note what was edited under it. Its outputs stay for now, as it has yet to deliver them."""
        edited = self._edited_since(build_started) if did_work else []
        if not edited:
            self._note.unlink(missing_ok=True)
            return
        self._write_note(started=build_started, changed=edited)
        console.warn(
            f"{console.short_list(edited)} changed during the build, so its result may mix the old and the new. "
            "The next build redoes what could be affected."
        )

    def _write_note(self, **fields: object) -> None:
        toolchain = self._plan.facts.host.toolchain_hashes.compiling  # 0.2.0 ignores a note without it.
        note = {"format": FORMAT, "toolchain": toolchain, "checkout": str(self._root), **fields}
        write_if_changed(self._note, json.dumps(note))

    def _read_note(self) -> _LastBuild | None:
        if not self._note.exists():
            return None
        note = read_stored(self._note, FORMAT, {}) or {}
        started, edited = note.get("started"), note.get("changed")
        if not isinstance(started, float):
            started = last_changed(self._note)
        if isinstance(edited, list) and edited and all(isinstance(name, str) and "\0" not in name for name in edited):
            return _LastBuild(started, edited)
        # The build was killed, or its note is damaged. Any edit since its start may have been made while it ran.
        is_unpacked_again = note.get("checkout", str(self._root)) != str(self._root)  # As an sdist is for each build.
        return None if is_unpacked_again else _LastBuild(started, self._edited_since(started))

    def _edited_since(self, moment: float) -> list[str]:
        plan = self._plan
        places = (plan.facts.state.root, plan.disk_cache, plan.output_base, plan.facts.settings.offline)
        ours = {place for place in places if isinstance(place, Path)}
        edited = sources_written_since(self._root, moment, ours)
        for folder in self._local_dependencies():
            edited += [str(folder / name) for name in sources_written_since(folder, moment, ours)]
        return edited

    def _local_dependencies(self) -> list[Path]:
        """The folders outside the checkout that stand in for downloads, as when someone works on XLA or LLVM."""
        folders = set(self._plan.options.overrides(self._root).values())
        # Bazel links to a `local_repository`, but also to downloads. Only the former is a clone that someone edits.
        for bazel_out in output_folders(self._plan):
            links = (path for path in bazel_out.parents[2].glob("external/*") if path.is_symlink())
            folders.update(link for link in links if os.path.exists(link / ".git"))
        real = sorted({folder.resolve() for folder in folders if folder.is_dir()})
        return [folder for folder in real if not folder.is_relative_to(self._root)]

    def _made_from(self, sources: set[str], bazel_out: Path, moment: float) -> set[Path]:
        """The outputs since `moment` that may depend on these sources.

        Compiles are nearly all of the work, and each lists what it read. Any other action may have read anything.
        """

        @functools.cache
        def is_edited(path: str) -> bool:
            return outputs.resolve_input(path, self._root, bazel_out.parent) in sources

        written = set(outputs.written_since(bazel_out, moment))
        for path in list(filter(outputs.is_dependency_file, written)):
            if not any(map(is_edited, outputs.files_read(path))):
                written -= outputs.outputs_of_compile(path)
        return written
