"""Where things live in the state folder. Everything is under `v1`, which is the layout's format version."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tfbackend.errors import BackendError
from tfbackend.files import PRIVATE_FOLDER, atomically, is_writable, sha256, write_if_changed

LAYOUT = "v1"
_HASH = "[0-9a-f]{16}"
# `state_dir` may name a folder that holds other things, so only what has one of these names is ours to delete.
_OUR_NAMES = {
    "bazel": r"\d+\.\d+\.\d+(rc\d+)?",
    "builds": r"\d{8}-\d{6}(\.\d{3}-\d+)?",
    "containers": f"(runtime-)?{_HASH}",
    "downloads": "content_addressable|contents",
    "prebuilt": _HASH,
    "pythons": rf"((cp\w+|pip)-{_HASH}|patchelf|protoc)(\.lock)?",
    "test-logs": _HASH,
    "_": "install|cache|[0-9a-f]{32}",
}


def managed_entries(folder: Path) -> list[Path]:
    """What tfbackend or its Bazel put in one of the state's folders, in the order of the names."""
    return [path for path in sorted(folder.glob("*")) if re.fullmatch(_OUR_NAMES[folder.name], path.name)]


class State(NamedTuple):
    root: Path
    outputs: Path  # Bazel's output bases, one for each workspace.
    is_fallback: bool = False  # It is among the temporary files, since the home folder cannot be written.

    @classmethod
    def locate(cls, state_dir: Path | None) -> State:
        if state_dir:
            return cls(state_dir / LAYOUT, state_dir / LAYOUT / "outputs")
        root = platformdirs.user_cache_path("tfbackend", appauthor=False) / LAYOUT
        if os.name == "nt":
            # MSVC cannot open paths beyond 260 characters, and TensorFlow's own take most of them.
            return cls(root, Path(os.environ.get("SYSTEMDRIVE", "C:") + "/tfb"))
        if not is_writable(root) and (fallback := _fallback_folder()):
            return cls(fallback / LAYOUT, fallback / LAYOUT / "outputs", is_fallback=True)
        return cls(root, root / "outputs")

    def create(self) -> None:
        try:
            if self.is_fallback:
                self.root.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
            if not (self.root / ".gitignore").exists():
                write_if_changed(self.root / ".gitignore", "*\n")
        except OSError as error:
            raise BackendError(
                f"The state folder {self.root.parent} cannot be written: {error.strerror}.",
                "Set `state_dir` (or TFBUILD_STATE_DIR) to a folder that you can write, on a large disk.",
            ) from None

    @property
    def bazels(self) -> Path:
        return self.root / "bazel"

    @property
    def builds(self) -> Path:
        return self.root / "builds"

    @property
    def containers(self) -> Path:
        return self.root / "containers"

    @property
    def disk_cache(self) -> Path:
        return self.root / "disk-cache"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def generated(self) -> Path:
        return self.root / "generated"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def prebuilt(self) -> Path:
        return self.root / "prebuilt"

    @property
    def pythons(self) -> Path:
        return self.root / "pythons"

    @property
    def rescued(self) -> Path:
        return self.root / "rescued"

    @property
    def test_logs(self) -> Path:
        return self.root / "test-logs"

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def unpacked_bazels(self) -> Path:
        return self.outputs / "_"


def _fallback_folder() -> Path | None:
    """A folder of this user's own. Anyone can take its name, and what is in it gets run."""
    if sys.platform == "win32":
        return None
    folder = Path(tempfile.gettempdir(), f"tfbackend-state-{os.getuid()}")
    is_anothers = os.path.lexists(folder) and folder.lstat().st_uid != os.getuid()
    return None if is_anothers else folder


def rescue(wheel: Path, state: State) -> Path:
    """Keep a wheel that could not be delivered. Nothing replaces one, so a namesake gets a folder of its own."""
    kept = state.rescued / wheel.name
    if kept.exists() and sha256(kept) != (digest := sha256(wheel)):
        kept = state.rescued / digest[:16] / wheel.name
    with atomically(kept) as scratch:
        shutil.copyfile(wheel, scratch)
    return kept
