"""Compares two METADATA files by what installers act on."""

from __future__ import annotations

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version


def essentials(metadata: str) -> dict[str, object]:
    """What installers act on, free of the spelling, which varies with the version of setuptools."""
    raw, _unparsed = parse_email(metadata)
    return {
        "Name": canonicalize_name(raw.get("name", "")),
        "Version": Version(raw.get("version", "0")),
        "Requires-Python": SpecifierSet(raw.get("requires_python", "")),
        "Provides-Extra": frozenset(map(canonicalize_name, raw.get("provides_extra", []))),
        "Requires-Dist": frozenset(map(_normalised, raw.get("requires_dist", []))),
    }


def differences(promised: str, actual: str) -> list[str]:
    before, after = essentials(promised), essentials(actual)
    lines = []
    for field, was in before.items():
        now = after[field]
        if isinstance(was, frozenset) and isinstance(now, frozenset) and was != now:
            lines.append(f"{field}: {', '.join(sorted(map(str, was ^ now)))}")
        elif was != now:
            lines.append(f"{field}: {now} in place of {was}")
    return lines


def _normalised(text: str) -> Requirement:
    requirement = Requirement(text)
    requirement.name = canonicalize_name(requirement.name)
    return requirement
