"""Keeps the disk cache from restoring compiles that read another text of a header which hides a generated one.

TensorFlow checks in a few headers, such as schema_generated.h, that its rules also generate. The rules declare the
generated one, so only that is in a compile's key, but the compiler finds the checked-in one first. If that alone
changes, Bazel redoes its readers, and the cache hands back the old objects. So the cache has a ledger of the text
that was read beside each generated text.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tfbackend import console
from tfbackend.bazel import disk_cache, outputs
from tfbackend.building.configure import output_folders
from tfbackend.building.system_headers import LEDGER_IN_DISK_CACHE, bypass_disk_cache
from tfbackend.files import digest_of, last_changed, read_stored, share_like_its_folder, write_if_changed
from tfbackend.plan.model import Plan

FORMAT = 1


class HidingHeaders:
    def __init__(self, plan: Plan, cache_folder: Path) -> None:
        self._plan = plan
        self._root = plan.facts.tree.root
        self._cache_folder = cache_folder
        self._path = cache_folder / LEDGER_IN_DISK_CACHE.format("hiding")

    def invalidate(self) -> list[str]:
        """Before a build, delete the readers of each header whose text is new to the cache. Return flags for it."""
        ledger = self._read() or {}
        present = {name: digest for name in ledger if (digest := digest_of(self._root / name))}
        changed = {name: digest for name, digest in present.items() if digest not in ledger[name].values()}
        if not changed:
            return []
        names = console.short_list(sorted(changed))
        # Bazel typed by hand may have restored them already.
        outputs.delete(outputs.of_readers(output_folders(self._plan), set(changed)))
        try:
            if disk_cache.evict_readers(self._cache_folder, set(changed)):
                console.announce(f"{names} changed, so the compiles that read it will be redone.")
            for name, digest in changed.items():
                ledger[name][digest] = digest  # Until it is known what it hides, if anything.
            self._write(ledger)
        except OSError as error:
            return bypass_disk_cache(self._cache_folder, names, error)
        return []

    def record(self, build_started: float, *, did_work: bool) -> None:
        """After a build, note the text that its compiles read."""
        ledger = self._read()
        if ledger is not None and not did_work:
            return
        ledger = ledger or {}
        for name, generated in self._hidden():
            digest = digest_of(self._root / name)
            texts = ledger.setdefault(name, {})
            texts.pop(digest, None)
            texts[digest_of(generated)] = digest if last_changed(self._root / name) < build_started else ""
        with contextlib.suppress(OSError):  # A read-only cache has gained no compile either.
            self._write(ledger)

    def _hidden(self) -> Iterator[tuple[str, Path]]:
        """Each generated header that has the name of a file in the checkout."""
        for bazel_out in output_folders(self._plan):
            yield from (each for each in outputs.generated_headers(bazel_out) if (self._root / each[0]).is_file())

    def _read(self) -> dict[str, dict[str, str]] | None:
        """For each header, the hash of the checked-in text by that of the generated one."""
        stored = read_stored(self._path, FORMAT, {"headers": dict})
        if stored is None:
            return None
        return {
            name: texts for name, texts in stored["headers"].items() if isinstance(texts, dict) and "\0" not in name
        }

    def _write(self, ledger: dict[str, dict[str, str]]) -> None:
        write_if_changed(self._path, json.dumps({"format": FORMAT, "headers": ledger}))
        share_like_its_folder(self._path)
