"""Gathers settings from every source, lowest first, and reports all mistakes together."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Union, cast

from tfbackend import secrets
from tfbackend.errors import closest_name, did_you_mean, raise_all
from tfbackend.settings import conditions, configure, kinds
from tfbackend.settings.model import DECLARATIONS, Origin, Settings, Source, secrets_in
from tfbackend.settings.pyproject import read_pyproject, settings_table, table_mistakes

ConfigSettings = Mapping[str, Union[str, Sequence[str]]]

PREFIX = "TFBUILD_"
_UNSAFE_TO_ECHO = (kinds.FLAGS, kinds.MIRROR, kinds.VARIABLES)
# Words that people try for a setting, in the singular. They only choose the hint: none is an alias.
_SYNONYMS = {
    "cuda": "gpu nvidia",
    "compute_capabilities": "gpu_arch cuda_arch sm",
    "rocm": "amd amd_gpu amdgpu hip",
    "jobs": "j thread core worker parallel parallelism",
    "local_ram_resources": "memory mem ram",
    "time_limit": "timeout deadline walltime max_time",
    "opt": "native optimise optimize",
    "opt_flags": "march cpu avx avx2 copt cflag cxxflag",
    "dbg": "debug",
    "mkl": "onednn dnnl",
    "compiler": "cc cxx clang gcc",
    "wheel_name": "name project_name",
    "disk_cache": "cache cache_dir",
    "container": "docker podman image",
}


def load_settings(
    root: Path,
    config_settings: ConfigSettings,
    environ: Mapping[str, str],
    *,
    has_configure: bool = True,
    hermetic_cuda: bool = False,
    temporary_root: bool = False,
) -> Settings:
    """The settings for a checkout.

    Without `has_configure`, the project has no ./configure, and of that script's variables only CC is read.
    With `temporary_root`, the root may be a frontend's copy, so that nothing that must last belongs in it.
    """
    document = read_pyproject(root)
    shell_folder = Path(environ.get("PWD", ""))
    persistent_root = shell_folder if temporary_root and shell_folder.is_absolute() else root
    reader = _Reader(root, persistent_root)
    reader.read_all(settings_table(document), environ, config_settings)

    variables = environ if has_configure else {"CC": environ.get("CC", "")}
    cuda, rocm = reader.values.get("cuda"), reader.values.get("rocm")
    for answer in configure.answers(variables, cuda=cuda, rocm=rocm, hermetic_cuda=hermetic_cuda):
        if answer.setting not in reader.origins:
            reader.read({answer.setting: answer.value}, Origin(Source.CONFIGURE_VARIABLE, answer.variable))
    raise_all([*table_mistakes(document), *(mistake.message for mistake in reader.mistakes)])
    return Settings(**reader.values, origins=reader.origins)


def load_some(names: Collection[str], root: Path, config_settings: ConfigSettings, *, from_file: bool) -> Settings:
    """The settings for a command that needs only `names`, and should work while the others are being mended."""
    reader = _Reader(root, root)
    table = settings_table(read_pyproject(root)) if from_file else {}
    reader.read_all(table, os.environ, config_settings)
    raise_all(
        mistake.message
        for mistake in reader.mistakes
        if mistake.setting in names or mistake.origin.source is Source.COMMAND_LINE
    )
    return Settings(**reader.values, origins=reader.origins)


def keys_with_secrets(root: Path) -> list[str]:
    """The keys of [tool.tfbuild] that hold a secret, whether or not their override applies here."""
    reader = _Reader(root, root)
    reader.read_all(settings_table(read_pyproject(root)), {}, {})
    return reader.secret_keys


def canonical(key: str) -> str:
    return key.strip().lower().replace("-", "_")


class _Mistake(NamedTuple):
    message: str
    origin: Origin
    setting: str | None = None  # The one that it is in, or that an unknown key was probably meant for.


class _Reader:
    def __init__(self, root: Path, persistent_root: Path) -> None:
        self.root = root
        self.persistent_root = persistent_root
        self.mistakes: list[_Mistake] = []
        self.values: dict[str, Any] = {}
        self.origins: dict[str, Origin] = {}
        self.secret_keys: list[str] = []

    def read_all(self, table: Mapping[str, Any], environ: Mapping[str, str], config_settings: ConfigSettings) -> None:
        self.read({key: value for key, value in table.items() if key != "overrides"}, Origin(Source.TABLE))
        if "overrides" in table:
            self._read_overrides(table["overrides"], environ)
        for name, value in environ.items():
            # An empty variable is how CI systems spell "not set".
            if name.upper().startswith(PREFIX) and value.strip():
                self.read({name[len(PREFIX) :]: value}, Origin(Source.VARIABLE, name))
        self._read_command_line(config_settings)

    def read(self, pairs: Mapping[str, Any], origin: Origin, *, keep: bool = True) -> None:
        """Check these keys and values, and with `keep` let them replace earlier ones."""
        seen = set()
        for key, value in pairs.items():
            name = canonical(key)
            if name not in DECLARATIONS:
                self._note_unknown(key, origin)
                continue
            if name in seen:
                self._note(name, origin, "is given twice, in two spellings. Keep one.")
            seen.add(name)
            try:
                parsed = self._parse(name, value)
            except ValueError as error:
                self._note(name, origin, f"{error}.{_echo(name, value)}")
                continue
            if hidden := secrets_in(name, parsed):
                secrets.register_secrets_in(hidden)
                self.secret_keys.append(f"`{key}` in {origin}")
            if keep:
                self.values[name] = parsed
                self.origins[name] = origin

    def _read_overrides(self, overrides: Any, environ: Mapping[str, str]) -> None:
        if not isinstance(overrides, list) or not all(isinstance(override, dict) for override in overrides):
            message = "Write each override under [[tool.tfbuild.overrides]], with double brackets."
            self.mistakes.append(_Mistake(message, Origin(Source.TABLE)))
            return
        for number, override in enumerate(overrides, start=1):
            origin = Origin(Source.OVERRIDE, str(number))
            try:
                applies = conditions.all_met(override.get("if"), environ)
            except ValueError as error:
                self.mistakes.append(_Mistake(f"{origin} {error}.", origin))
                applies = False
            self.read({key: value for key, value in override.items() if key != "if"}, origin, keep=applies)

    def _read_command_line(self, config_settings: ConfigSettings) -> None:
        origin = Origin(Source.COMMAND_LINE)
        repeats: dict[str, list[str]] = {}
        for key, value in config_settings.items():  # Frontends pass a string for one value, and a list for several.
            repeats.setdefault(canonical(key), []).extend(
                value if isinstance(value, (list, tuple)) else [cast(str, value)]
            )
        for name, values in repeats.items():
            if len(values) == 1:
                self.read({name: values[0]}, origin)
            elif name in DECLARATIONS and not DECLARATIONS[name].kind.repeatable:
                self._note(name, origin, f"is given {len(values)} times, but takes one value.")
            else:
                self.read({name: "\n".join(map(str, values))}, origin)

    def _parse(self, name: str, value: Any) -> Any:
        declared = DECLARATIONS[name]
        is_blank = isinstance(value, str) and not value.strip()
        if is_blank and declared.kind is not kinds.BOOLEAN:
            return declared.value
        parsed = declared.kind.parse(value)
        if not isinstance(parsed, Path):
            return parsed
        return (self.persistent_root if declared.persistent else self.root) / parsed

    def _note(self, name: str, origin: Origin, complaint: str) -> None:
        self.mistakes.append(_Mistake(f"`{name}` from {origin} {complaint}", origin, name))

    def _note_unknown(self, key: str, origin: Origin) -> None:
        known = [*DECLARATIONS, "overrides"] if origin.source is Source.TABLE else list(DECLARATIONS)
        word = re.sub(r"^(use|with|enable|num|max)_", "", canonical(key))
        meant = next((name for name, words in _SYNONYMS.items() if word.removesuffix("s") in words.split()), word)
        message = f"`{key}` from {origin} is not a setting. {did_you_mean(meant, known)}"
        self.mistakes.append(_Mistake(message, origin, closest_name(meant, known)))


def _echo(name: str, value: Any) -> str:
    """A sentence that repeats a refused value, unless it could hold a secret."""
    declared = DECLARATIONS[name]
    if declared.secret or declared.kind in _UNSAFE_TO_ECHO:
        return ""
    return f" It is {value!r:.80}."
