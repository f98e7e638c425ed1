"""The tree's own switches: `opt`, `mkl` and the like."""

from __future__ import annotations

from collections.abc import Iterator

from tfbackend.plan.facts import Facts
from tfbackend.plan.options import Option, action_env, config, options, repo_env

_THIS_CPU = {"aarch64": "-mcpu=native", "ppc64le": "-mcpu=native"}


def feature_options(facts: Facts) -> Iterator[Option]:
    settings, tree = facts.settings, facts.tree
    yield from _opt(facts)
    yield from (config(name, name) for name in ("monolithic", "dbg", "v1") if getattr(settings, name))
    if settings.dbg or "dbg" in settings.configs:
        # `mkl` and its relatives hold `-c opt`, which would win if they came later.
        yield Option("--compilation_mode=dbg", "dbg")
    if "build:v2" in tree.configure_script:
        yield Option("--define=tf_api_version=2", "as ./configure", "build:v2")
    if settings.mkl:
        arm = ("mkl_aarch64_threadpool", "mkl_aarch64") if facts.host.architecture == "aarch64" else ("mkl",)
        yield config(next((name for name in arm if name in tree.configs), arm[-1]), "mkl")
    if settings.xla is not None or _configure_enables_xla(facts):
        yield Option(f"--define=with_xla_support={str(settings.xla is not False).lower()}", "xla")
    if settings.pywrap is not None:
        yield repo_env("USE_PYWRAP_RULES", "True" if settings.pywrap else "", "pywrap")  # Even "0" would mean on.
    yield from _system_libraries(facts)
    if tree.configure_script:
        yield from _test_filters(facts)


def _opt(facts: Facts) -> Iterator[Option]:
    settings, tree, host = facts.settings, facts.tree, facts.host
    enabled = settings.opt or "opt" in settings.configs
    if not enabled and tree.kind != "tensorflow":
        return
    # It is defined even when off, because `dbg` in old trees and people at a shell refer to it.
    unasked = _THIS_CPU.get(host.architecture, "-march=native") if enabled else "-Wno-sign-compare"
    flags = settings.opt_flags or ("/arch:AVX" if host.system == "windows" else unasked,)
    # Unlike ./configure, no --host_copt: the tools that the build runs gain nothing, and would be compiled again.
    yield from options("opt_flags", *(f"--copt={flag}" for flag in flags), scope="build:opt")
    if "with_default_optimizations" in tree.configure_script:
        yield Option("--define=with_default_optimizations=true", "opt", "build:opt")
    if enabled:
        yield config("opt", "opt")


def _configure_enables_xla(facts: Facts) -> bool:
    """Up to 2.4 it is `./configure`, not .bazelrc, that turns XLA on."""
    script = facts.tree.configure_script
    if "xla_enabled_by_default" in script:
        return facts.host.system != "windows"
    return "--config=xla" in script


def _system_libraries(facts: Facts) -> Iterator[Option]:
    libraries = set(facts.settings.system_libs)
    if facts.host.architecture == "s390x" and facts.tree.kind == "tensorflow":
        libraries.add("boringssl")  # It has no big-endian port.
    if not libraries:
        return
    yield action_env("TF_SYSTEM_LIBS", ",".join(sorted(libraries)), "system_libs")
    for name in ("PREFIX", "LIBDIR", "INCLUDEDIR", "PROTOBUF_INCLUDE_PATH"):
        if facts.host.environ.get(name):
            yield Option(f"--define={name}={facts.host.environ[name]}", f"the variable {name}")


def _test_filters(facts: Facts) -> list[Option]:
    """What `./configure` leaves out of a `bazel test` typed by hand."""
    settings = facts.settings
    tags = ["-benchmark-test", "-no_oss", "-oss_excluded"]
    tags += {"windows": ["-no_windows", "-windows_excluded"], "macos": ["-nomac", "-no_mac", "-mac_excluded"]}.get(
        facts.host.system, []
    )
    tags.append("-no_gpu" if settings.cuda or settings.rocm else "-gpu")
    if not settings.v1:
        tags.append("-v1only")
    listed = ",".join(tags)
    filters = [
        "--test_size_filters=small,medium",
        f"--test_tag_filters={listed},-oss_serial",
        f"--build_tag_filters={listed}",
    ]
    if settings.cuda or settings.rocm:
        filters.append("--test_env=LD_LIBRARY_PATH")
    return options("as ./configure", *filters, scope="test")
