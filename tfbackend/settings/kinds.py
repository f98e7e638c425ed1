"""The types of value that a setting can hold, each with its parser and its JSON schema."""

from __future__ import annotations

import datetime
import difflib
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import Version

from tfbackend import rc_syntax
from tfbackend.errors import closest_name, did_you_mean
from tfbackend.secrets import holds_secret, is_secret_variable

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_SWITCH_WORDS = ("true", "false", "none")
_MEGABYTES = {"": 1, "m": 1, "g": 1 << 10, "t": 1 << 20}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_DURATION = 100
_NUMBER = r"(?:\d{1,12}(?:\.\d{0,9})?|\.\d{1,9})"
_LONGEST_TO_SPLIT = 200_000  # shlex takes time that grows with the square of a word's length.

_SCALAR = {"type": ["string", "number"]}
_LIST = {"type": ["array", "string", "number"], "items": _SCALAR}


class Kind(NamedTuple):
    """A kind of value. Its `parse` raises ValueError with the end of a sentence that starts with the setting's name."""

    name: str
    parse: Callable[[Any], Any]
    schema: dict[str, Any]
    repeatable: bool = False
    unit: str = ""  # Of a parsed value that is a number.


class Share(NamedTuple):
    """An amount relative to the machine, as Bazel writes it: `HOST_RAM*.5` or `HOST_CPUS-1`."""

    resource: str
    operator: str = ""
    operand: str = ""

    def __str__(self) -> str:
        return "".join(self)

    def of(self, whole: int) -> int:
        if not self.operator:
            return whole
        operand = float(self.operand)
        amount = whole * operand if self.operator == "*" else whole - operand
        return max(1, round(amount))


class Capability(NamedTuple):
    """A CUDA compute capability. Sorting these puts 8.6 before 12.0."""

    number: int
    variant: str = ""
    form: str = ""  # "sm" for machine code, "compute" for that and PTX, or empty where the user did not say.

    def __str__(self) -> str:
        return f"{self.form}_{self.number}{self.variant}" if self.form else self.dotted

    @property
    def dotted(self) -> str:
        return f"{self.number // 10}.{self.number % 10}{self.variant}"


def text(value: Any) -> str:
    if isinstance(value, (bool, list, dict)):
        raise ValueError("should be one piece of text")
    stripped = str(value).strip()
    if re.search(r"[\0\r\n]", stripped):
        raise ValueError("cannot hold a line break or a NUL")
    return stripped


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _BOOLEANS:
        raise ValueError("should be true or false")
    return _BOOLEANS[word]


def path(value: Any) -> Path:
    try:
        return Path(text(value)).expanduser()
    except RuntimeError:
        raise ValueError("starts with a home folder that does not exist") from None


def megabytes(value: Any) -> int:
    found = re.fullmatch(rf"({_NUMBER}) *(?:([mgt])(?:i?b)?)?", text(value).lower())
    if not found:
        raise ValueError('should be a size, such as 8192 (in MB) or "8GB"')
    number, unit = found.groups("")
    return round(float(number) * _MEGABYTES[unit])


def _duration(value: Any) -> int:
    written = text(value).lower().replace(" ", "")
    part = rf"({_NUMBER})(d(?:ays?)?|h(?:rs?|ours?)?|m(?:ins?|inutes?)?|s(?:ecs?|econds?)?)"
    if len(written) > _LONGEST_DURATION or not re.fullmatch(f"(?:{part})+", written):
        raise ValueError('should be a time with its unit, such as "5h", "90m" or "1h30m"')
    seconds = round(sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(part, written)))
    if not 0 < seconds <= 40 * _SECONDS["d"]:  # Windows' timers reach 49 days.
        raise ValueError("should be from one second to 40 days; leave it out for no limit")
    return seconds


