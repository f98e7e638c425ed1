"""The assembler, linker and archiver that go with a compiler from a module system, Spack or conda."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence

from tfbackend.host.model import Compiler
from tfbackend.host.programs import real_path
from tfbackend.host.tools import SYSTEM_PATH, in_folders

BINUTILS = ("ld", "as", "ar")
_PREFERRED_BY_BAZEL = ("ld.lld", "ld.gold")


def with_own_binutils(compiler: Compiler, named_by_it: Sequence[str]) -> Compiler:
    """The compiler with the folders of its binutils. `named_by_it` are its answers to -print-prog-name."""
    if compiler.is_the_systems or sys.platform != "linux":
        return compiler
    folders = {name: _own_folder(name, answer, compiler) for name, answer in zip(BINUTILS, named_by_it)}
    own = tuple(dict.fromkeys(folder for folder in folders.values() if folder))
    searched = [*own, os.path.dirname(compiler.path)]
    lacking = [name for name in _PREFERRED_BY_BAZEL if folders["ld"] and not in_folders(name, searched)]
    return compiler._replace(binutils=own, lacking_linkers=tuple(lacking))


def _own_folder(name: str, answer: str, compiler: Compiler) -> str | None:
    """The folder of the program that the compiler names, or has beside it, or would find on this shell's PATH."""
    is_named = os.path.isabs(answer) and os.path.basename(answer) == name
    candidates = [answer if is_named else None, in_folders(name, [os.path.dirname(compiler.path)]), shutil.which(name)]
    folders = (real_path(os.path.dirname(program)) for program in candidates if program)
    return next((folder for folder in folders if folder not in SYSTEM_PATH), None)
