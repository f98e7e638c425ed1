"""How a tree gets what it depends on: by Bzlmod or by its WORKSPACE, and what the file that Bazel reads declares."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import rc_syntax
from tfbackend.files import read_text
from tfbackend.versions import Numbers, numbers

MODULE_FILE = "MODULE.bazel"
WORKSPACE_FILES = ("WORKSPACE", "WORKSPACE.bazel")
TOOLCHAIN_RULES = "rules_ml_toolchain"
# A regular expression for what Bzlmod puts before the name of a repository that an extension makes.
MADE_BY_EXTENSION = r"(?:[\w.+~-]*[+~])?"

_BZLMOD_BY_DEFAULT, _NO_WORKSPACE_BY_DEFAULT = (7,), (8,)  # Versions of Bazel.
_PYTHON_FOLDERS = ("third_party/xla/third_party/py", "third_party/py")
_ABSEIL_RULES = ("third_party/xla/third_party/absl/workspace.bzl", "third_party/absl/workspace.bzl")
_MACROS_OF_WORKSPACE = ("tensorflow/workspace?.bzl", "workspace?.bzl")
_TENSORFLOW_MIRROR = "https://storage.googleapis.com/mirror.tensorflow.org/"


class Archive(NamedTuple):
    urls: tuple[str, ...]  # In the order in which Bazel tries them.
    sha256: str


class Dependencies(NamedTuple):
    bzlmod: bool = False
    local_wheel_folder: Path | None = None  # A folder whose wheels the tree installs into the build.
    takes_lock_override: bool = False  # HERMETIC_REQUIREMENTS_LOCK names its Python packages.
    bazel_asks_pypi: bool = False  # Bazel's downloader gets the Python packages, and pip is not consulted.
    rules_python: Numbers = ()  # Its version, where the tree shows it.
    pythons: tuple[str, ...] = ()  # The versions that MODULE.bazel declares, where it counts.
    abseil: Numbers = ()  # Its release, such as (20250512, 1). Trees before 2025 do not say.
    protobuf: int = 0  # Its release: 31 for the one that is called both 31.1 and 6.31.1.
    toolchain_rules: Archive | None = None  # The rules for the hermetic compiler and CUDA, where they are a download.
    downloader_rules: str = ""  # The text of the file that the rc files give Bazel's downloader.


def plain_name(repository: str) -> str:
    """A repository's name as its WORKSPACE would have it: `xla` for `xla+`, and `cuda` for `rules++extension+cuda`."""
    parts = re.split("[+~]", repository)  # Bazel 7 has `~` for `+`, and some versions add a module's version.
    name = parts[-1] if len(parts) > 2 else parts[0]
    return "" if name == "_main" else name


def read_dependencies(root: Path, bazel_version: str | None, flags: Sequence[str]) -> Dependencies:
    """`flags` are Bazel's options, once it has read every rc file."""
    bazel = numbers(bazel_version or "") or _BZLMOD_BY_DEFAULT
    bzlmod = rc_syntax.is_on(flags, "enable_bzlmod", default=bazel >= _BZLMOD_BY_DEFAULT)
    reads_workspace = not bzlmod or rc_syntax.is_on(flags, "enable_workspace", default=bazel < _NO_WORKSPACE_BY_DEFAULT)
    module = read_text(root / MODULE_FILE) if bzlmod else ""
    workspace = _first_text(root, WORKSPACE_FILES) if reads_workspace else ""
    macros = [read_text(path) for pattern in _MACROS_OF_WORKSPACE for path in root.glob(pattern)] if workspace else []
    as_module = re.search(r'name = "rules_python", version = "([^"]+)', module)
    rules_python = as_module or re.search(r'"rules_python-([\d.]+)"', workspace + _python_rules(root, "init_rules"))
    abseil = re.search(r'name = "abseil-cpp", version = "([\d.]+)', module)
    abseil = abseil or re.search(r"ABSL_COMMIT = .*# LTS ([\d.]+)", _first_text(root, _ABSEIL_RULES))
    protobuf = re.search(r'(?:name = "protobuf", version = "|"protobuf-\d+\.)(\d+)', "\n".join([module, *macros]))
    return Dependencies(
        bzlmod=bzlmod,
        local_wheel_folder=_local_wheel_folder(root, module + workspace),
        takes_lock_override=bool(workspace) and _takes_lock_override(root),
        bazel_asks_pypi=bool(as_module and numbers(as_module[1]) >= (2,)),
        rules_python=numbers(rules_python[1]) if rules_python else (),
        pythons=tuple(re.findall(r'python\.toolchain\([^)]*python_version = "(\d+\.\d+)', module)),
        abseil=numbers(abseil[1]) if abseil else (),
        protobuf=int(protobuf[1]) if protobuf else 0,
        toolchain_rules=_archive_named(TOOLCHAIN_RULES, "\n".join([module, workspace, *macros])),
        downloader_rules=_downloader_rules(root, flags),
    )


def _first_text(root: Path, names: Sequence[str]) -> str:
    return next(filter(None, (read_text(root / name) for name in names)), "")


def _local_wheel_folder(root: Path, declarations: str) -> Path | None:
    if named := re.search(r"""local_wheel_dist_folder\s*=\s*["']([^"']+)""", declarations):
        return root / named[1]
    return root / "dist" if "local_wheel" in declarations else None


def _takes_lock_override(root: Path) -> bool:
    """rules_ml_toolchain's Python rules do. A tree that uses those keeps only a dead copy of its own, or none."""
    delegates = f"@{TOOLCHAIN_RULES}//py" in _python_rules(root, "init_repositories")
    return delegates or "HERMETIC_REQUIREMENTS_LOCK" in _python_rules(root, "repo")


def _python_rules(root: Path, name: str) -> str:
    return _first_text(root, [f"{folder}/python_{name}.bzl" for folder in _PYTHON_FOLDERS])


def _archive_named(name: str, declarations: str) -> Archive | None:
    """The download of an `http_archive` or an `archive_override`."""
    for arguments in re.findall(rf'name = "{name}",\s(.*?)\n *\)\s', declarations + "\n", re.DOTALL):
        urls = tuple(re.findall(r'"(https?://[^"]+)"', arguments))
        if mirrored := re.search(r'tf_mirror_urls\(\s*"https://([^"]+)"', arguments):
            urls = (_TENSORFLOW_MIRROR + mirrored[1], *urls)
        if urls and (checksum := re.search(r'sha256 = "([0-9a-f]{64})"', arguments)):
            return Archive(urls, checksum[1])
        if urls and (integrity := re.search(r'integrity = "sha256-([A-Za-z0-9+/]{43}=)"', arguments)):
            return Archive(urls, base64.b64decode(integrity[1]).hex())
    return None


def _downloader_rules(root: Path, flags: Sequence[str]) -> str:
    spelled_alike = [flag.replace("--experimental_", "--", 1) for flag in flags]
    named = rc_syntax.values(spelled_alike, "downloader_config")
    return read_text(root / named[-1]) if named else ""