def capabilities(value: Any) -> tuple[Capability, ...]:
    parsed = set()
    for name in _names(value):
        found = re.fullmatch(
            r"(?:(?P<form>sm|compute)_?)?(?P<major>[1-9]\d?)\.?(?P<minor>\d)(?P<variant>a?)", name.lower()
        )
        if not found or int(found["major"]) < 3:
            raise ValueError(f"has `{name}`, which is not a capability of 3.0 or more, such as 8.6, 86 or sm_86")
        parsed.add(Capability(int(found["major"] + found["minor"]), found["variant"], found["form"] or ""))
    return tuple(sorted(parsed))


def _share(resource: str, value: Any) -> Share | None:
    found = re.fullmatch(rf"{resource}(?:([*-])({_NUMBER}))?", text(value).upper().replace(" ", ""))
    return Share(resource, *found.groups("")) if found else None


def _memory(value: Any) -> int | Share:
    amount = _share("HOST_RAM", value) or megabytes(value)
    if isinstance(amount, int) and amount < 100:
        raise ValueError('is under 100 MB; a bare number counts MB, so write gigabytes as "8GB"')
    return amount


def _jobs(value: Any) -> int | Share | None:
    word = text(value).lower()
    if re.fullmatch(r"[1-9][0-9]{0,3}", word):
        return int(word)
    share = _share("HOST_CPUS", word)
    if share is None and word != "auto":
        raise ValueError('should be a whole number from 1 to 9999, "auto", or a share such as "HOST_CPUS*.5"')
    return share


def _switch_or_path(value: Any) -> bool | Path:
    word = str(value).strip().lower()
    if word in _BOOLEANS:
        return boolean(value)
    if word.isalnum() and (word[0].isdigit() or difflib.get_close_matches(word, _SWITCH_WORDS, cutoff=0.75)):
        raise ValueError("should be true, false or a path; if that is a folder's name, start it with ./")
    return path(value)


def _date(value: Any) -> str:
    digits = text(value).replace("-", "")
    try:
        return datetime.date.fromisoformat(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}").strftime("%Y%m%d")
    except ValueError:
        raise ValueError("should be a date, such as 2025-03-31") from None


def _names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    lines: list[Any] = []
    for item in items:
        lines += item.splitlines() if isinstance(item, str) else [item]
    return tuple(name for line in lines for name in re.split(r"[\s,;]+", text(line)) if name)


def _words(value: Any) -> tuple[str, ...]:
    """Words from an array, whose items stay whole, or from text, which is split at spaces outside quotes."""
    if not isinstance(value, list):
        if len(str(value)) > _LONGEST_TO_SPLIT:
            raise ValueError(f"is longer than {_LONGEST_TO_SPLIT:,} characters; write it as an array")
        lexer = shlex.shlex(value if isinstance(value, str) else text(value), posix=True)
        lexer.whitespace_split = True
        lexer.escape = ""  # A backslash is ordinary, as in a Windows path.
        lexer.commenters = ""
        try:
            value = list(lexer)
        except ValueError:
            raise ValueError("has a quote that is never closed") from None
    return tuple(str(item).lstrip() for item in value if text(item))


def _flags(value: Any) -> tuple[str, ...]:
    words = _words(value)
    if any(map(holds_secret, rc_syntax.flags(words))):
        raise ValueError(
            "holds a credential, which Bazel would print; use `remote_headers`, or export it and pass only its name"
        )
    if words and not words[0].startswith(("-", "/")):
        raise ValueError("should start with a flag, such as --copt=-O3")
    if any(re.match(r"-[\w-]+\s+\S", word) for word in words):
        raise ValueError("has two words in one item; write each as an item of its own, or as --flag=value")
    return words


