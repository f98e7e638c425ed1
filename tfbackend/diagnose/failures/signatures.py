"""Known failures: loads their signatures, matches them in a log, and fits their cures to a build."""

from __future__ import annotations

import functools
import json
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tfbackend.about import PACKAGE
from tfbackend.diagnose.failures.in_effect import InEffect, SettingValue
from tfbackend.diagnose.failures.log import indented, is_harmless, line_around
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.host.toolchain import INSTRUCTION_SETS, flag_to_disable
from tfbackend.settings.pyproject import parse_toml
from tfbackend.tree.dependencies import MADE_BY_EXTENSION, plain_name

WEAK = 1  # The strength of a signature that counts only when no stronger one matches.

# Among signatures of equal strength, the earlier is the likelier.
_FILES = ("machine", "bazel", "gpu", "python", "systems", "compiler", "linker", "download", "guesses")
_MOST_LINES = 4
_QUOTES = re.compile('[\u2018\u2019\u201c\u201d`"]')
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_lowercase else 32 for code in range(256))
_MOST_CURES = 2
_LISTS = ("bazel_flags", "startup_flags")  # A new line replaces the list, so it repeats what is there.
# The header for each name that a signature knows to be used without it. GCC names the header for others itself.
_HEADERS = {"stdint.h": r"u?int\w+_t", "string": "string", "limits": "numeric_limits"}
# How XNNPACK's files and flags spell the instruction sets whose switches are named otherwise.
_SET_SPELLINGS = {"avx512amx": "amx", "arm_dotprod": "neondot|dotprod", "arm_bf16": "bf16", "arm_i8mm": "i8mm"}


class _Phrase(NamedTuple):
    words: frozenset[bytes]  # A block of the log that lacks one of these need not be searched.
    pattern: re.Pattern[str]


class Cure(NamedTuple):
    say: str
    set: Mapping[str, SettingValue] = {}
    needs: Mapping[str, SettingValue] = {}
    unless: Mapping[str, SettingValue] = {}


class Signature(NamedTuple):
    """One way in which a failure shows in a log. `signatures/README.md` explains the fields."""

    kind: str
    summary: str
    fix: str
    example: str
    phrases: list[_Phrase]
    beside: list[_Phrase]
    cures: list[Cure]
    where: Mapping[str, str] = {}
    capture: str = ""
    strength: Literal[1, 2, 3] = 2
    guess: bool = False
    defect: bool = False
    transient: bool = False
    advisory: bool = False

    def fits(self, failure: Failure) -> bool:
        failure = failure._replace(repository=plain_name(failure.repository))
        return all(re.fullmatch(pattern, getattr(failure, field)) for field, pattern in self.where.items())


@functools.cache
def signatures() -> list[Signature]:
    texts = ((PACKAGE / f"diagnose/failures/signatures/{name}.toml").read_text("utf-8") for name in _FILES)
    return [_signature(**table) for text in texts for table in parse_toml(text)["signature"]]


def _signature(phrases: Sequence[str] = (), beside: Sequence[str] = (), **table: Any) -> Signature:
    cures = [Cure(**cure) for cure in table.pop("cures", [])]
    return Signature(phrases=list(map(_phrase, phrases)), beside=list(map(_phrase, beside)), cures=cures, **table)


def _phrase(text: str) -> _Phrase:
    """Compile a phrase in lower case, where `*` is any text within the line and a space is any run of spaces.

    A repository is found under its Bzlmod name too.
    """
    words = re.findall(r"(?<![a-z*])[a-z]+(?![a-z*])", text)
    body = ".{0,600}?".join(re.escape(part).replace(r"\ ", r"[ \t]+") for part in text.split("*"))
    body = re.sub("(@|external/)(?=[a-z])", lambda found: found[0] + MADE_BY_EXTENSION, body).replace("@", "@@?")
    return _Phrase(words=frozenset(word.encode() for word in words), pattern=re.compile(body))


class Match(NamedTuple):
    signature: Signature
    lines: list[str]  # The first few lines of the log that hold one of its `phrases`.
    lines_beside: list[str]  # The same for its `beside`.

    @property
    def evidence(self) -> str:
        return "\n".join(dict.fromkeys(self.lines_beside[:2] + self.lines))


class Matcher:
    """Searches a log for every signature, one block at a time."""

    def __init__(self) -> None:
        self._matches = [Match(signature, lines=[], lines_beside=[]) for signature in signatures()]

    def add(self, block: str) -> None:
        # Dotted capital I is the one letter whose lower case is longer, and positions must agree.
        plain = _QUOTES.sub("'", block.replace("\u0130", "I").lower())
        vocabulary = set(plain.encode("ascii", "replace").translate(_ONLY_LETTERS).split())

        def lines_with(phrases: list[_Phrase]) -> Iterator[str]:
            for phrase in phrases:
                if phrase.words <= vocabulary:
                    yield from (line_around(block, found.start()) for found in phrase.pattern.finditer(plain))

        for match in self._matches:
            signature = match.signature
            errors = (line for line in lines_with(signature.phrases) if signature.advisory or not is_harmless(line))
            _fill(match.lines, errors)
            _fill(match.lines_beside, lines_with(signature.beside))

    def matches(self, failure: Failure) -> list[Match]:
        """The signatures that match the log and its first failure, likeliest first."""
        seen = [each for each in self._matches if each.lines and (each.lines_beside or not each.signature.beside)]
        fitting = [each for each in seen if each.signature.fits(failure)]
        return sorted(fitting, key=lambda each: -each.signature.strength)


def _fill(kept: list[str], lines: Iterator[str]) -> None:
    """Add distinct lines until the list is full. `lines` is lazy, so the search stops there too."""
    while len(kept) < _MOST_LINES and (line := next(lines, None)) is not None:
        if line not in kept:
            kept.append(line)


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
        variables["repository"] = failure.repository.replace("+", "[+]")  # For a regular expression.
    dialects = re.findall(r"[Cc]\+\+(2\d)\b", " ".join([evidence, *in_effect.flags]))
    variables["dialect"] = max(["17", *dialects])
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
