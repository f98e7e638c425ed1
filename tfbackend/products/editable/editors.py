"""What lets a type checker, which runs no finder, see the checkout and the installed files as one package.

pyright joins two halves of a package only if each has a folder with no __init__.py on the way to it.
"""

from __future__ import annotations

import ast
import contextlib
import posixpath
from collections.abc import Iterable
from pathlib import Path

from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.wheelfile import Wheel


def path_line(checkout: Path) -> str:
    """The line of a .pth file that puts the checkout last on sys.path.

    A plain path has to be in the locale's encoding, so any other is added by code.
    """
    plain = f"{checkout}\n"
    is_plain = plain.isascii() and plain.count("\n") == 1
    return plain if is_plain else f"import sys; sys.path.append({str(checkout)!a})\n"


def bare_packages(wheel: Wheel, overlay: Overlay) -> list[str]:
    """The packages such as `tensorflow.core`, whose __init__.py is only an empty one that the packing step added."""
    names = [name for name in overlay.generated if name.count("/") == 2 and name.endswith("/__init__.py")]
    folders = [posixpath.dirname(name) for name in names if not wheel.archive.getinfo(name).file_size]
    return [folder.replace("/", ".") for folder in folders if (overlay.checkout / folder).is_dir()]


def package_stubs(overlay: Overlay, members: Iterable[str]) -> dict[str, str]:
    """A stub that names the checkout's modules, for each deeper package with an __init__.py and installed files."""
    live = set(overlay.live)
    installed = {parent.as_posix() for name in members if name not in live for parent in Path(name).parents}
    stubs = {}
    for name in live:
        folder, file = posixpath.split(name)
        if (
            file == "__init__.py"
            and folder.count("/") > 1
            and folder in installed
            and _defines_nothing(overlay.checkout / name)
        ):
            paths = (overlay.checkout / folder).glob("*.py")
            modules = sorted(path.stem for path in paths if _is_public_module(path.stem))
            imports = "".join(f"import {folder.replace('/', '.')}.{module} as {module}\n" for module in modules)
            stubs[f"{name}i"] = f"{imports}\n__all__ = {modules!r}\n"
    return stubs


def _is_public_module(name: str) -> bool:
    return name.isidentifier() and name != "__init__" and not name.endswith("_test")


def _defines_nothing(path: Path) -> bool:
    """Whether a stub in its place would hide no public name."""
    with contextlib.suppress(SyntaxError, ValueError):
        statements = [each for each in ast.parse(path.read_bytes()).body if not isinstance(each, ast.Expr)]
        return all(isinstance(each, ast.Assign) and ast.unparse(each).startswith("_") for each in statements)
    return False
