"""Turns a signature's cures into advice for one build, with the exact lines for `[tool.tfbuild]`."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Mapping
from typing import NamedTuple

from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.diagnose.failures.log import indented
from tfbackend.diagnose.failures.signatures import Cure, SettingValue, Signature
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
    settings: list[str]  # Lines of TOML.


def advise(signature: Signature, evidence: str, failure: Failure, in_effect: InEffect) -> Advice:
    """The first cures that suit this build and are not in effect yet, and then the fix for any build."""
    variables = _template_variables(signature, evidence, failure, in_effect)
    cures = [advice for cure in signature.cures if (advice := _render(cure, variables, in_effect))][:_MOST_CURES]
    text = "\nOr: ".join([*(cure.text for cure in cures), signature.fix])
    return Advice(text=text, settings=next((cure.settings for cure in cures if cure.settings), []))


def _render(cure: Cure, variables: Mapping[str, str], in_effect: InEffect) -> Advice | None:
    """The advice of one cure, or None if it does not suit this build."""
    if not all(in_effect.has(name, value) for name, value in cure.needs.items()):
        return None
    if any(in_effect.has(name, value) for name, value in cure.unless.items()):
        return None
    try:
        say = string.Template(cure.say).substitute(variables)
        lines = [line for name, value in cure.set.items() if (line := _toml_line(name, value, variables, in_effect))]
    except KeyError:  # The log does not tell what the cure needs to know.
        return None
    if cure.set and not lines:
        return None
    return Advice(text="\n".join([say, *map(indented, lines)]), settings=lines)


def _toml_line(name: str, value: SettingValue, variables: Mapping[str, str], in_effect: InEffect) -> str | None:
    """The TOML that gives a setting this value, or None if it has it already."""
    if isinstance(value, str):
        text = string.Template(value).substitute(variables)
        if name in _LISTS:
            present = in_effect.settings.get(name, [])
            added = [flag for flag in text.split() if flag not in present and flag not in in_effect.flags]
            return f"{name} = {json.dumps([*present, *added], ensure_ascii=False)}" if added else None
        value = int(text) if text.isdigit() else text
    return None if in_effect.has(name, value) else f"{name} = {json.dumps(value)}"


def _template_variables(signature: Signature, evidence: str, failure: Failure, in_effect: InEffect) -> dict[str, str]:
    """The value of each `$word` that a cure may hold, where the log tells it."""
    variables = {"language": "C++", "option": "cxxopt"}
    if failure.action.endswith(".c"):
        variables = {"language": "C", "option": "conlyopt"}
    if failure.owner == "dependency" and failure.target.lstrip("@").startswith(f"{failure.repository}//"):
        variables["repository"] = failure.repository
    if signature.capture and (found := re.search(signature.capture, evidence)):
        variables["name"] = found[1]
        for header, names in _HEADERS.items():
            if re.fullmatch(names, found[1]):
                variables["header"] = header
    jobs = str(in_effect.settings.get("jobs"))
    if re.fullmatch("[0-9]{1,6}", jobs) and int(jobs) > 1:
        variables["fewer_jobs"] = str(int(jobs) // 2)
    if sets := _instruction_sets(f"{failure.action} {failure.target} {evidence.partition('did you mean')[0]}"):
        variables["xnnpack_flags"] = " ".join(map(flag_to_disable, sets))
    return variables


def _instruction_sets(text: str) -> list[str]:
    """The instruction set that a failure in XNNPACK names, and the newer ones, which would fail next."""
    for oldest_first in map(list, INSTRUCTION_SETS.values()):
        if named := [name for name in oldest_first if re.search(_SET_SPELLINGS.get(name, name), text)]:
            return oldest_first[oldest_first.index(max(named, key=len)) :]
    return []
