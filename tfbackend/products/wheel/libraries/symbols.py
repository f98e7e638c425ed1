"""Finds the symbols that a wheel's binaries need and that nothing defines, without loading any of them.

A symbol counts as defined if any library that could be in the process has it. Whether that one is loaded in time
depends on the order of Python's imports, which cannot be known here, and a false alarm would hold back a good wheel.
"""

from __future__ import annotations

import array
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfbackend.host.elf import Binary, SystemLibraries, dynamic_symbols, read_binary

# The start of a mangled C++ name, or of its vtable's or typeinfo's, up to the length of its outermost namespace.
_NAMESPACE = re.compile(rb"_Z(?:T[VIST])?NK?(\d+)")
_OF_PYTHON = re.compile(rb"_?Py")
_OF_A_SANITIZER = re.compile(rb"__(asan|hwasan|msan|tsan|ubsan|lsan|sanitizer)_")  # Its runtime is preloaded.


class SymbolTable(NamedTuple):
    needed: list[bytes]
    defined: array.array[int]  # Hashes. The names of TensorFlow's would take hundreds of megabytes.
    namespaces: set[bytes]  # The C++ namespaces of its own code, as against templates from another's headers.


class Undefined(NamedTuple):
    by_member: dict[str, list[str]]
    libraries_read: set[Path]


def read_symbols(path: Path) -> SymbolTable:
    table = SymbolTable([], array.array("q"), set())
    for symbol in dynamic_symbols(path):
        if symbol.is_defined:
            table.defined.append(hash(symbol.name))
            if not symbol.is_weak and (namespace := _namespace(symbol.name)):
                table.namespaces.add(namespace)
        elif not symbol.is_weak:
            table.needed.append(symbol.name)
    return table


def undefined_symbols(
    binaries: Mapping[str, Binary], tables: Mapping[str, SymbolTable], system: SystemLibraries, python: Path
) -> Undefined:
    """`binaries` and `tables` are by the member's name. `python` is the interpreter that will import the wheel."""
    interpreter = read_binary(python)
    if interpreter and interpreter.machine not in {binary.machine for binary in binaries.values()}:
        interpreter = None
    outside = _Dependencies(binaries, system)
    incomplete = {member for member, binary in binaries.items() if not outside.find_all_for(binary)}
    if interpreter:
        outside.found.add(python)
        outside.find_all_for(interpreter)

    missing = {hash(name) for member in binaries for name in tables[member].needed}
    for table in (*(tables[member] for member in binaries), *map(read_symbols, outside.found)):
        missing.difference_update(table.defined)
    own_namespaces = {namespace for member in binaries for namespace in tables[member].namespaces}

    def is_certain(name: bytes, member: str) -> bool:
        if member in incomplete:  # A library that is not here, such as the GPU's driver, may define any other.
            return _namespace(name) in own_namespaces
        return not _OF_A_SANITIZER.match(name) and not (interpreter is None and _OF_PYTHON.match(name))

    by_member = {}
    for member in binaries:
        if names := [name for name in tables[member].needed if hash(name) in missing and is_certain(name, member)]:
            by_member[member] = sorted(name.decode(errors="replace") for name in names)
    return Undefined(by_member, outside.found)


class _Dependencies:
    """The libraries outside a wheel that its binaries load, directly or through others."""

    def __init__(self, binaries: Mapping[str, Binary], system: SystemLibraries) -> None:
        self.found: set[Path] = set()
        self._system = system
        self._packed = {member.rpartition("/")[2]: binary for member, binary in binaries.items()}
        self._packed |= {binary.soname: binary for binary in binaries.values() if binary.soname}
        self._is_complete: dict[str, bool] = {}

    def find_all_for(self, binary: Binary) -> bool:
        """Add what a binary loads to `found`, and return whether this machine has all of it."""
        results = [self._find(library, binary) for library in binary.needed]  # Each, even after one that is missing.
        return all(results)

    def _find(self, library: str, user: Binary) -> bool:
        if library not in self._is_complete:
            self._is_complete[library] = True  # Libraries may need each other.
            if packed := self._packed.get(library.rpartition("/")[2]):
                candidates = [packed]
            else:
                paths = {path.resolve() for path in self._system.find_all(library, user)}
                self.found.update(paths)
                candidates = list(filter(None, map(read_binary, paths)))
            results = list(map(self.find_all_for, candidates))
            self._is_complete[library] = any(results)
        return self._is_complete[library]


def _namespace(symbol: bytes) -> bytes | None:
    found = _NAMESPACE.match(symbol)
    return symbol[found.end() : found.end() + int(found[1])] if found else None
