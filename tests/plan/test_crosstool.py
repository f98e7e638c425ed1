import pytest

from rig.hosts import LINUX, MACOS, plan_for, variables, written
from tfbackend.errors import BackendError

CUSTOM = "--crosstool_top=//t:t"


def test_a_custom_crosstool_turns_off_our_choice(tree):
    plan = plan_for(tree(), LINUX._replace(compilers=()), environ={"CC": "/absent"}, bazel_flags=CUSTOM)
    assert str(plan.toolchain) == "that of the crosstool //t:t"
    assert plan.options.has_config("clang_local")
    assert variables(plan)["CC"] == "/absent"
    assert not plan.options.values("copt")


def test_bazel_7_is_told_to_heed_it(tree):
    off = "--noincompatible_enable_cc_toolchain_resolution"
    assert off in written(plan_for(tree("other"), bazel_flags=CUSTOM))
    assert off not in written(plan_for(tree("other"), bazel_flags=f"{CUSTOM} --extra_toolchains=//t:all"))


@pytest.mark.parametrize(
    "given", [{"configs": "clang_local"}, {"bazel_flags": "--repo_env=USE_HERMETIC_CC_TOOLCHAIN=0"}]
)
def test_what_turns_the_hermetic_compiler_off_gets_a_local_one(tree, given):
    assert plan_for(tree(), **given).toolchain.compiler == LINUX.compilers[0]


@pytest.mark.parametrize(
    ("host", "cpu", "platform"),
    [(LINUX, "aarch64", "linux_aarch64"), (LINUX, "k8", "linux_x86_64"), (MACOS, "darwin", "macosx_10_15_x86_64")],
)
def test_the_tag_follows_the_cpu(tree, host, cpu, platform):
    assert plan_for(tree(), host, bazel_flags=f"--cpu={cpu} {CUSTOM}").wheel.endswith(f"-{platform}.whl")


def test_native_means_nothing_for_another_architecture(tree):
    with pytest.raises(BackendError, match="means this machine's CPU"):
        plan_for(tree(), opt="true", bazel_flags=f"--cpu=aarch64 {CUSTOM}")


def test_bazel_8_would_ignore_it_and_is_given_a_toolchain_or_refused(tree):
    with pytest.raises(BackendError, match="would ignore that flag"):
        plan_for(tree("master"), bazel_flags=CUSTOM)
    plan = plan_for(tree("master"), bazel_flags=f"{CUSTOM} --extra_toolchains=//t:all")
    assert str(plan.toolchain) == "that of the crosstool //t:all"
