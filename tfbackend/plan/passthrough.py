"""The environment variables that the `env` setting passes to a build."""

from __future__ import annotations

import fnmatch
import re
import shlex
from collections.abc import Iterator, Mapping

from tfbackend.errors import BackendError, raise_all
from tfbackend.host.shell import without_frontends_folders
from tfbackend.plan.options import Option
from tfbackend.secrets import is_secret_variable
from tfbackend.settings.configure import ALL_VARIABLES, VARIABLES
from tfbackend.settings.model import Settings

# Bazel ignores these variables. Each has an option for its words, and that option a twin for the build's own tools.
OPTION_FOR = {"CPPFLAGS": "copt", "CFLAGS": "conlyopt", "CXXFLAGS": "cxxopt", "LDFLAGS": "linkopt"}
_SEARCH_PATHS = ("PATH", "PYTHONPATH")
_INCLUDE_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_RESERVED = re.compile(r"TF(BUILD|BACKEND)_\w*|(HERMETIC|TF)_PYTHON_VERSION|ABI_VERSION|TEST_TMPDIR")
# What a shell or a frontend sets anew each time. In a key, one would cost a whole build.
_VOLATILE = re.compile(r"_|_PYPROJECT_\w+|PEP517_\w+|PIP_BUILD_TRACKER|PYTHON(NOUSERSITE|IOENCODING)|(OLD)?PWD|SHLVL")


def passthrough_variables(settings: Settings, environ: Mapping[str, str], separator: str) -> dict[str, str]:
    """Each variable that `env` sets, or names and finds exported. `separator` is that of a search path."""
    passed = {}
    mistakes: list[BackendError] = []
    for item in settings.env:
        name, equals, value = item.partition("=")
        if "*" not in name and _is_planned(name):
            mistakes.append(_planned_error(name))
        elif equals:
            passed[name] = value
        else:
            for found in _matching(name, environ):
                value = without_frontend_additions(found, environ[found], separator)
                if value or found not in _SEARCH_PATHS:
                    mistakes += _value_errors(found, value, item)
                    passed[found] = value
    raise_all(mistakes)
    return dict(sorted(passed.items()))


def without_frontend_additions(name: str, value: str, separator: str) -> str:
    """A variable's value, less what a frontend added to it."""
    return separator.join(without_frontends_folders(value, separator)) if name in _SEARCH_PATHS else value


def flag_options(passed: Mapping[str, str]) -> Iterator[Option]:
    """The words of CFLAGS and its relatives, as options."""
    for name, option in OPTION_FOR.items():
        for prefix in ("", "host_"):
            yield from (Option(f"--{prefix}{option}={word}", f"{name}, by env") for word in _words(name, passed))


def include_folders(passed: Mapping[str, str], *names: str) -> list[str]:
    """The folders outside the checkout that these variables' flags have the compiler search for headers."""
    words = [word for name in names for word in _words(name, passed)]
    folders = []
    for word, following in zip(words, [*words[1:], ""]):
        if flag := next((flag for flag in _INCLUDE_FLAGS if word.startswith(flag)), None):
            folders.append(word.removeprefix(flag) or following)
    return [folder for folder in dict.fromkeys(folders) if folder.startswith("/")]


def _words(name: str, passed: Mapping[str, str]) -> list[str]:
    try:
        return shlex.split(passed.get(name, ""))
    except ValueError:
        raise BackendError(f"{name} has a quote that is never closed, or ends in a backslash.", "Mend it.") from None


def _matching(pattern: str, environ: Mapping[str, str]) -> list[str]:
    if "*" not in pattern:
        return [pattern] if pattern in environ else []
    names = (name for name in environ if name.isidentifier() and fnmatch.fnmatchcase(name, pattern))
    return [name for name in names if not _is_planned(name) and not _VOLATILE.fullmatch(name)]


def _is_planned(name: str) -> bool:
    return name in ALL_VARIABLES or bool(_RESERVED.fullmatch(name))


def _planned_error(name: str) -> BackendError:
    if name not in ALL_VARIABLES:
        return BackendError(f"`env` names {name}, which tfbackend decides.", "Take it out of `env`.")
    setting = next((setting for setting, names in VARIABLES.items() if name in names), "compiler")
    return BackendError(
        f"`env` names {name}, which stands for the setting `{setting}`.",
        f"Take it out of `env`. It is read when it is exported, or you can set `{setting}`.",
    )


def _value_errors(name: str, value: str, item: str) -> Iterator[BackendError]:
    which = f"`env` would pass {name}" if item == name else f"`env` has {item}, which would pass {name}"
    if is_secret_variable(name, value):
        yield BackendError(
            f"{which}, a credential, and Bazel prints what is in the rc.",
            "Leave it out of `env`, or unset it. Repository rules inherit an exported one anyway.",
        )
    elif re.search(r"[\r\n]", value) and name not in OPTION_FOR:
        yield BackendError(f"{which}, whose line break an rc cannot hold.", "Leave it out, or unset it.")
