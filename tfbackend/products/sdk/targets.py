"""Chooses the Bazel targets and flags that build the C and C++ libraries."""

from __future__ import annotations

from collections.abc import Container

from tfbackend.bazel.features import BazelFeatures
from tfbackend.plan.model import Plan

_FILE_NAMES = {"linux": "lib{}.so", "macos": "lib{}.dylib", "windows": "{}.dll"}
_IMPORT_LIBRARIES = ("tensorflow_dll_import_lib", "tensorflow_cc_dll_import_lib")
_HEADERS = "install_headers"  # A genrule that makes a folder.


def library_flags(bazel: BazelFeatures) -> list[str]:
    return ["--noincompatible_disallow_unsound_directory_outputs"] if bazel.objects_to_folder_outputs else []


def library_targets(plan: Plan, declared: Container[str], *, has_openmp: bool) -> list[str]:
    """The targets, or none where the tree cannot build them. `declared` are the names in tensorflow/BUILD."""
    host = plan.facts.host
    uses_pywrap = plan.options.variables.get("USE_PYWRAP_RULES")
    if uses_pywrap or _HEADERS not in declared or not plan.facts.bazel.allows_folder_outputs:
        return []
    libraries = ["tensorflow", "tensorflow_cc"]
    if not plan.options.has_config("monolithic"):
        libraries.append("tensorflow_framework")
    file_name = _FILE_NAMES.get(host.system, "lib{}.so").format
    names = []
    for library in libraries:
        if library in declared:
            names.append(library)
        elif file_name(library) in declared:
            names.append(file_name(library))
    if not names:
        return []
    if host.system == "windows":
        names += [name for name in _IMPORT_LIBRARIES if name in declared]
    targets = [f"//tensorflow:{name}" for name in (*names, _HEADERS)]
    if plan.facts.settings.mkl and has_openmp and host.architecture == "x86_64":
        openmp = "libiomp5md" if host.system == "windows" else "iomp5"
        targets.append(f"@llvm_openmp//:{file_name(openmp)}")
    return targets
