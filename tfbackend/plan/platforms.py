"""The options for each operating system and architecture, for ROCm and for TPUs, and the wheel's platform tag."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.errors import BackendError
from tfbackend.host.model import Python, Windows
from tfbackend.plan.crosstool import gpu_crosstool_options
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import Option, action_env, config, for_both_compiles, options, repo_env
from tfbackend.plan.toolchain import target_architecture
from tfbackend.settings.model import Settings
from tfbackend.systems import System


def platform_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    host = facts.host
    if host.system == "windows":
        yield from _windows(facts, toolchain)
    if not facts.tree.project.has_configure:
        return
    if host.system == "macos":
        target = _macos_target(facts.settings, target_architecture(facts))
        yield repo_env("MACOSX_DEPLOYMENT_TARGET", target, "macos_deployment_target")
        yield action_env("MACOSX_DEPLOYMENT_TARGET", target, "macos_deployment_target")
        yield Option(f"--macos_minimum_os={target}", "macos_deployment_target")
    elif facts.tree.features.hermetic_python:
        # The wheel rule puts this in the tag without asking which system it is on.
        yield repo_env("MACOSX_DEPLOYMENT_TARGET", "", "not macOS")
    if host.architecture == "ppc64le" and toolchain.compiler and toolchain.compiler.vendor == "gcc":
        yield Option("--linkopt=-fuse-ld=gold", "ppc64le")


def wheel_tag(settings: Settings, python: Python, system: System, architecture: str) -> str:
    platform = f"{system}_{architecture}"
    if system == "windows":
        platform = "win_arm64" if architecture == "aarch64" else "win_amd64"
    elif system == "macos":
        target = _macos_target(settings, architecture).replace(".", "_")
        platform = f"macosx_{target}_{architecture.replace('aarch64', 'arm64')}"
    return f"{python.tag}-{python.abi}-{platform}"


def _macos_target(settings: Settings, architecture: str) -> str:
    """The oldest macOS that the wheel runs on, as major.minor."""
    default = "12" if architecture == "aarch64" else "10.15"
    major, minor, *_ = [*(settings.macos_deployment_target or default).split("."), "0"]
    if int(major) >= 11:
        minor = "0"  # From there on, installers know only tags that end in zero.
    return f"{major}.{minor}"


def _windows(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    tree, windows = facts.tree, facts.host.windows or Windows()
    if windows.visual_cpp:
        yield repo_env("BAZEL_VC", windows.visual_cpp, "Windows")
    if windows.bash:
        yield repo_env("BAZEL_SH", windows.bash, "Windows")
        yield Option(f"--shell_executable={windows.bash}", "Windows")
    if not tree.project.has_full_configure:
        return
    if "windows" not in tree.configs and "monolithic" in tree.configs:
        yield config("monolithic", "Windows")
        yield from for_both_compiles("Windows", "-w", "-DWIN32_LEAN_AND_MEAN", "-DNOGDI")
    msvc = toolchain.compiler is not None and toolchain.compiler.vendor == "msvc"
    if msvc and not tree.features.limits_msvc_optimiser:
        yield from for_both_compiles("Windows", "/d2ReducedOptimizeHugeFunctions")
    override = facts.host.environ.get("TF_OVERRIDE_EIGEN_STRONG_INLINE", "").strip().lower()
    if override not in ("0", "f", "false", "n", "no"):
        yield Option("--define=override_eigen_strong_inline=true", "saves hours with MSVC")
    yield Option("--define=no_tensorflow_py_deps=true", "Windows")
    if facts.settings.cuda:
        yield from options("quiet nvcc", "--copt=-nvcc_options=disable-warnings")


def accelerator_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, host = facts.settings, facts.host
    chosen = [name for name in ("cuda", "rocm", "tpu") if getattr(settings, name)]
    if len(chosen) > 1:
        raise BackendError(
            f"`{chosen[0]}` and `{chosen[1]}` are both on, but a build has one accelerator.", "Keep one."
        )
    if (settings.rocm or settings.tpu) and host.system != "linux":
        raise BackendError(f"`{chosen[0]}` is on, but TensorFlow supports it only on Linux.", "Turn it off.")
    if settings.tpu:
        yield config("tpu", "tpu")
    if not settings.rocm:
        return
    yield config("rocm", "rocm")
    if settings.rocm_path:
        yield action_env("ROCM_PATH", settings.rocm_path, "rocm_path")
    if targets := settings.rocm_targets or host.amd_gpus:
        yield repo_env("TF_ROCM_AMDGPU_TARGETS", ",".join(targets), "rocm_targets")
    if host.environ.get("HIP_PLATFORM"):
        yield action_env("HIP_PLATFORM", host.environ["HIP_PLATFORM"], "the variable HIP_PLATFORM")
    if toolchain.compiler:
        yield from gpu_crosstool_options(facts, "rocm")
    if toolchain.compiler and toolchain.compiler.vendor == "clang":
        yield repo_env("TF_ROCM_CLANG", "1", "compiler")
    elif toolchain.compiler:
        yield action_env("GCC_HOST_COMPILER_PATH", toolchain.compiler.path, "compiler")
