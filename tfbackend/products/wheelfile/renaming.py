"""A wheel under another name or version, both of which its folders and its METADATA repeat."""

from __future__ import annotations

import re
from typing import NamedTuple

from tfbackend.products.wheelfile.reading import Wheel


class Renaming(NamedTuple):
    wheel: Wheel
    path_name: str  # The new file name.

    @property
    def dist_info(self) -> str:
        return f"{self._stem}.dist-info"

    def member(self, name: str) -> str:
        """A member's new path."""
        old = self.wheel.dist_info.removesuffix(".dist-info")
        is_named_after_it = name.partition("/")[0] in (self.wheel.dist_info, f"{old}.data")
        return self._stem + name.removeprefix(old) if is_named_after_it else name

    def changed(self) -> dict[str, bytes]:
        """The new contents of the members that say something else now, by their old paths."""
        old_name, old_version, *_, old_platform = self.wheel.path.stem.split("-")
        name, version, *_, python, abi, platform = self.path_name.removesuffix(".whl").split("-")
        metadata, tags = (self.wheel.text(file).encode() for file in ("METADATA", "WHEEL"))
        if name != old_name:
            metadata = with_field(metadata, "Name", name)
        if version != old_version:
            metadata = with_field(metadata, "Version", version)
        if platform != old_platform:
            tags = with_field(tags, "Tag", f"{python}-{abi}-{platform}")
        return {f"{self.wheel.dist_info}/METADATA": metadata, f"{self.wheel.dist_info}/WHEEL": tags}

    @property
    def _stem(self) -> str:
        if self.path_name == self.wheel.path.name:  # Its folders may be spelled unlike its file.
            return self.wheel.dist_info.removesuffix(".dist-info")
        return "-".join(self.path_name.split("-")[:2])


def with_field(text: bytes, name: str, value: str) -> bytes:
    """METADATA or WHEEL with one header changed, and no other byte."""
    return re.sub(rf"(?m)^{name}:[^\r\n]*".encode(), f"{name}: {value}".encode(), text, count=1)
