"""Imports an editable install's Python files from its checkout.

A copy of this file is installed with each one and runs at every start of Python, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

SHOWN_MODULES = "_TFBACKEND_SHOWN_MODULES"  # A variable, in which a test's rule asks for hidden modules.
QUIET = "_TFBACKEND_QUIET"  # A variable, for a program that gives the notices itself.
FRESHNESS_PREFIX = "_tfbackend_freshness_"
_ANNOUNCED: set[str] = set()
_SITE = os.path.dirname(os.path.abspath(__file__))
_LIBRARY_SUFFIXES = (b".so", b".dylib", b".dll", b".pyd")


class Finder:
    """An import hook that overlays the installed files, the compiled and generated ones, on the checkout."""

    def __init__(
        self,
        *,
        checkout: str,
        packages: list[str],
        bare_packages: list[str],
        hidden: list[str],
        base: str | None,
        built_edits: dict[str, str],
        is_prebuilt: bool,
        config: dict[str, list[str]],
        not_kept: dict[str, str],
        name: str,
    ) -> None:
        self.checkout = checkout
        self.packages = packages
        self.bare_packages = bare_packages  # Those whose empty __init__.py was left out, for the sake of editors.
        self.hidden = hidden  # Modules of the checkout that would switch something on by being there.
        # For `tfbackend test`: the commit that the binaries were built from, and the hash of each source edited then.
        self.base = base
        self.built_edits = built_edits
        # For a refresh: where the binaries came from, and the -C settings that were given, less any secret.
        self.is_prebuilt = is_prebuilt
        self.config = config
        self.not_kept = not_kept  # Where each other setting came from, unless that was pyproject.toml.
        self.name = name  # The distribution's, as in a wheel's file name.

    def notices(self, other_files: list[str]) -> list[str]:
        """A line for each thing that is wrong with the install."""
        freshness = import_module(FRESHNESS_PREFIX + self.name)
        lines = freshness.SNAPSHOT.notice(self.checkout, other_files), freshness.rival_notice(_SITE, self.name)
        return [line for line in lines if line]

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        # Going by the folders and not the name serves jedi too, which asks for `b` when it means `a.b`.
        if path is None and name not in self.packages:
            return None
        if path is not None and all(len(self._locations(folder)) == 1 for folder in path):
            return None
        if not os.path.isdir(self.checkout):
            raise ImportError(f"{name} is an editable install of {self.checkout}, which is gone. Install it again.")
        if path is None and name not in _ANNOUNCED and not os.environ.get(QUIET):
            _ANNOUNCED.add(name)
            self._print_notices()
        if name in self.hidden and name not in os.environ.get(SHOWN_MODULES, "").split():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name in self.bare_packages:  # As a namespace package it would lose to the API's package of the same name.
            bare = ModuleSpec(name, None, is_package=True)
            bare.submodule_search_locations = self._locations(os.path.join(_SITE, *name.split(".")))
            return bare
        spec = PathFinder.find_spec(name, self._overlaid([_SITE] if path is None else path))
        if spec is None or spec.origin is None:
            return spec
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = self._overlaid(spec.submodule_search_locations)
        installed = self._locations(spec.origin)[0]
        if installed != spec.origin and _needs_installed_siblings(spec.origin, os.path.dirname(installed)):
            # Only __file__ moves. Given another name than the source has, coverage.py goes by the source.
            spec.origin = f"{installed[:-3]}.editable.py"
        return spec

    def _print_notices(self) -> None:
        try:
            for line in self.notices([]):
                print(f"tfbackend: {line}", file=sys.stderr)
        except (OSError, ImportError, ValueError):  # Advice is no reason for an import to fail.
            pass

    def _overlaid(self, folders: list[str]) -> list[str]:
        return list(dict.fromkeys(place for folder in folders for place in self._locations(folder)))

    def _locations(self, path: str) -> list[str]:
        """A path as installed and as checked out. The environment may well lie inside the checkout."""
        for top in sorted((_SITE, self.checkout), key=len, reverse=True):
            below = str(path)[len(top) :]
            if f"{path}{os.sep}".startswith(top + os.sep) and (not below or self._is_ours(below)):
                return [_SITE + below, self.checkout + below]
        return [path]

    def _is_ours(self, below: str) -> bool:
        return below.split(os.sep)[1].partition(".")[0] in self.packages


class Aliases:
    """Makes imports such as `tsl.protobuf` work. The packing step rewrites them, and so a live file still has them."""

    def __init__(self, real_names: dict[str, str]) -> None:
        self.real_names = real_names

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        top, dot, below = name.partition(".")
        if top not in self.real_names or not self._is_unclaimed(top):
            return None
        real = self.real_names[top] + dot + below
        import_module(real)
        return ModuleSpec(name, self, loader_state=real)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        spec = module.__spec__  # type: ignore[attr-defined]
        sys.modules[spec.name] = sys.modules[spec.loader_state]  # The same module, as a proto must not load twice.

    def _is_unclaimed(self, top: str) -> bool:
        """Whether no other package has this name."""
        if top in sys.modules:
            return sys.modules[top].__name__ == self.real_names[top]
        other = PathFinder.find_spec(top)
        return other is None or other.origin is None


def _needs_installed_siblings(source: str, installed_folder: str) -> bool:
    """Whether a module may expect libraries or data next to it that are among the installed files."""
    with open(source, "rb") as stream:
        text = stream.read()
    if b"__file__" not in text and b"resource_loader." not in text:
        return False
    if any(suffix + quote in text for suffix in _LIBRARY_SUFFIXES for quote in (b'"', b"'")):
        return True
    installed = os.listdir(installed_folder) if os.path.isdir(installed_folder) else []
    only_there = set(installed) - set(os.listdir(os.path.dirname(source)))
    stems = [os.fsencode(name.partition(".")[0]) for name in only_there if not name.endswith((".py", ".pyi"))]
    return any(quote + stem in text for stem in stems for quote in (b'"', b"'"))


def install(finder: Finder, aliases: Aliases) -> None:
    sys.meta_path[:0] = [aliases, finder]  # type: ignore[list-item]
