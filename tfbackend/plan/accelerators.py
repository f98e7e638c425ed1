"""ROCm and TPU, and the rule that a build has one accelerator."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.errors import BackendError
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import Option, action_env, config, repo_env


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
    if toolchain.compiler and toolchain.compiler.vendor == "clang":
        yield repo_env("TF_ROCM_CLANG", "1", "compiler")
    elif toolchain.compiler:
        yield action_env("GCC_HOST_COMPILER_PATH", toolchain.compiler.path, "compiler")
