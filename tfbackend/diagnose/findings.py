"""What a preflight check is given, and what it gives back."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tfbackend.bazel.find import Bazel
from tfbackend.plan.model import Plan
from tfbackend.state.cache import Cache


class CheckContext(NamedTuple):
    plan: Plan
    bazel: Bazel | None
    cache: Cache
    is_doctor: bool = False  # The user asked for the checks, and so wants to hear everything.
    packs_wheel: bool = True  # Other goals need only a part of the tree.


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]  # An error is certain to fail the build.
    message: str
    fix: str = ""
    check: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, fix: str) -> Finding:
    return Finding("warning", message, fix)


def error(message: str, fix: str) -> Finding:
    return Finding("error", message, fix)
