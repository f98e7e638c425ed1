"""What a build needs on Windows: MSYS2's bash, Visual C++, symlinks and long paths."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tfbackend import process
from tfbackend.files import short_hash
from tfbackend.host.model import Compiler, Windows
from tfbackend.versions import numbers


def detect_windows() -> Windows:
    shells = [os.environ.get("BAZEL_SH"), "C:/msys64/usr/bin/bash.exe", "C:/tools/msys64/usr/bin/bash.exe"]
    shells += [shutil.which("bash", path=folder) for folder in os.get_exec_path()]
    return Windows(
        bash=first_msys_bash(shell for shell in shells if shell and os.path.isfile(shell)),
        visual_cpp=_visual_cpp(),
        root=Path(os.environ.get("SYSTEMROOT", "C:/Windows")).as_posix(),
        can_symlink=_can_symlink(),
        long_paths=_long_paths(),
    )


def first_msys_bash(shells: Iterable[str]) -> str | None:
    """The first bash that is not WSL's, in System32 or WindowsApps, which cannot run Bazel's commands."""
    paths = (shell.replace("\\", "/") for shell in shells)
    return next((path for path in paths if not re.search("/(system32|sysnative|windowsapps)/", path.lower())), None)


def visual_cpp_compiler(folder: str) -> Compiler:
    toolsets = sorted(numbers(path.name) for path in Path(folder, "Tools/MSVC").glob("*"))
    return Compiler(folder, "msvc", toolsets[-1] if toolsets else (), short_hash(toolsets))


def _visual_cpp() -> str | None:
    folder = os.environ.get("BAZEL_VC")
    if not folder:
        installer = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer")
        wanted = ["-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64", "-property", "installationPath"]
        studio = process.capture([installer / "vswhere.exe", "-utf8", "-latest", "-products", "*", *wanted]).stdout
        folder = os.path.join(studio.strip(), "VC") if studio.strip() else ""
    return Path(folder).as_posix() if os.path.isdir(folder) else None


def _can_symlink() -> bool:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        os.symlink("target", os.path.join(folder, "link"))
        return True
    return False


def _long_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    return False
