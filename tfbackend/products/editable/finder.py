"""Imports an editable install's Python files from its checkout.

A copy of this file is installed with each one and runs at every start of Python, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_SITE = os.path.dirname(os.path.abspath(__file__))


class Finder:
    """Lays the installed files, which are the compiled and generated ones, over the checkout."""

    def __init__(self, checkout: str, packages: list[str]) -> None:
        self.checkout = checkout
        self.packages = packages

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.packages:
            return None
        if not os.path.isdir(self.checkout):
            raise ImportError(f"{name} is an editable install of {self.checkout}, which is gone. Install it again.")
        spec = PathFinder.find_spec(name, self._overlaid([_SITE] if path is None else path))
        if spec is None or spec.origin is None:
            return spec
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = self._overlaid(spec.submodule_search_locations)
        installed = self._both(spec.origin)[0]
        if installed != spec.origin and _looks_beside_itself(spec.origin):
            # Only __file__ moves. The loader still reads the source, and tracebacks still lead there.
            spec.origin = installed
        return spec

    def _overlaid(self, folders: list[str]) -> list[str]:
        return list(dict.fromkeys(place for folder in folders for place in self._both(folder)))

    def _both(self, path: str) -> list[str]:
        """A path as installed and as checked out. The environment may well lie inside the checkout."""
        for top in sorted((_SITE, self.checkout), key=len, reverse=True):
            below = path[len(top) :]
            if (path + os.sep).startswith(top + os.sep) and (not below or self._is_ours(below)):
                return [_SITE + below, self.checkout + below]
        return [path]

    def _is_ours(self, below: str) -> bool:
        return below.split(os.sep)[1].partition(".")[0] in self.packages


def _looks_beside_itself(source: str) -> bool:
    """Such a module expects libraries or data next to it, and those are among the installed files."""
    with open(source, "rb") as stream:
        text = stream.read()
    return b"__file__" in text or b"resource_loader" in text


def install(checkout: str, packages: list[str]) -> None:
    sys.meta_path.insert(0, Finder(checkout, packages))  # type: ignore[arg-type]
