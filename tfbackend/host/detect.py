"""Detects what this machine has, skipping whatever the settings make irrelevant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend.errors import BackendError
from tfbackend.files import read_text, short_hash
from tfbackend.host import compilers, hardware, programs, python, windows
from tfbackend.host.indexes import package_indexes
from tfbackend.host.model import Host
from tfbackend.settings.model import Settings
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.systems import this_architecture, this_system

DEFAULT_ROCM = Path("/opt/rocm")


class Needs(NamedTuple):
    """What a build requires of the machine, by the tree, the rc files and the settings."""

    programs: Sequence[str]  # Those that actions run.
    packages: Sequence[str]  # Those that actions import from the host's Python.
    compiler: str | None
    variables: Mapping[str, str]  # Those that actions get.
    indexes: bool  # Bazel gets the Python packages itself, and reads none of pip's configuration.


def detect_host(
    settings: Settings, root: Path, state: State, cache: Cache, needs: Needs, environ: Mapping[str, str]
) -> Host:
    cpu = hardware.cpu_description()
    if settings.python:
        interpreter = python.named_python(settings.python, root, needs.packages)
    else:
        interpreter = python.running_python()
    named = programs.find_named(settings.tools, root)
    folders = programs.locate_needed(needs.programs, root, state, interpreter.executable)
    folders |= {
        name: programs.folder_for_named(named[name], state) if name in named else None for name in settings.tools
    }
    search = compilers.CompilerSearch(cache, cpu, needs.variables)
    found = search.named(needs.compiler, root) if needs.compiler else search.installed()
    host = Host(
        system=this_system(),
        architecture=this_architecture(),
        python=interpreter,
        cores=hardware.usable_cores(),
        memory=hardware.usable_memory(),
        cpu=cpu,
        compilers=found.compilers,
        compiler_error=found.error,
        tool_folders=folders,
        named_tools=named,
        indexes=package_indexes(environ) if needs.indexes else (),
        certificates=_certificates(settings.ca_certificates) if settings.ca_certificates else "",
        environ=environ,
    )
    if settings.cuda:
        host = host._replace(cuda=hardware.cuda_toolkit(settings.cuda_path, settings.cuda_version))
    if settings.cuda and not settings.compute_capabilities:
        gpus = hardware.nvidia_gpus()
        host = host._replace(gpus=gpus.capabilities, why_no_gpu=gpus.why_none)
    if settings.rocm:
        host = host._replace(amd_gpus=hardware.amd_targets(settings.rocm_path or DEFAULT_ROCM))
    return _with_windows(host) if host.system == "windows" else host


def _with_windows(host: Host) -> Host:
    found = windows.detect_windows()
    usable = [compiler for compiler in host.compilers if compiler.vendor == "clang"]
    if found.visual_cpp:
        usable.append(windows.visual_cpp_compiler(found.visual_cpp))
    return host._replace(windows=found, compilers=tuple(usable))


def _certificates(path: Path) -> str:
    text = read_text(path)
    if "-----BEGIN CERTIFICATE-----" not in text:
        raise BackendError(
            f"`ca_certificates` names {path}, which is missing or holds no PEM certificate.",
            "Point it at a file with a -----BEGIN CERTIFICATE----- line.",
        )
    return short_hash(text)
