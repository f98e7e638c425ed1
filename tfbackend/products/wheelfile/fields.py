"""Changing one header of a METADATA or WHEEL file, and no other byte."""

from __future__ import annotations

import re


def with_field(text: bytes, name: str, value: str) -> bytes:
    return re.sub(rf"(?m)^{name}:[^\r\n]*".encode(), f"{name}: {value}".encode(), text, count=1)
