"""Guards a build against what Bazel does not notice: edits made while it runs, and changed system headers.

Bazel hashes a source before it runs an action. If the source changes in between, the result is filed under the old
hash, and comes back once the edit is undone. An option in the rc keeps such a result out of the caches, and `Edits`
takes it out of Bazel's outputs. A note is written before each build, so that a killed one is followed up too.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tfbackend import console, rc_syntax
from tfbackend.bazel import outputs
from tfbackend.building.configure import output_folders
from tfbackend.building.system_headers import SystemHeaders
from tfbackend.files import last_changed, read_stored, short_hash, write_if_changed
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache
from tfbackend.tree.sources import sources_written_since

FORMAT = 1


@contextlib.contextmanager
def guarding_against_staleness(
    plan: Plan, cache: Cache, did_work: Callable[[], bool], typed_flags: Sequence[str] = ()
) -> Iterator[list[str]]:
    """Delete stale results before the build in the block, and record afterwards what could make its own stale.

    It yields the flags that this build needs.
    """
    headers, edits = SystemHeaders(plan, cache), Edits(plan, typed_flags)
    read_changed_header = headers.invalidate()
    edits.invalidate()
    started = edits.start()

    def record() -> None:
        headers.record(started, did_work=did_work())
        edits.record(started, did_work=did_work())

    try:
        # A remote cache would hand back what has just been deleted.
        yield ["--noremote_accept_cached"] if read_changed_header and headers.has_remote_cache else []
    except BaseException:
        with contextlib.suppress(OSError):  # The next build catches up, and this one's own error says more.
            record()
        raise
    record()


class Edits:
    def __init__(self, plan: Plan, typed_flags: Sequence[str] = ()) -> None:
        self._plan = plan
        self._root = plan.facts.tree.root
        self._flags = [*plan.options.flags, *typed_flags]
        self._note = plan.facts.state.generated / f"unsettled-{short_hash(plan.facts.tree.state_key)}.json"

    def stale_outputs(self) -> set[Path]:
        """The outputs that the last build may have made from a source that was edited under it."""
        note = read_stored(self._note, FORMAT, {})
        if note is None:
            return set()
        started = note.get("started") or last_changed(self._note)
        # A build that was killed has listed none, and any edit since its start may have been made while it ran.
        names = note.get("changed") or self._edited_since(started)
        edited = {os.path.realpath(self._root / name) for name in names}
        folders = output_folders(self._plan) if edited else []
        return {path for folder in folders for path in self._made_from(edited, folder, started)}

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
        write_if_changed(self._note, json.dumps({"format": FORMAT, "toolchain": toolchain, **fields}))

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
        options = ("override_repository", "override_module", "inject_repository")
        paths = [value.partition("=")[2] for option in options for value in rc_syntax.values(self._flags, option)]
        folders = {self._root / os.path.expanduser(path.replace("%workspace%", ".")) for path in paths if path}
        real = sorted(folder.resolve() for folder in folders if folder.is_dir())
        return [folder for folder in real if self._root not in folder.parents]

    def _made_from(self, sources: set[str], bazel_out: Path, moment: float) -> set[Path]:
        """Compiles are nearly all of the work, and each lists what it read. Any other action may have read anything."""

        @functools.cache
        def is_edited(path: str) -> bool:
            return outputs.real_place(path, self._root, bazel_out.parent) in sources

        written = set(outputs.written_since(bazel_out, moment))
        for path in list(filter(outputs.is_dependency_file, written)):
            if not any(map(is_edited, outputs.files_read(path))):
                written -= outputs.outputs_of_compile(path)
        return written
