"""The programs that a tree's actions run from the host."""

from __future__ import annotations

from tfbackend import rcfile
from tfbackend.plan.options import requested_flags
from tfbackend.settings.model import Settings
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe

# Repository rules use these when they are there, and most builds get by without.
OPTIONAL = ("git",)


def uses_pywrap(settings: Settings, tree: Tree) -> bool:
    if settings.pywrap is not None:
        return settings.pywrap
    flags = [*rcfile.expand(tree.rc), *rcfile.flags(settings.bazel_flags)]
    return bool(rcfile.variables(flags).get("USE_PYWRAP_RULES"))


def builds_openmp(settings: Settings, tree: Tree, system: str) -> bool:
    """Whether the build compiles LLVM's OpenMP runtime, as `mkl` does."""
    configs = ["mkl"] if settings.mkl else []
    return "--define=build_with_openmp=true" in requested_flags(settings, tree, system, *configs)


def needed_programs(settings: Settings, tree: Tree, recipe: Recipe | None, system: str) -> list[str]:
    if system == "windows":
        return []
    programs = ["bash", "python3", *OPTIONAL]
    if (settings.cuda or settings.rocm) and tree.gpu_wrapper_runs_python and not tree.host_python:
        programs.append("python")
    spared = recipe is not None and recipe.pywrap_spares_patchelf and uses_pywrap(settings, tree)
    if system == "linux" and recipe and recipe.runs_patchelf and not spared:
        programs.append("patchelf")
    if builds_openmp(settings, tree, system):
        programs.append("perl")
    return programs
