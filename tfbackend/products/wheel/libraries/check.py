"""Runs the check on a built wheel: completes it if that helps, and refuses it if it would not load.

Reading TensorFlow's binaries takes seconds, so each verdict is cached until a file that it rests on changes.
"""

from __future__ import annotations

import functools
from pathlib import Path

from tfbackend import console, process
from tfbackend.diagnose.preflight import LIBRARIES, is_skipped
from tfbackend.errors import BackendError
from tfbackend.files import file_signature, remove, short_hash
from tfbackend.host.elf import MACHINES, SystemLibraries
from tfbackend.host.programs import PATCHELF, find_patchelf
from tfbackend.host.python import running_python
from tfbackend.plan.model import Facts, Plan
from tfbackend.plan.toolchain import target_architecture
from tfbackend.products.wheel.libraries.linkage import Linkage, trace, write_completed
from tfbackend.products.wheel.libraries.symbols import undefined_symbols
from tfbackend.products.wheelfile import open_wheel
from tfbackend.state.cache import Cache
from tfbackend.state.venvs import ensure_venv

_MOST_SYMBOLS_SHOWN = 10
_PYTHON_AND_RECORD = (".py", ".dist-info/RECORD")


def loadable(built: Path, plan: Plan, cache: Cache, bazel_bin: Path | None, output_base: Path) -> Path:
    """The wheel as it was built, or a completed copy of it in the output base."""
    facts = plan.facts
    if facts.host.system != "linux" or is_skipped(LIBRARIES, facts.settings):
        return built
    target = target_architecture(facts)
    search_path = plan.environment.get("LD_LIBRARY_PATH")
    key = (LIBRARIES, bazel_bin, search_path, target, facts.host.python.executable)
    examine = functools.cache(lambda: _examine(built, facts, bazel_bin, output_base))

    def complete() -> tuple[str | None, list[str]]:
        completed, relied_on = examine()
        return completed, [*relied_on, completed] if completed else relied_on

    # An edit to Python cannot change the verdict, but a completed copy has to be written again.
    if not cache.get_until_files_change((*key, contents_hash(built, cache, skipped=_PYTHON_AND_RECORD)), examine):
        return built
    return Path(cache.get_until_files_change((*key, "completed", contents_hash(built, cache)), complete) or built)


def contents_hash(path: Path, cache: Cache, skipped: tuple[str, ...] = ()) -> str:
    """A hash of what is in a wheel, but for the members whose names end in one of `skipped`.

    A packing script writes a new file each time, with the same members.
    """

    def read() -> str:
        with open_wheel(path) as wheel:
            kept = (each for each in wheel.members() if not each.filename.endswith(skipped))
            members = [(each.filename, each.file_size, each.CRC, each.external_attr) for each in kept]
            return short_hash(path.name, members)

    known: str = cache.get(("contents", *file_signature(path), skipped), read)
    return known


def _examine(built: Path, facts: Facts, bazel_bin: Path | None, output_base: Path) -> tuple[str | None, list[str]]:
    """The completed wheel, if one was needed, and the files that this verdict rests on."""
    completed = output_base / "tfbackend/completed" / built.name
    with open_wheel(built) as wheel:
        system = _system_libraries(facts, output_base)
        linkage = trace(wheel, bazel_bin, system)
        if not built.stem.endswith("-any"):
            _check_architecture({binary.machine for binary in linkage.binaries.values()}, target_architecture(facts))
        if linkage.missing:
            raise _cannot_load(linkage.missing)
        relied_on = sorted(linkage.from_system | _check_symbols(linkage, facts, system))
        if linkage.to_add:
            console.announce(f"Adding what the wheel rule left out: {console.short_list(list(linkage.to_add))}.")
            remove(completed.parent)
            write_completed(wheel, linkage, completed, _patchelf(facts) if linkage.to_redirect else None)
            relied_on += linkage.to_add.values()
    return str(completed) if linkage.to_add else None, [str(path) for path in relied_on]


def _check_architecture(machines: set[str], target: str) -> None:
    if machines and target in MACHINES and MACHINES[target] not in machines:
        actual = [name for name, machine in MACHINES.items() if machine in machines] or sorted(machines)
        raise BackendError(
            f"The wheel would be tagged for {target}, but its binaries are for {', '.join(actual)}.",
            "Give --cpu and a --crosstool_top that agree.",
        )


def _check_symbols(linkage: Linkage, facts: Facts, system: SystemLibraries) -> set[Path]:
    """Refuse a wheel that needs a symbol which nothing defines. Return the libraries that were consulted."""
    machine = MACHINES.get(target_architecture(facts))
    binaries = {name: binary for name, binary in linkage.binaries.items() if binary.machine == machine}
    undefined = undefined_symbols(binaries, linkage.symbols, system, Path(facts.host.python.executable))
    if not undefined.by_member:
        return undefined.libraries_read
    users = {symbol: member for member, symbols in undefined.by_member.items() for symbol in symbols}
    shown = list(users)[:_MOST_SYMBOLS_SHOWN]
    demangled = process.capture(["c++filt", *shown]).stdout.splitlines() or shown
    lines = []
    for symbol, readable in zip(shown, demangled):
        lines.append(f"    {readable}, for {users[symbol]}")
        if readable != symbol:
            lines.append(f"        {symbol}")
    if len(users) > len(shown):
        lines.append(f"    and {len(users) - len(shown):,} more")
    raise BackendError(
        "\n".join(["The wheel would stop at an undefined symbol. Neither it, Python nor this system defines:", *lines]),
        "Link the library that has it: most often a rule lacks a dependency, or a setting leaves out its source. "
        f"(To deliver it anyway: -C skip_checks={LIBRARIES})",
    )


def _system_libraries(facts: Facts, output_base: Path) -> SystemLibraries:
    host, settings = facts.host, facts.settings
    prefixes = [Path(host.python.executable).parent.parent]
    if host.cuda and (settings.cuda_path or not facts.tree.features.hermetic_cuda):
        prefixes.append(Path(host.cuda.path))
    prefixes += [path for path in (settings.cudnn_path, settings.nccl_path, settings.rocm_path) if path]
    folders = [prefix / name for prefix in prefixes for name in ("lib", "lib64")]
    return SystemLibraries(folders, temporary_folders=[facts.state.root, output_base])


def _patchelf(facts: Facts) -> str:
    """An installed patchelf, or else one from pip. Few wheels need it, so frontends are not asked for it."""
    if installed := find_patchelf():
        return installed
    python = ensure_venv(facts.state.pythons / PATCHELF, running_python().executable, facts.settings, [PATCHELF])
    return str(python.with_name(PATCHELF))


def _cannot_load(missing: dict[str, list[str]]) -> BackendError:
    lines = [f"    {library}, for {console.short_list(users)}" for library, users in sorted(missing.items())]
    headline = "The wheel would not load. Neither it, its requirements, this system nor Bazel's outputs have:"
    return BackendError(
        "\n".join([headline, *lines]),
        "Install the library, or put its folder on LD_LIBRARY_PATH, and build again: nothing is recompiled. "
        f"(To deliver it anyway: -C skip_checks={LIBRARIES})",
    )
