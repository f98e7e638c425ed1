"""The options that the tree's configure script would write: `opt`, `mkl` and the like, and test filters."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.host.model import Host
from tfbackend.plan.model import Facts, Toolchain
from tfbackend.plan.options import Option, action_env, config, options, repo_env
from tfbackend.plan.toolchain import target_architecture
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.features import MKL_ON_ARM
from tfbackend.tree.project import XLA

_NAMED_AFTER_THEIR_CONFIGS = ("monolithic", "dbg", "v1")
_NOT_TESTED_ON = {"windows": ["-no_windows", "-windows_excluded"], "macos": ["-nomac", "-no_mac", "-mac_excluded"]}


def switch_options(facts: Facts) -> Iterator[Option]:
    settings, features = facts.settings, facts.tree.features
    yield from _opt(facts)
    yield from (config(name, name) for name in _NAMED_AFTER_THEIR_CONFIGS if getattr(settings, name))
    if settings.dbg or "dbg" in settings.configs:
        # `mkl` and its relatives hold `-c opt`, which would win if they came later.
        yield Option("--compilation_mode=dbg", "dbg")
    if features.configure_defines_v2:
        yield Option("--define=tf_api_version=2", "as ./configure", "build:v2")
    if settings.mkl:
        yield config(_mkl_config(facts), "mkl")
    if settings.xla is False:
        yield Option("--define=with_xla_support=false", "xla")
    elif settings.xla or _configure_would_enable_xla(facts):
        yield Option("--define=with_xla_support=true", "xla")
    if settings.pywrap is not None:
        yield repo_env("USE_PYWRAP_RULES", "True" if settings.pywrap else "", "pywrap")  # Even "0" would mean on.
    yield from _system_libraries(facts)
    if features.configure_filters_tests:
        yield from _test_filters(settings, facts.host.system)


def _opt(facts: Facts) -> Iterator[Option]:
    settings, tree = facts.settings, facts.tree
    enabled = settings.opt or "opt" in settings.configs
    # TensorFlow has it defined even when off, because `dbg` in old trees and people at a shell refer to it.
    if not enabled and not tree.project.has_full_configure:
        return
    flags = settings.opt_flags or [_default_opt_flag(facts.host, enabled=enabled)]
    # Unlike ./configure, no --host_copt: the tools that the build runs gain nothing, and would be compiled again.
    yield from options("opt_flags", *(f"--copt={flag}" for flag in flags), scope="build:opt")
    if tree.features.configure_defines_optimisations:
        yield Option("--define=with_default_optimizations=true", "opt", "build:opt")
    if enabled:
        yield config("opt", "opt")


def _default_opt_flag(host: Host, *, enabled: bool) -> str:
    if host.system == "windows":
        return "/arch:AVX"
    if not enabled:
        return "-Wno-sign-compare"  # As ./configure has it: a flag that optimises nothing.
    return "-mcpu=native" if host.architecture in ("aarch64", "ppc64le") else "-march=native"


def _mkl_config(facts: Facts) -> str:
    if target_architecture(facts) == "aarch64":
        return facts.tree.config_for(MKL_ON_ARM) or MKL_ON_ARM[-1]
    return "mkl"


def _configure_would_enable_xla(facts: Facts) -> bool:
    features = facts.tree.features
    if facts.host.system == "windows" and features.configure_skips_xla_on_windows:
        return False
    return features.configure_enables_xla


def _system_libraries(facts: Facts) -> Iterator[Option]:
    libraries = set(facts.settings.system_libs)
    if facts.host.architecture == "s390x" and facts.tree.project.has_full_configure:
        libraries.add("boringssl")  # It has no big-endian port.
    if not libraries:
        return
    yield action_env("TF_SYSTEM_LIBS", ",".join(sorted(libraries)), "system_libs")  # Some genrules read it too.
    for name in ("PREFIX", "LIBDIR", "INCLUDEDIR", "PROTOBUF_INCLUDE_PATH"):
        if facts.host.environ.get(name):
            yield Option(f"--define={name}={facts.host.environ[name]}", f"the variable {name}")


def _test_filters(settings: Settings, system: System) -> list[Option]:
    """Options that leave out of a `bazel test` typed by hand what ./configure would."""
    has_gpu = settings.cuda or settings.rocm
    tags = ["-benchmark-test", "-no_oss", "-oss_excluded", *_NOT_TESTED_ON.get(system, [])]
    tags.append("-no_gpu" if has_gpu else "-gpu")
    if not settings.v1:
        tags.append("-v1only")
    listed = ",".join(tags)
    filters = [
        "--test_size_filters=small,medium",
        f"--test_tag_filters={listed},-oss_serial",
        f"--build_tag_filters={listed}",
    ]
    if has_gpu:
        filters.append("--test_env=LD_LIBRARY_PATH")
    return options("as ./configure", *filters, scope="test")


def xla_options(facts: Facts, toolchain: Toolchain) -> Iterator[Option]:
    """What XLA's own configure script adds to the options that it shares with TensorFlow."""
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
