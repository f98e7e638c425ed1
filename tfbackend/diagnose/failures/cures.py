"""Turns a signature's cures into advice for one build, with the exact lines for `[tool.tfbuild]`."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.diagnose.failures.log import indented
from tfbackend.diagnose.failures.signatures import Cure, Signature
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.host.trials import INSTRUCTION_SETS, flag_to_disable

_MOST_CURES = 2
_LISTS = ("bazel_flags", "startup_flags")  # A new line replaces the list, so it repeats what is there.
# The header for each name that a signature knows to be used without it. GCC names the header for others itself.
_HEADERS = {"stdint.h": r"u?int\w+_t", "string": "string", "limits": "numeric_limits"}
# How XNNPACK's files and flags spell the instruction sets whose switches are named otherwise.
_SET_SPELLINGS = {"avx512amx": "amx", "arm_dotprod": "neondot|dotprod", "arm_bf16": "bf16", "arm_i8mm": "i8mm"}


class Advice(NamedTuple):
    text: str
    lines: list[str]  # Those of the first cure.


def advise(signature: Signature, evidence: str, failure: Failure, setup: InEffect) -> Advice:
    """The first cures that suit this build and are not in effect yet, and then what holds for any build."""
    blanks = dict(_blanks(signature, evidence, failure, setup))
    offers = [offer for cure in signature.cures if (offer := _offer(cure, blanks, setup))][:_MOST_CURES]
    texts = [*(offer.text for offer in offers), signature.fix]
    return Advice("\nOr: ".join(texts), next((offer.lines for offer in offers if offer.lines), []))


def _offer(cure: Cure, blanks: Mapping[str, str], setup: InEffect) -> Advice | None:
    if not all(map(setup.has, cure.needs)) or any(map(setup.has, cure.unless)):
        return None
    try:
        say = string.Template(cure.say).substitute(blanks)
        wanted = {name: _filled(value, blanks) for name, value in cure.set.items()}
    except KeyError:  # The log does not tell what the cure needs to know.
        return None
    lines = [line for name, value in wanted.items() if (line := _line(name, value, setup))]
    if wanted and not lines:
        return None
    return Advice("\n".join([say, *map(indented, lines)]), lines)


def _filled(value: Any, blanks: Mapping[str, str]) -> Any:
    if not isinstance(value, str):
        return value
    text = string.Template(value).substitute(blanks)
    return int(text) if text.isdigit() else text


def _line(name: str, value: Any, setup: InEffect) -> str | None:
    """The TOML that gives a setting this value, unless it has it."""
    if name in _LISTS:
        present = setup.settings.get(name, [])
        added = [word for word in value.split() if word not in present and word not in setup.flags]
        return f"{name} = {json.dumps([*present, *added], ensure_ascii=False)}" if added else None
    return None if setup.has(f"{name}={value}") else f"{name} = {json.dumps(value)}"


def _blanks(signature: Signature, evidence: str, failure: Failure, setup: InEffect) -> Iterator[tuple[str, str]]:
    """The value of each `$word` that a cure may hold, where the log tells it."""
    if failure.owner == "dependency" and failure.target.lstrip("@").startswith(f"{failure.repository}//"):
        yield "repository", failure.repository
    if signature.capture and (found := re.search(signature.capture, evidence)):
        name = found[found.lastindex or 0]
        yield "name", name
        yield from (("header", header) for header, names in _HEADERS.items() if re.fullmatch(names, name))
    is_c = failure.action.endswith(".c")
    yield "language", "C" if is_c else "C++"
    yield "option", "conlyopt" if is_c else "cxxopt"
    jobs = str(setup.settings.get("jobs"))
    if re.fullmatch("[0-9]{1,6}", jobs) and int(jobs) > 1:
        yield "fewer_jobs", str(int(jobs) // 2)
    if sets := _instruction_sets(f"{failure.action} {failure.target} {evidence.partition('did you mean')[0]}"):
        yield "xnnpack_flags", " ".join(map(flag_to_disable, sets))


def _instruction_sets(text: str) -> list[str]:
    """The set of XNNPACK's that a failure names, and the newer ones, which the same tool would fail on next."""
    for oldest_first in map(list, INSTRUCTION_SETS.values()):
        if named := [name for name in oldest_first if re.search(_SET_SPELLINGS.get(name, name), text)]:
            return oldest_first[oldest_first.index(max(named, key=len)) :]
    return []
