"""Evaluates the `if` conditions of [[tool.tfbuild.overrides]]."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tfbackend.errors import did_you_mean
from tfbackend.settings import kinds
from tfbackend.systems import ARCHITECTURES, SYSTEMS, this_architecture, this_system

Environ = Mapping[str, str]


def all_met(conditions: Any, environ: Environ) -> bool:
    """Whether every condition is met. All are examined, so that a mistake shows on every machine."""
    if not isinstance(conditions, dict) or not conditions:
        raise ValueError('needs a condition, such as if.os = "linux"')
    results = []
    for key, wanted in conditions.items():
        if key.lower() not in _TESTS:
            raise ValueError(f"has the unknown condition `if.{key}`. {did_you_mean(key, _TESTS).rstrip('.')}")
        try:
            results.append(_TESTS[key.lower()](wanted, environ))
        except ValueError as error:
            raise ValueError(f"has an `if.{key}` that {error}") from None
    return all(results)


def variables_named(table: Mapping[str, Any]) -> set[str]:
    """The environment variables that a table's overrides depend on."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):  # Mistakes are reported when settings are read.
        conditions = (item for override in table.get("overrides", []) for item in override["if"].items())
        return {name for key, wanted in conditions if key.lower() == "env" for name in dict(wanted.items())}
    return set()


def _one_of(spellings: Mapping[str, str], actual: str, wanted: Any) -> bool:
    names = [name.lower() for name in kinds.NAMES.parse(wanted)]
    for name in names:
        if name not in spellings:
            raise ValueError(f"has the unknown value `{name}`. {did_you_mean(name, spellings).rstrip('.')}")
    return actual in {spellings[name] for name in names}


def _python(wanted: Any, _: Environ) -> bool:
    text = kinds.text(wanted)
    if re.search(r"\d\.\d+\.\d", text):
        raise ValueError("names a patch release, but only major and minor versions are compared")
    try:
        specifier = SpecifierSet(f"=={text}.*" if text[:1].isdigit() else text)
    except InvalidSpecifier:
        raise ValueError('should be a version or a range, such as "3.12" or ">=3.11"') from None
    return specifier.contains("{}.{}".format(*sys.version_info))


def _variables(wanted: Any, environ: Environ) -> bool:
    if not isinstance(wanted, dict):
        raise ValueError("should name a variable, as in if.env.CI = true")

    def matches(value: str, expected: Any) -> bool:
        if isinstance(expected, bool):
            is_on = value.lower() not in ("", "0", "false", "no", "off")
            return is_on == expected
        return value == kinds.text(expected)

    return all(matches(environ.get(name, "").strip(), expected) for name, expected in wanted.items())


_TESTS: dict[str, Callable[[Any, Environ], bool]] = {
    "os": lambda wanted, _: _one_of(SYSTEMS, this_system(), wanted),
    "arch": lambda wanted, _: _one_of(ARCHITECTURES, this_architecture(), wanted),
    "python": _python,
    "env": _variables,
}
