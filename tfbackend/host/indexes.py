"""The package indexes that the user has told pip or uv to use."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.secrets import without_login
from tfbackend.state.venvs import with_uvs_sources

PYPI = "https://pypi.org/simple"


def package_indexes(environ: Mapping[str, str]) -> tuple[str, ...]:
    """The main index, and then the extra ones."""
    environ, configured = with_uvs_sources(environ), _pip_configuration(environ)
    main = environ.get("PIP_INDEX_URL") or configured.get("index-url") or PYPI
    extra = environ.get("PIP_EXTRA_INDEX_URL") or configured.get("extra-index-url", "")
    return tuple(map(_checked, (main.strip(), *extra.split())))


def _checked(index: str) -> str:
    try:
        urlsplit(without_login(index))
        if re.match(r"""["']|https?://.*\s""", index):
            raise ValueError("pip takes quotes, spaces and a comment for part of it")
    except ValueError as error:
        raise BackendError(
            f"The package index {without_login(index)} is not a valid address: {error}.",
            "Correct it in pip's or uv's variables, or in pip's configuration.",
        ) from None
    return index.rstrip("/")


def _pip_configuration(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser()
    for path in _configuration_files(environ.get("PIP_CONFIG_FILE")):
        try:
            parser.read_string(read_text(path), str(path))
        except configparser.Error:  # Its message would quote a line, which may hold a login.
            raise BackendError(f"{path} is not a valid configuration of pip.", "`pip config list` says why.") from None
    sections = (parser[name] for name in ("global", "install") if name in parser)
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def _configuration_files(named: str | None) -> list[Path]:
    """In the order that pip reads them."""
    if named == os.devnull:
        return []
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    of_system = [platformdirs.site_config_path("pip", appauthor=False), Path("/etc")]
    of_user = [Path(os.path.expanduser("~/.pip")), platformdirs.user_config_path("pip", appauthor=False, roaming=True)]
    if named and os.path.exists(named):
        return [*(folder / name for folder in of_system), Path(named)]
    return [folder / name for folder in (*of_system, *of_user)]
