"""Checks disks, memory, paths and what macOS and Windows need."""

from __future__ import annotations

import locale
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from tfbackend import process
from tfbackend.console import size
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.plan.model import Facts
from tfbackend.plan.resources import MEGABYTES_PER_JOB
from tfbackend.versions import numbers

_MB, _GB = 1 << 20, 1 << 30
# Gentoo's package asks for 16 GB of disk and 5 GB of memory, with system libraries and no CUDA.
_LEAST_FOR_OUTPUTS, _ENOUGH_FOR_OUTPUTS = 8 * _GB, 40 * _GB
_LEAST_FOR_PACKING, _ENOUGH_FOR_PACKING = 1 * _GB, 5 * _GB
_LEAST_FOR_ANYTHING = 50 * _MB
_LEAST_MEMORY, _ENOUGH_MEMORY = 1024, 5 * 1024
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs")


class _Room(NamedTuple):
    """The bytes that a full-size build needs in one folder."""

    purpose: str
    folder: Path
    setting: str  # What moves it.
    least: int
    enough: int


def check_disk(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    full_size = plan.facts.tree.features.full_size
    outputs = plan.output_base or plan.facts.state.root
    first_build = not (outputs / "execroot").exists()
    if first_build:
        least, enough = _LEAST_FOR_OUTPUTS, _ENOUGH_FOR_OUTPUTS
    else:
        least, enough = 0, _LEAST_FOR_OUTPUTS
    temporary = Path(tempfile.gettempdir())
    yield _check_room(_Room("Bazel's outputs", outputs, "`state_dir`", least, enough), full_size=full_size)
    yield _check_room(
        _Room("temporary files", temporary, "TMPDIR", _LEAST_FOR_PACKING, _ENOUGH_FOR_PACKING), full_size=full_size
    )
    if plan.facts.state.is_fallback:
        yield warning(
            f"Your cache folder cannot be written, so finished work goes to {plan.facts.state.root.parent}.",
            "Set `state_dir` to a folder that lasts.",
        )
    if full_size and first_build and _file_system(outputs) in _NETWORK_FILE_SYSTEMS:
        yield warning("Bazel's outputs would be on a network disk, where it is slow and can fail.", "Set `state_dir`.")


def _check_room(room: _Room, *, full_size: bool) -> Finding:
    existing = next(path for path in (room.folder, *room.folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    message = f"{size(free)} is free for {room.purpose}, in {room.folder}."
    cure = f"Free some space (see `tfbackend cache`), or point {room.setting} at a larger disk."
    if free < _LEAST_FOR_ANYTHING or (full_size and free < room.least):
        return error(f"Only {message}", cure)
    if full_size and free < room.enough:
        return warning(f"Only {message} Allow {size(room.enough)}.", cure)
    return ok(message)


def check_memory(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    memory = plan.facts.host.memory
    jobs = "1 job" if plan.jobs == 1 else f"{plan.jobs} jobs"
    message = f"{size(memory * _MB)} of memory for {jobs}."
    if not plan.facts.tree.features.full_size or plan.facts.settings.remote_executor:
        yield ok(message)
    elif memory < _ENOUGH_MEMORY:
        report = error if memory < _LEAST_MEMORY else warning
        yield report(
            f"Only {message} The largest files need several GB each.", "Add memory or swap, or raise the limit."
        )
    elif plan.jobs * MEGABYTES_PER_JOB > memory:
        yield warning(f"Only {message} Compilers may be killed.", "Lower `jobs`, or remove it.")
    else:
        yield ok(message)


def check_workspace(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    tree = facts.tree
    move = "Move the checkout."
    yield _check_path(facts, "checkout", tree.root, move, refuses_spaces=not facts.bazel.allows_spaces_in_workspace)
    yield _check_path(facts, "state folder", facts.state.outputs, "Set `state_dir`.", refuses_spaces=False)
    minds_line_ends = tree.features.full_size and facts.host.system != "windows"
    if minds_line_ends and b"\r\n" in (tree.root / tree.workspace_file).read_bytes():
        yield warning(
            "The checkout has CRLF line ends, which break shell scripts and patches.", "Clone it on this system."
        )


def _check_path(facts: Facts, name: str, path: Path, cure: str, *, refuses_spaces: bool) -> Finding:
    described = f"The {name}'s path, {path},"
    needs_locale = facts.host.system == "linux" and not facts.bazel.reads_unicode_paths
    if not str(path).isascii() and needs_locale and not _has_latin_1_locale():
        return error(
            f"{described} is not ASCII, which Bazel {facts.bazel} cannot use here.",
            f"{cure} Or install the locale en_US.ISO-8859-1.",
        )
    if " " in str(path) and refuses_spaces:
        return error(f"{described} has a space, which Bazel {facts.bazel} refuses.", cure)
    if " " in str(path) and facts.tree.features.full_size:
        return warning(f"{described} has a space, which some of the tree's scripts mishandle.", cure)
    return ok(f"The {name} is {path}.")


def check_xcode(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if plan.facts.host.system != "macos":
        return
    release, compiler = plan.facts.tree.release, plan.toolchain.compiler
    sdk = process.capture(["xcrun", "--show-sdk-path"], timeout=60)
    if not sdk.ok:
        yield error(
            f"Xcode's tools do not work.\n{sdk.tail}", "Run `xcode-select --install` and `sudo xcodebuild -license`."
        )
    elif (1,) <= release <= (2, 20) and numbers(platform.mac_ver()[0]) >= (26,):
        yield warning("macOS 26 refuses this release's compiler wrapper.", "Apply tensorflow pull request 104948.")
    elif (1,) <= release <= (2, 19) and compiler and compiler.major >= 17:
        yield warning("This release's zlib does not compile with Apple Clang 17.", "Select Xcode 16.2 or older.")
    else:
        yield ok(f"The macOS SDK is at {sdk.stdout.strip()}.")


def check_windows(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    windows = plan.facts.host.windows
    if windows is None:
        return
    report = error if plan.facts.tree.project.has_configure else warning
    if not windows.bash:
        yield report(
            "MSYS2's bash was not found. WSL's cannot serve.", "Install MSYS2, or set BAZEL_SH to its bash.exe."
        )
    if not windows.visual_cpp:
        yield report("Visual C++ was not found.", "Install the Visual Studio build tools, or set BAZEL_VC.")
    if not windows.can_symlink:
        report = error if plan.facts.tree.features.full_size else warning
        yield report("This account may not make symlinks.", "Turn on Developer Mode, or build as administrator.")
    if not windows.long_paths:
        yield warning(
            "Long paths are off.", r"Set LongPathsEnabled to 1 in HKLM\SYSTEM\CurrentControlSet\Control\FileSystem."
        )
    if plan.output_base and len(str(plan.output_base)) > 40:
        yield warning(f"{plan.output_base} is too long a start for MSVC's paths.", r"Set state_dir = 'C:\b'.")
    yield ok(f"Bash is {windows.bash}, and Visual C++ is in {windows.visual_cpp}.")


def _file_system(path: Path) -> str:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[parent] for parent in path.parents if parent in mounts), "")


def _has_latin_1_locale() -> bool:
    """Whether there is the locale that Bazel looks for, in which Java passes the bytes of a path through unchanged."""
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        return bool(locale.setlocale(locale.LC_CTYPE, "en_US.ISO-8859-1"))
    except locale.Error:
        return False
    finally:
        locale.setlocale(locale.LC_CTYPE, before)
