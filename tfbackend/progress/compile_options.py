"""Hashes of the options that are in compiles' keys, so that two builds can be compared."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from tfbackend import console
from tfbackend.files import short_hash
from tfbackend.plan.model import Plan
from tfbackend.settings.model import DECLARATIONS, Recompiles

# Options that say how to build or report, and are in no compile's key. One that is not listed is taken to be.
_IN_NO_KEY = re.compile(
    r"--(no)?(experimental_|incompatible_)?(config|jobs|local_\w+|(disk|repository|repo_contents)_cache\w*|remote_\w+"
    r"|repository_disable_download|downloader_config|distdir|credential_helper\w*|\w*strategy|sandbox_\w+|bes_\w+"
    r"|(host_)?linkopt|verbose_\w+|keep_going|subcommands|announce_rc|color|curses|show_\w+|output_filter|profile"
    r"|explain|guard_against_concurrent_changes|inmemory_dotd_files|symlink_prefix|convenience_symlinks|(build|test)_\w+_filters)|-[ks]"
    r"|--repo_env=(WHEEL_NAME|PATH|HERMETIC_REQUIREMENTS_LOCK|\w*PIP_\w+|SSL_CERT_FILE|REQUESTS_CA_BUNDLE|GIT_SSL_CAINFO)"
)
_NAMED_BY_KEY = ("--action_env", "--host_action_env", "--repo_env", "--define")
_TOOLCHAIN = "the compiler, a standard header or one of `tools`"
_IN_WORDS = {
    "--action_env=TFBACKEND_TOOLCHAIN": _TOOLCHAIN,
    "--host_action_env=TFBACKEND_TOOLCHAIN": _TOOLCHAIN,
    "--repo_env=ABI_VERSION": _TOOLCHAIN,
    "--repo_env=HERMETIC_PYTHON_VERSION": "Python",
    "--repo_env=TF_PYTHON_VERSION": "Python",
    "--repo_env=PYTHON_BIN_PATH": "Python",
    "--action_env=PYTHON_BIN_PATH": "Python",
    "--copt=-DTFBACKEND_CPU": "the CPU",
}


class CompileOptions(NamedTuple):
    hashes: dict[str, str]  # A hash of each option's values, which may be secret, by the option's name.
    settings: dict[str, Any]  # Those that can recompile and are not at their defaults.

    def changes_since(self, earlier: CompileOptions) -> list[str]:
        """Why compiles may differ, in words: the settings that changed, or failing that the options."""
        options = _differing(earlier.hashes, self.hashes)
        if not options:
            return []
        if settings := _differing(earlier.settings, self.settings):
            return [f"`{name}` changed from {earlier._shown(name)} to {self._shown(name)}" for name in settings]
        return [f"{console.short_list(list(dict.fromkeys(_IN_WORDS.get(name, name) for name in options)))} changed"]

    def _shown(self, setting: str) -> str:
        return json.dumps(self.settings[setting]) if setting in self.settings else "its default"


def compile_options(plan: Plan) -> CompileOptions:
    values: dict[str, list[str]] = {"Bazel's version": [str(plan.facts.bazel)]}
    for flag in plan.options.flags:
        if not _IN_NO_KEY.fullmatch(_name(flag)):
            values.setdefault(_name(flag), []).append(flag)
    settings = plan.facts.settings
    given = {
        name: value
        for name, value in settings.shown().items()
        if DECLARATIONS[name].recompiles is not Recompiles.NOTHING
        and getattr(settings, name) != DECLARATIONS[name].value
    }
    return CompileOptions({name: short_hash(*flags) for name, flags in values.items()}, given)


def _name(flag: str) -> str:
    """An option's name: `--copt` for `--copt=-O2`, and `--define=a` for `--define=a=1`."""
    name, _, value = flag.partition("=")
    with_key = f"{name}={value.partition('=')[0]}"
    return with_key if name in _NAMED_BY_KEY or with_key in _IN_WORDS else name


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]
