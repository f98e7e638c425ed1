"""Replaces our files in a folder that may also hold the user's. A manifest lists ours, and no other is touched."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import entries_below, read_stored, scratch_name, stays_inside, write_if_changed

FORMAT = 1


class ManagedFiles(NamedTuple):
    folder: Path
    manifest: str  # Its path in the folder.
    unlisted: Iterable[str] = ()  # What a release that kept no manifest would have put there.

    def names(self) -> set[str]:
        """Our files, as paths in the folder."""
        stored = read_stored(self.folder / self.manifest, FORMAT, {"files": list})
        listed = stored["files"] if stored else self.unlisted
        return {name for name in listed if isinstance(name, str) and stays_inside(name)}

    @contextlib.contextmanager
    def replaced(self, *, keep_earlier: bool = False) -> Iterator[Path]:
        """Yield a staging folder, whose files replace ours when the block ends.

        Nothing changes unless the block succeeds and no file of the user's is in the way.
        """
        earlier = self.names()
        with _staging_in(self.folder) as staging:
            yield staging
            staged = sorted(Path(path).relative_to(staging).as_posix() for path, _ in entries_below(staging))
            for name in staged:
                self._refuse_if_taken(name, earlier)
            self._write_manifest([*earlier, *staged])  # First, in case we are killed among the moves.
            for name in staged:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(staging / name, self.folder / name)
        if not keep_earlier:
            for name in earlier.difference(staged):
                self._delete(name)
            self._write_manifest(staged)

    def _refuse_if_taken(self, name: str, ours: set[str]) -> None:
        path = self.folder / name
        in_the_way = path
        while not os.path.lexists(in_the_way):
            in_the_way = in_the_way.parent
        if in_the_way == path:  # Only a file or a link of ours may be replaced.
            is_free = name in ours and (path.is_symlink() or not path.is_dir())
        else:
            is_free = in_the_way.is_dir()
        if not is_free:
            raise BackendError(
                f"{in_the_way} exists, and tfbackend did not put it there.", "Move it, or choose another folder."
            )

    def _write_manifest(self, names: Iterable[str]) -> None:
        manifest = json.dumps({"format": FORMAT, "files": sorted(set(names))}, indent=0)
        write_if_changed(self.folder / self.manifest, manifest)

    def _delete(self, name: str) -> None:
        """Delete a file, and the folders that this leaves empty."""
        with contextlib.suppress(OSError):
            (self.folder / name).unlink(missing_ok=True)
            for parent in list(Path(name).parents)[:-1]:
                (self.folder / parent).rmdir()


@contextlib.contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, and so on the same disk. A failure leaves no trace of either."""
    is_new = not folder.exists()
    try:
        with scratch_name(folder / "staging") as staging:
            staging.mkdir()
            yield staging
    except BaseException:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
