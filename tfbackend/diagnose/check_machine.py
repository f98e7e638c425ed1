"""Checks disks, memory, paths and what macOS and Windows need."""

from __future__ import annotations

import locale
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from tfbackend import process
from tfbackend.console import size
from tfbackend.diagnose.findings import CheckContext, Finding, error, ok, warning
from tfbackend.plan.model import Facts
from tfbackend.plan.resources import MEGABYTES_PER_JOB, disk_for_first_build

_MB, _GB = 1 << 20, 1 << 30
# Gentoo's package asks for 16 GB of disk and 5 GB of memory, with system libraries and no CUDA.
_LEAST_FOR_OUTPUTS = 8 * _GB
_LEAST_TMP, _ENOUGH_TMP = 1 * _GB, 5 * _GB  # The wheel is packed there.
_LEAST_FOR_ANYTHING = 50 * _MB
_LEAST_MEMORY, _ENOUGH_MEMORY = 1024, 5 * 1024  # In megabytes.
_LONGEST_WINDOWS_OUTPUT_BASE = 40  # MSVC allows 260 characters, and paths below it take the rest.
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs")


def check_disk(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    full_size = plan.facts.tree.features.full_size

    def check_space(folder: Path, *, purpose: str, setting: str, least: int, enough: int) -> Finding:
        free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
        message = f"{size(free)} is free for {purpose}, in {folder}."
        fix = f"Free some space (see `tfbackend cache`), or point {setting} at a larger disk."
        if free < _LEAST_FOR_ANYTHING or (full_size and free < least):
            return error(f"Only {message}", fix)
        if full_size and free < enough:
            return warning(f"Only {message} Allow {size(enough)}.", fix)
        return ok(message)

    outputs, temporary = plan.output_base or plan.facts.state.root, Path(tempfile.gettempdir())
    first_build = not (outputs / "execroot").exists()
    least = _LEAST_FOR_OUTPUTS if first_build else 0
    enough = disk_for_first_build(plan.facts) if first_build else _LEAST_FOR_OUTPUTS
    yield check_space(outputs, purpose="Bazel's outputs", setting="`state_dir`", least=least, enough=enough)
    yield check_space(temporary, purpose="temporary files", setting="TMPDIR", least=_LEAST_TMP, enough=_ENOUGH_TMP)
    if plan.facts.state.is_fallback:
        yield warning(
            f"Your cache folder cannot be written, so finished work goes to {plan.facts.state.root.parent}.",
            "Set `state_dir` to a folder that lasts.",
        )
    if full_size and first_build and _file_system(outputs) in _NETWORK_FILE_SYSTEMS:
        yield warning("Bazel's outputs would be on a network disk, where it is slow and can fail.", "Set `state_dir`.")


def check_memory(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    memory = plan.facts.host.memory
    jobs = "1 job" if plan.most_jobs == 1 else f"{plan.most_jobs} jobs"
    message = f"{size(memory * _MB)} of memory for {jobs}."
    is_demanding = plan.facts.tree.features.full_size and not plan.facts.settings.remote_executor
    if is_demanding and memory < _ENOUGH_MEMORY:
        report = error if memory < _LEAST_MEMORY else warning
        fix = "Add memory or swap, or raise the limit."
        yield report(f"Only {message} The largest files need several GB each.", fix)
    elif is_demanding and not plan.memory_watch and plan.jobs * MEGABYTES_PER_JOB > memory:
        yield warning(f"Only {message} Compilers may be killed.", "Lower `jobs`, or remove it.")
    else:
        yield ok(message)


def check_workspace(context: CheckContext) -> Iterator[Finding]:
    facts = context.plan.facts
    tree = facts.tree
    move = "Move the checkout."
    yield _check_path(facts, "checkout", tree.root, move, refuses_spaces=not facts.bazel.allows_spaces_in_workspace)
    yield _check_path(facts, "state folder", facts.state.outputs, "Set `state_dir`.", refuses_spaces=False)
    needs_lf = tree.features.full_size and facts.host.system != "windows"
    if needs_lf and b"\r\n" in (tree.root / tree.workspace_file).read_bytes():
        fix = "Clone it on this system."
        yield warning("The checkout has CRLF line ends, which break shell scripts and patches.", fix)


def _check_path(facts: Facts, name: str, path: Path, fix: str, *, refuses_spaces: bool) -> Finding:
    described = f"The {name}'s path, {path},"
    needs_locale = facts.host.system == "linux" and not facts.bazel.reads_unicode_paths
    if not str(path).isascii() and needs_locale and not _has_latin_1_locale():
        return error(
            f"{described} is not ASCII, which Bazel {facts.bazel} cannot use here.",
            f"{fix} Or install the locale en_US.ISO-8859-1.",
        )
    if " " in str(path) and refuses_spaces:
        return error(f"{described} has a space, which Bazel {facts.bazel} refuses.", fix)
    if " " in str(path) and facts.tree.features.full_size:
        return warning(f"{described} has a space, which some of the tree's scripts mishandle.", fix)
    return ok(f"The {name} is {path}.")


def check_xcode(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    if plan.facts.host.system != "macos":
        return
    sdk = process.capture(["xcrun", "--show-sdk-path"], timeout=60)
    if not sdk.ok:
        fix = "Run `xcode-select --install` and `sudo xcodebuild -license`."
        yield error(f"Xcode's tools do not work.\n{sdk.tail}", fix)
    else:
        yield ok(f"The macOS SDK is at {sdk.stdout.strip()}.")


def check_windows(context: CheckContext) -> Iterator[Finding]:
    plan = context.plan
    windows = plan.facts.host.windows
    if windows is None:
        return
    report = error if plan.facts.tree.project.has_configure else warning
    if not windows.bash:
        fix = "Install MSYS2, or set BAZEL_SH to its bash.exe."
        yield report("MSYS2's bash was not found. WSL's cannot serve.", fix)
    if not windows.visual_cpp:
        yield report("Visual C++ was not found.", "Install the Visual Studio build tools, or set BAZEL_VC.")
    if not windows.can_symlink:
        report = error if plan.facts.tree.features.full_size else warning
        yield report("This account may not make symlinks.", "Turn on Developer Mode, or build as administrator.")
    if not windows.long_paths:
        fix = r"Set LongPathsEnabled to 1 in HKLM\SYSTEM\CurrentControlSet\Control\FileSystem."
        yield warning("Long paths are off.", fix)
    if plan.output_base and len(str(plan.output_base)) > _LONGEST_WINDOWS_OUTPUT_BASE:
        yield warning(f"{plan.output_base} is too long a start for MSVC's paths.", r"Set state_dir = 'C:\b'.")
    yield ok(f"Bash is {windows.bash}, and Visual C++ is in {windows.visual_cpp}.")


def _file_system(path: Path) -> str:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[parent] for parent in path.parents if parent in mounts), "")


def _has_latin_1_locale() -> bool:
    """Whether the Latin-1 locale is installed. Bazel needs it for Java to pass a path's bytes through unchanged."""
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        return bool(locale.setlocale(locale.LC_CTYPE, "en_US.ISO-8859-1"))
    except locale.Error:
        return False
    finally:
        locale.setlocale(locale.LC_CTYPE, before)
