"""Finds the Bazel target that makes the wheel, and what it needs. TensorFlow has had three."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from tfbackend.files import read_text

PIP_PACKAGE = "tensorflow/tools/pip_package"


class Recipe(NamedTuple):
    target: str
    setup_script: Path | None = None
    by_script: bool = False  # The target is a script that packs the wheel outside Bazel.
    runs_patchelf: bool = False
    pywrap_skips_patchelf: bool = False
    adds_rpath: bool = False  # With a flag that patchelf has had since 0.14.
    bare_environment: bool = False  # The packing action is given no PATH at all.


def find_recipe(root: Path) -> Recipe | None:
    package = root / PIP_PACKAGE
    rules = build_file(package)
    if "wheel" in declared_targets(rules):
        return _inspect(package, f"//{PIP_PACKAGE}:wheel")
    if "wheel" in declared_targets(build_file(package / "v2")):
        return _inspect(package / "v2", f"//{PIP_PACKAGE}/v2:wheel")
    if "build_pip_package" in declared_targets(rules):
        return script_recipe(root)
    # A macro may declare the target under a name that the text does not show.
    return _inspect(package, f"//{PIP_PACKAGE}:wheel") if rules else None


def script_recipe(root: Path) -> Recipe:
    return _inspect(root / PIP_PACKAGE, f"//{PIP_PACKAGE}:build_pip_package")._replace(
        by_script=True, pywrap_skips_patchelf=False, bare_environment=False
    )


def recipe_for(root: Path, target: str) -> Recipe:
    """The recipe for a target that the user names. An unknown one promises nothing about its wheel."""
    for known in (find_recipe(root), script_recipe(root)):
        if known and known.target == target:
            return known
    package = root / target.rpartition("//")[2].partition(":")[0]
    return _inspect(package, target)._replace(setup_script=None, bare_environment=False)


def build_file(package: Path) -> str:
    return read_text(package / "BUILD.bazel") or read_text(package / "BUILD")


def declared_targets(rules: str) -> set[str]:
    return set(re.findall(r"""^[^#\n]*?\bname\s*=\s*["']([^"']+)["']""", rules, re.MULTILINE))


def _inspect(package: Path, target: str) -> Recipe:
    patterns = ("BUILD", "BUILD.bazel", "*.bzl", "*.py", "*.sh", "utils/*.bzl")
    paths = (path for pattern in patterns for path in package.glob(pattern) if path.is_file())
    contents = {path.name: path.read_bytes() for path in paths}
    patchers = {name for name, content in contents.items() if b"patchelf" in content}
    rule = contents.get("tf_wheel.bzl", b"")
    only_the_packer_patches = patchers == {"build_pip_package.py"}
    return Recipe(
        target,
        setup_script=next((path for path in (package / "setup.py.tpl", package / "setup.py") if path.is_file()), None),
        runs_patchelf=bool(patchers),
        pywrap_skips_patchelf=only_the_packer_patches and b"pywrap rules" in contents["build_pip_package.py"],
        adds_rpath=any(b"--add-rpath" in contents[name] for name in patchers),
        bare_environment=b"actions.run" in rule and not re.search(rb"use_default_shell_env|\benv\s*=", rule),
    )
