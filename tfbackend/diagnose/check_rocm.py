"""Checks that ROCm is laid out as this tree expects. AMD has moved its programs and libraries between releases."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.files import read_text
from tfbackend.host.detect import DEFAULT_ROCM

_RULES = "third_party/gpus/rocm_configure.bzl"
_HIPCC = re.compile(r'"%\{hipcc_path\}":.*?"(/[\w/]*hipcc)"')
_LIBRARY = re.compile(r'\("(\w+)", rocm_config\.rocm_toolkit_path(?: \+ "/(\w+)")?\),')
_LIBRARY_FOLDERS = ("lib64", "lib64/stubs", "lib/x86_64-linux-gnu", "lib", ".")
_OLDER = "Or use the ROCm that this release was made for."


def check_rocm(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    if not facts.settings.rocm:
        return
    folder = facts.settings.rocm_path or DEFAULT_ROCM
    parts = list(filter(None, context.plan.options.variables.get("TF_ROCM_MULTIPLE_PATHS", "").split(":")))
    if absent := [part for part in parts if not os.path.isdir(part)]:
        yield error(f"TF_ROCM_MULTIPLE_PATHS has {absent[0]}, which is not a folder.", "Correct it.")
    elif not parts and not (folder / "include").is_dir():
        yield error(f"`rocm` is on, but {folder} holds no ROCm.", "Install it, or set `rocm_path`.")
    elif not parts:
        rules = read_text(facts.tree.root / _RULES) or read_text(facts.tree.root / "third_party/xla" / _RULES)
        yield from _check_layout(folder, rules)
    if not (facts.settings.rocm_targets or facts.host.amd_gpus):
        yield warning("No AMD GPU was found to compile for.", "Set `rocm_targets`.")
    yield ok(f"ROCm in {len(parts)} folders." if parts else f"ROCm at {folder}.")


def _check_layout(rocm: Path, rules: str) -> Iterator[Finding]:
    """Check for the hipcc and the libraries that `rules`, the text of the tree's rocm_configure.bzl, refers to."""
    named = _HIPCC.search(rules)
    hipcc = rocm / (named[1].lstrip("/") if named else "bin/hipcc")
    if not hipcc.is_file():
        moved = (rocm / "bin/hipcc").is_file()
        fix = f"It is in {rocm / 'bin'} now, so link it there. {_OLDER}" if moved else "Install ROCm's HIP compiler."
        report = error if named else warning
        yield report(f"This tree runs {hipcc}, which does not exist.", fix)
    for name, below in _LIBRARY.findall(rules):
        if not _has_library(rocm / below, name):
            moved = bool(below) and _has_library(rocm, name)
            fix = f"It is in {rocm / 'lib'} now, so link it there. {_OLDER}" if moved else "Install it."
            yield error(f"This tree needs lib{name}.so in {rocm / below / 'lib'}, which lacks it.", fix)


def _has_library(prefix: Path, name: str) -> bool:
    return any((prefix / folder / f"lib{name}.so").exists() for folder in _LIBRARY_FOLDERS)
