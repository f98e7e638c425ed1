"""What XLA's own configure script adds to the options that it shares with TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import Option, action_env, config, options
from tfbackend.tree.project import XLA


def xla_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    settings, compiler = facts.settings, toolchain.compiler
    if facts.tree.project is not XLA:
        return
    if compiler and compiler.vendor == "gcc":
        yield action_env("GCC_HOST_COMPILER_PATH", compiler.path, "compiler")
    elif compiler and compiler.linker:
        yield Option(f"--linkopt=--ld-path={compiler.linker}", "compiler")
    if settings.cuda and not (settings.nccl_version or settings.nccl_path) and "nonccl" in facts.tree.configs:
        yield config("nonccl", "nccl_version")
    tags = ",".join(_tags_to_leave_out(facts))
    reason = "as XLA's configure"
    yield from options(reason, f"--build_tag_filters={tags}", f"--test_tag_filters={tags}")
    if facts.host.system != "windows":
        yield Option("--copt=-Wno-sign-compare", reason)
        if not settings.remote_executor:
            yield Option("--spawn_strategy=sandboxed", "as XLA documents")
    yield from options(reason, "--test_env=LD_LIBRARY_PATH", "--test_size_filters=small,medium", scope="test")


def _tags_to_leave_out(facts: Facts) -> Iterator[str]:
    yield "-no_oss"
    if facts.host.system == "macos":
        yield "-no_mac"
    if facts.settings.cuda:
        yield from ("-rocm-only", "-oneapi-only")
    elif facts.settings.rocm:
        yield from ("-cuda-only", "-oneapi-only")
    else:
        yield "-gpu"