def _variables(value: Any) -> tuple[str, ...]:
    """Items of the forms NAME, PATTERN_* and NAME=value. Names may also be joined by commas."""
    items = []
    for word in _words(value):
        names, equals, assigned = word.partition("=")
        *others, last = [name.strip() for name in names.strip(",").split(",")]
        if not all(re.fullmatch(r"[A-Za-z_*][\w*]*", name, re.ASCII) for name in (*others, last)):
            raise ValueError('should hold items such as CPATH, "SPACK_*" or "SITE=/sw", with any spaces inside quotes')
        if equals and "*" in last:
            raise ValueError(f"gives a value to the pattern {last}; only a whole name can have one")
        if equals and is_secret_variable(last, assigned):
            raise ValueError(f"sets {last} to a credential, which Bazel would print; export it, and leave it out")
        items += [*others, f"{last}{equals}{assigned}"]
    return tuple(items)


def _headers(value: Any) -> tuple[tuple[str, str], ...]:
    lines = value if isinstance(value, list) else str(value).splitlines()
    pairs = [re.fullmatch(r"([\w-]+) *[:=] *(.+)", text(line)) for line in lines if text(line)]
    if not all(pairs):
        raise ValueError("should hold one `Name: value` on each line")
    return tuple((pair[1], pair[2]) for pair in pairs if pair)


def matching(name: str, pattern: str, wanted: str, normalise: Callable[[str], str] = str) -> Kind:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, text(value), re.ASCII):
            raise ValueError(f"should be {wanted}")
        return normalise(text(value))

    return Kind(name, parse, _SCALAR)


def choice(*options: str) -> Kind:
    def parse(value: Any) -> str:
        word = text(value).lower().replace("_", "-")
        if word not in options:
            hint = f". {did_you_mean(word, options).rstrip('.')}" if closest_name(word, options) else ""
            raise ValueError(f"should be one of {', '.join(options)}{hint}")
        return word

    return Kind(", ".join(f"`{option}`" for option in options), parse, {"enum": list(options)})


BOOLEAN = Kind("boolean", boolean, {"type": "boolean"})
CAPABILITIES = Kind("names", capabilities, _LIST, repeatable=True)
DATE = Kind("date", _date, _SCALAR)
DURATION = Kind("time", _duration, {"type": "string"}, unit="s")
FLAGS = Kind("words", _flags, _LIST, repeatable=True)
HEADERS = Kind("lines", _headers, _LIST, repeatable=True)
JOBS = Kind("number", _jobs, _SCALAR)
MEMORY = Kind("size", _memory, _SCALAR, unit="MB")
NAMES = Kind("names", _names, _LIST, repeatable=True)
PATH = Kind("path", path, {"type": "string"})
SIZE = Kind("size", megabytes, _SCALAR, unit="MB")
SWITCH_OR_PATH = Kind("boolean or path", _switch_or_path, {"type": ["boolean", "string"]})
TEXT = Kind("text", text, _SCALAR)
VARIABLES = Kind("words", _variables, _LIST, repeatable=True)
WORDS = Kind("words", _words, _LIST, repeatable=True)

COMMIT = matching("text", r"[0-9a-fA-F]+", "a commit hash", str.lower)
LABEL = matching("label", r"(@[\w@.~+-]*)?(//|:)\S*", "a Bazel label, such as //package:wheel")
LOCAL_VERSION = matching(
    "text",
    r"\+?[A-Za-z0-9]+([._-][A-Za-z0-9]+)*",
    "letters and digits, with single dots between them, such as avx2",
    lambda label: Version(f"0+{label.lstrip('+')}").local or "",
)
MIRROR = matching("URL", r"https?://[^\s@$\\]+", "an http(s) URL with no password (use ~/.netrc for one)")
REMOTE = matching(
    "URL",
    r"((https?|grpcs?)://)?([^\s/]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?@]*)?|unix:\S+",
    "a URL with no query, such as grpcs://cache.example.com or http://cache.example.com:8080/tensorflow",
)
VERSION = matching("version", r"\d+(\.\d+)*", "a version, such as 12.5.1")
# Bazel declares the wheel under the name as given, but setuptools writes it normalised.
WHEEL_NAME = matching(
    "text",
    r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?",
    "a package name, such as tensorflow_cpu",
    lambda name: re.sub(r"[-_.]+", "_", name).lower(),
)
