"""The programs that a tree's actions run from the host."""

from __future__ import annotations

from tfbackend.plan.options import EffectiveOptions
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.model import Tree
from tfbackend.tree.recipe import Recipe

# Repository rules use these when they are there, and most builds get by without.
OPTIONAL = ("git",)


def needed_programs(settings: Settings, tree: Tree, recipe: Recipe | None, system: System) -> list[str]:
    if system == "windows":
        return []
    programs = ["bash", "python3", *OPTIONAL]
    features = tree.features
    if (settings.cuda or settings.rocm) and features.gpu_wrapper_runs_python and not features.host_python:
        programs.append("python")
    if system == "linux" and recipe and _runs_patchelf(settings, tree, recipe):
        programs.append("patchelf")
    if builds_openmp(settings, tree, system):
        programs.append("perl")
    return programs


def builds_openmp(settings: Settings, tree: Tree, system: System) -> bool:
    """Whether the build compiles LLVM's OpenMP runtime, as `mkl` does."""
    configs = ["mkl"] if settings.mkl else []
    return "--define=build_with_openmp=true" in EffectiveOptions.requested(settings, tree, system, *configs)


def _runs_patchelf(settings: Settings, tree: Tree, recipe: Recipe) -> bool:
    if not recipe.pywrap_skips_patchelf:
        return recipe.runs_patchelf
    if settings.pywrap is not None:
        return not settings.pywrap
    return not EffectiveOptions.requested(settings, tree, "linux").variables.get("USE_PYWRAP_RULES")
