"""Follows up what Bazel does not: sources that changed under a build, and the system headers that it read.

Bazel hashes a source before it runs an action. If the source changes in between, the result is filed under the old
hash, and comes back once the edit is undone. An option in the rc keeps such a result out of the caches. This module
takes it out of Bazel's outputs. What is owed is written down first, so that a killed build leaves it to the next.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from tfbackend import console
from tfbackend.bazel import outputs
from tfbackend.files import last_changed, short_hash, write_if_changed
from tfbackend.formats import read_stored
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache
from tfbackend.state.system_headers import SystemHeaders
from tfbackend.tree.changes import changed_after

FORMAT = 1


class Staleness:
    def __init__(self, plan: Plan, cache: Cache) -> None:
        self._plan = plan
        self._cache = cache
        self._note = plan.facts.state.generated / f"unsettled-{short_hash(plan.facts.tree.state_key)}.json"

    def settle_last_build(self) -> bool:
        """Do what the last build left owing. Return whether it left anything, since a plan may then be out of date."""
        owed = read_stored(self._note, FORMAT, {"toolchain": str})
        if owed is None:
            return False
        started = owed.get("started") or last_changed(self._note)
        changed = owed.get("changed")
        if changed is None:  # It was killed, so any edit since its start may have been made while it ran.
            self._note_headers(owed["toolchain"], started)
            changed = self._changed_sources(started)
        if changed:
            for folder in self._output_folders():
                outputs.forget_made_from(changed, folder, started)
        self._note.unlink()
        return True

    @contextlib.contextmanager
    def watching(self, did_work: Callable[[], bool]) -> Iterator[None]:
        """Look after the build in the block."""
        owed = {"format": FORMAT, "toolchain": self._plan.facts.host.toolchain_hashes.compiling}
        write_if_changed(self._note, json.dumps(owed))
        started = last_changed(self._note)  # By the clock that dates files, which lags the finer one.
        try:
            yield
        except BaseException:
            with contextlib.suppress(OSError):  # The note stays, and the build's own error says more.
                self._look_back(owed, started)
            raise
        if did_work():
            self._look_back(owed, started)
        else:
            self._note.unlink()

    def _look_back(self, owed: dict[str, object], started: float) -> None:
        self._note_headers(self._plan.facts.host.toolchain_hashes.compiling, started)
        changed = self._changed_sources(started)
        if not changed:
            self._note.unlink()
            return
        # The outputs stay until the next build, since this one has yet to deliver them.
        write_if_changed(self._note, json.dumps(owed | {"started": started, "changed": changed}))
        console.warn(
            f"{console.short_list(changed)} changed during the build, so its result may mix the old and the new. "
            "The next build redoes what could be affected."
        )

    def _changed_sources(self, started: float) -> list[str]:
        plan = self._plan
        ours = {plan.facts.state.root, plan.disk_cache, plan.output_base, plan.facts.settings.offline}
        return changed_after(plan.facts.tree.root, started, {path for path in ours if isinstance(path, Path)})

    def _note_headers(self, toolchain: str, started: float) -> None:
        facts = self._plan.facts
        if not toolchain:  # A hermetic one brings its own.
            return
        read: set[str] = set()
        for folder in self._output_folders():
            for listing in filter(outputs.is_list_of_inputs, outputs.written_since(folder, started)):
                read |= outputs.inputs_listed_in(listing)
        tracked_by_bazel = (f"{facts.tree.root}/", f"{facts.state.outputs}/", "/proc/")
        from_system = {path for path in read if path.startswith("/") and not path.startswith(tracked_by_bazel)}
        standard = (
            facts.host.toolchain_hashes.standard_headers if toolchain == facts.host.toolchain_hashes.compiling else ()
        )
        SystemHeaders(facts.state, toolchain, self._cache).note(from_system.difference(standard), started)

    def _output_folders(self) -> list[Path]:
        if self._plan.output_base:
            return list(self._plan.output_base.glob("execroot/*/bazel-out"))
        links = (path.resolve() for path in self._plan.facts.tree.root.glob("*out") if path.is_symlink())
        return [folder for folder in links if folder.name == "bazel-out"]
