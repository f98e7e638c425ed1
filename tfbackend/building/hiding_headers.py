"""Keeps the disk cache from restoring compiles that read another text of a header which hides a generated one.

TensorFlow checks in a few headers, such as schema_generated.h, that its rules also generate. The rules declare the
generated one, so only that is in a compile's key, but the compiler finds the checked-in one first. If that alone
changes, Bazel redoes its readers, and the cache hands back the old objects. So the cache has a ledger of the text
that was read beside each generated text.

Which text will be generated is not known beforehand. So a text that the ledger has is trusted, which lets two versions
share a cache, and the pair is checked after the build.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from tfbackend import console
from tfbackend.bazel import disk_cache, outputs
from tfbackend.building.configure import output_folders
from tfbackend.building.system_headers import LEDGER_IN_DISK_CACHE, bypass_disk_cache
from tfbackend.errors import BackendError
from tfbackend.files import digest_of, last_changed, read_stored, share_like_its_folder, write_if_changed
from tfbackend.plan.model import Plan

FORMAT = 1
# It stands for any generated text, from an eviction until a reader is compiled, and so outlasts a build that is killed.
_SINCE_EVICTION = "any"
_UNKNOWN = ""


class HidingHeaders:
    def __init__(self, plan: Plan, cache_folder: Path) -> None:
        self._plan = plan
        self._root = plan.facts.tree.root
        self._cache_folder = cache_folder
        self._path = cache_folder / LEDGER_IN_DISK_CACHE.format("hiding")
        self._is_bypassed = False
        self._mismatched: list[str] = []

    def changed(self) -> dict[str, str]:
        """Today's hash of each header whose readers in the cache have read another text."""
        changed = {}
        for name, texts in (self._read() or {}).items():
            trusted = [texts[_SINCE_EVICTION]] if _SINCE_EVICTION in texts else list(texts.values())
            if (digest := digest_of(self._root / name)) and digest not in trusted:
                changed[name] = digest
        return changed

    def outputs_of_readers(self, changed: Collection[str]) -> set[Path]:
        """These are stale too, since Bazel typed by hand may have restored them already."""
        return outputs.of_readers(output_folders(self._plan), set(changed)) if changed else set()

    def invalidate(self) -> list[str]:
        """Before a build, delete the compiles that are stale. Return the flags that keep a cache from restoring one."""
        changed = self.changed()
        if not changed:
            return []
        names, ledger = console.short_list(sorted(changed)), self._read() or {}
        outputs.delete(self.outputs_of_readers(changed))
        try:
            if disk_cache.evict_readers(self._cache_folder, set(changed)):
                console.announce(f"{names} changed, so the compiles that read it will be redone.")
            for name, digest in changed.items():
                ledger.setdefault(name, {})[_SINCE_EVICTION] = digest
            self._write(ledger)
        except OSError as error:  # The ledger stays as it is, so each build tries again.
            self._is_bypassed = True
            return bypass_disk_cache(self._cache_folder, names, error)
        return []

    def record(self, build_started: float, *, did_work: bool) -> None:
        """After a build, note the text that its compiles read."""
        stored = self._read()
        if self._is_bypassed or (stored is not None and not did_work):
            return
        ledger = stored or {}
        for name, generated_texts in self._hidden_from_compiles(0 if stored is None else build_started).items():
            texts, digest = ledger.setdefault(name, {}), digest_of(self._root / name)
            was_evicted = texts.pop(_SINCE_EVICTION, None) == digest
            if last_changed(self._root / name) >= build_started:
                texts[_SINCE_EVICTION] = _UNKNOWN
            elif was_evicted or all(texts.get(each, digest) == digest for each in generated_texts):
                texts |= dict.fromkeys(generated_texts, digest)
            else:
                texts[_SINCE_EVICTION] = _UNKNOWN
                self._mismatched.append(name)
        with contextlib.suppress(OSError):  # A read-only cache has gained no compile either.
            self._write(ledger)

    def refuse_if_mismatched(self) -> None:
        """Fail a build that paired a header of one version with the generated one of another."""
        if self._mismatched:
            raise BackendError(
                f"{self._cache_folder} gave compiles that read another text of {console.short_list(self._mismatched)}.",
                "Build again, which redoes only those. If that cache is not yours to change, set `disk_cache`.",
            )

    def _hidden_from_compiles(self, since: float) -> dict[str, set[str]]:
        """For each header that a compile since then has read, the hashes of the generated ones that it hid."""
        hidden: dict[str, set[str]] = {}
        for top in (top for bazel_out in output_folders(self._plan) for top in bazel_out.glob("*/bin")):
            unread = {name for name in outputs.generated_headers(top) if (self._root / name).is_file()}
            for path in filter(outputs.is_dependency_file, outputs.written_since(top, since) if unread else ()):
                for name in unread & outputs.files_read(path):
                    hidden.setdefault(name, set()).add(digest_of(top / name))
                    unread.remove(name)
                if not unread:
                    break
        return hidden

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
