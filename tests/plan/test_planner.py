"""Releases, names, Python, compilers and resources."""

import itertools
import os
import platform
import re
import subprocess

import pytest

from rig import append, replace, tools, write
from rig.hosts import LINUX, MACOS, WINDOWS, clang, gcc, plan_for, variables, written
from rig.trees import ERAS
from tfbackend import rc_syntax
from tfbackend.errors import BackendError
from tfbackend.host.model import Python, PythonWithBuildPackages
from tfbackend.host.toolchain import INSTRUCTION_SETS
from tfbackend.versions import numbers

P = "//tensorflow/tools/pip_package"


@pytest.mark.parametrize(
    ("era", "target", "bazel", "wheel"),
    [
        ("1.15", f"{P}:build_pip_package", "0.26.1", "tensorflow-1.15.0"),
        ("2.15", f"{P}:build_pip_package", "6.1.0", "tensorflow-2.15.0rc1"),
        ("2.16", f"{P}/v2:wheel", "6.1.0", "tensorflow-2.16.0"),
        ("2.21", f"{P}:wheel", "7.4.1", "tensorflow-2.21.0.dev0+selfbuilt"),
    ],
)
def test_the_tree_says_how_it_builds(tree, era, target, bazel, wheel):
    plan = plan_for(tree(era))
    assert (plan.facts.recipe.target, plan.facts.tree.bazel_version) == (target, bazel)
    assert plan.wheel == f"{wheel}-cp311-cp311-linux_x86_64.whl"


@pytest.mark.parametrize(
    ("given", "stem"),
    [
        ({"wheel_type": "release"}, "tensorflow-2.21.0"),
        ({"wheel_type": "release", "version_suffix": "-rc1"}, "tensorflow-2.21.0rc1"),
        ({"wheel_type": "nightly", "wheel_name": "tf-nightly-cpu"}, "tf_nightly_cpu-2.21.0.dev20250331"),
        ({"version_suffix": "+avx2"}, "tensorflow-2.21.0+avx2"),
        ({"build_date": "2024-01-02", "git_hash": "00abcdef1234"}, "tensorflow-2.21.0.dev20240102+abcdef123"),
        ({"tpu": "true"}, "tensorflow_tpu-2.21.0.dev0+selfbuilt"),
        ({"bazel_flags": "--repo_env WHEEL_NAME=mine"}, "mine-2.21.0.dev0+selfbuilt"),
    ],
)
def test_names_and_versions(tree, given, stem):
    assert plan_for(tree(), **given).wheel.startswith(f"{stem}-cp311")


@pytest.mark.parametrize(
    ("given", "version"),
    [
        ({"wheel_type": "release"}, "2.23.0"),
        ({"wheel_type": "release", "version_suffix": "-rc2"}, "2.23.0rc2"),
        ({"build_date": "20240102"}, "2.23.0.dev20240102"),
        ({"git_hash": "abcdef123"}, "2.23.0+abcdef123"),
    ],
)
def test_a_suffix_that_the_tree_has_by_default_is_not_added(tree, given, version):
    root = tree("master")
    replace(root / ".bazelrc", "build --repo_env=", "build --repo_env=ML_WHEEL_VERSION_SUFFIX=-rc0 --repo_env=")
    assert plan_for(root, **given).identity.version == version


def test_bazelrc_user_has_the_last_word(tree):
    root = tree(extra={".bazelrc.user": "build --repo_env=ML_WHEEL_TYPE=release"})
    assert plan_for(root, wheel_type="nightly").identity.version == "2.21.0"


@pytest.mark.parametrize(
    ("era", "given", "message"),
    [
        ("2.21", {"version_suffix": "my build"}, "not valid"),
        ("2.21", {"version_suffix": "+AVX"}, r"writes it as '2.21.0\+avx'"),
        ("2.21", {"wheel_type": "snapshot", "version_suffix": "+x"}, "no place for `version_suffix`"),
        ("2.15", {"wheel_type": "nightly"}, "from setup.py alone"),
        ("master", {"mkl": "true"}, "TF_ENABLE_ONEDNN_OPTS"),
        ("2.21", {"v1": "true"}, "tf.compat.v1"),
        ("2.21", {"configs": "monolitic"}, "nearest valid name is `monolithic`"),
        ("2.21", {"opt": "true", "repair": "true"}, "not portable"),
        ("2.21", {"bazel_flags": "--copt=-march=native", "remote_executor": "grpc://x"}, "workers' CPUs"),
        ("2.15", {"compiler": "hermetic"}, "downloads no compiler"),
        ("master", {"mkl": "true", "cuda": "true", "tpu": "true"}, "2 things"),
    ],
)
def test_what_cannot_work_is_refused(tree, era, given, message):
    with pytest.raises(BackendError, match=message):
        plan_for(tree(era), **given)


MISTAKES = [
    ({"version_suffix": "my build"}, ["not valid"]),
    ({"compiler": "gcc"}, ["is not installed"]),
    ({"rocm": "true", "tpu": "true"}, ["one accelerator"]),
    ({"v1": "true"}, ["tf.compat.v1"]),
    ({"env": "CC TEST_TMPDIR"}, ["names CC", "names TEST_TMPDIR"]),
    ({"opt": "true", "repair": "true"}, ["not portable"]),
]


@pytest.mark.parametrize("count", [2, len(MISTAKES)])
def test_no_mistake_hides_another(tree, count):
    root, without_gcc = tree(), LINUX._replace(compilers=(clang(17),))
    for mistakes in itertools.combinations(MISTAKES, count):
        given = {name: value for settings, _ in mistakes for name, value in settings.items()}
        expected = [message for _, messages in mistakes for message in messages]
        with pytest.raises(BackendError, match=f"^{len(expected)} things") as raised:
            plan_for(root, without_gcc, **given)
        assert [message for message in expected if message not in str(raised.value)] == []


def test_every_version_setting_that_would_be_ignored_is_named(tree):
    for era in ("2.15", "2.21"):
        with pytest.raises(BackendError, match="`git_hash` or `version_suffix`"):
            plan_for(tree(era), wheel_type="nightly", git_hash="abc", version_suffix="rc1")


def test_opt_is_defined_always_and_enabled_on_request(tree):
    off, on = plan_for(tree()), plan_for(tree(), opt="true")
    assert written(off, "build:opt") == ["--copt=-Wno-sign-compare"]
    assert "--config=opt" not in off.options.flags
    assert "--copt=-march=native" in on.options.flags
    assert "--copt=-mcpu=native" in plan_for(tree(), LINUX._replace(architecture="ppc64le"), opt="true").options.flags


def test_configs_come_first_and_raw_flags_last(tree):
    flags = written(plan_for(tree("master"), dbg="true", configs="monolithic", bazel_flags="--jobs 3 -c opt"))
    assert flags[:2] == ["--config=dbg", "--config=monolithic"]
    assert flags[-2:] == ["--jobs=3", "--compilation_mode=opt"]


@pytest.mark.parametrize("host", [LINUX, MACOS, WINDOWS], ids=lambda host: host.system)
@pytest.mark.parametrize("era", ERAS)
def test_every_line_says_why(tree, era, host):
    cuda = host is LINUX and era not in ("jax", "other")
    rows = plan_for(tree(era), host, cuda=str(cuda), jobs="3", env="A=1", opt="true").rc_text.splitlines()
    assert "build --jobs=3  # jobs" in rows
    assert [row for row in rows[1:] if not row.partition("  # ")[2].strip()] == []


@pytest.mark.parametrize(
    ("bazel", "flag"), [("7.0.2", "--local_ram_resources="), ("7.1.0", "--local_resources=memory=")]
)
def test_the_memory_flag_follows_bazel(tree, bazel, flag):
    flags = written(plan_for(tree(), bazel_version=bazel, local_ram_resources="8GB"))
    assert [each for each in flags if "local_r" in each] == [f"{flag}8192"]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "given", "jobs"),
    [
        (32, 32, {}, 12),
        (32, 32, {"cuda": "true"}, 8),
        (4, 256, {}, 4),
        (8, 2, {}, 1),
        (32, 32, {"local_ram_resources": "HOST_RAM*.25"}, 4),
        (32, 4, {"jobs": "HOST_CPUS-2"}, 30),
    ],
)
def test_jobs_follow_memory_as_well_as_cores(tree, cores, gigabytes, given, jobs):
    assert (
        f"--jobs={jobs}" in plan_for(tree(), LINUX._replace(cores=cores, memory=gigabytes << 10), **given).options.flags
    )


def test_hermetic_python_is_told_the_version(tree):
    plan = plan_for(tree(), LINUX._replace(python=Python("/opt/python", (3, 14), "t")))
    assert (variables(plan)["HERMETIC_PYTHON_VERSION"], variables(plan)["TF_PYTHON_VERSION"]) == (
        "3.14-freethreaded",
        "3.14",
    )
    assert plan.tag == "cp314-cp314t-linux_x86_64"
    assert "--@rules_python//python/config_settings:py_freethreaded=yes" in plan.options.flags
    assert "py_freethreaded" not in plan_for(tree()).rc_text


def test_host_python_trees_get_packages_from_a_stable_place(tree):
    plan = plan_for(tree("2.10"))
    assert variables(plan)["PYTHON_BIN_PATH"].startswith("/state/v1/pythons/cp311-")
    assert plan.facts.tree.build_packages == (
        "numpy >= 1.20, < 1.24",
        "six >= 1.12.0",
        "numpy<2",
        "requests",
        "setuptools",
        "wheel",
    )
    with_build_packages = LINUX._replace(
        python=LINUX.python._replace(with_build_packages=PythonWithBuildPackages("/env/bin/python", "/env/site"))
    )
    assert variables(plan_for(tree("2.10"), with_build_packages))["PYTHON_LIB_PATH"] == "/env/site"


def test_old_releases_get_what_only_configure_gave_them(tree):
    plan = plan_for(tree("1.15"), opt="true", configs="v2")
    assert {
        "--define=with_xla_support=true",
        "--define=with_default_optimizations=true",
        "--define=tf_api_version=2",
    } <= set(plan.options.flags)
    assert not [flag for flag in plan.options.flags if flag.startswith(("--repo_env", "--host_action_env"))]
    assert "--define=with_xla_support=true" in plan_for(tree("2.4")).options.flags
    assert "with_xla_support" not in plan_for(tree("2.10")).rc_text


@pytest.mark.parametrize(
    ("era", "compiler"), [("2.10", gcc(12)), ("2.15", clang(17)), ("2.21", None), ("other", gcc(12))]
)
def test_the_default_compiler(tree, era, compiler):
    plan = plan_for(tree(era))
    assert plan.toolchain.compiler == compiler
    assert variables(plan).get("CC") == (compiler and compiler.path)


def test_a_host_compiler_turns_the_hermetic_one_off(tree):
    assert "--config=clang_local" not in plan_for(tree()).options.flags
    assert "--config=clang_local" in plan_for(tree(), compiler="gcc").options.flags
    assert "--config=clang_local" in plan_for(tree(), LINUX._replace(architecture="aarch64")).options.flags


@pytest.mark.parametrize(
    ("compiler", "silenced"),
    [(clang(15), []), (clang(18), ["gnu-offsetof-extensions"]), (clang(19), ["c23-extensions"]), (gcc(13), [])],
)
def test_upbs_offsetof_is_allowed_under_the_name_that_the_compiler_knows(tree, compiler, silenced):
    text = plan_for(tree("2.15"), LINUX._replace(compilers=(compiler,))).rc_text
    assert re.findall(r"--copt=-Wno-(\S+-extensions)", text) == silenced


@pytest.mark.compiler
@pytest.mark.skipif(platform.machine() != "x86_64", reason="These instruction sets are x86's.")
@pytest.mark.parametrize(("name", "described"), [("gcc", gcc), ("clang-16", clang)])
def test_xnnpack_loses_just_the_instruction_sets_that_a_real_compiler_refuses(tree, name, described):
    program = tools.program(name)
    compiler = described(numbers(tools.run(program, "-dumpversion"))[0])
    text = plan_for(tree("2.15"), LINUX._replace(compilers=(compiler,))).rc_text

    def is_refused(flags):
        command = [program, *flags.split(), "-E", "-x", "c", os.devnull]
        return subprocess.run(command, capture_output=True).returncode != 0

    refused = {name for name, each in INSTRUCTION_SETS["x86_64"].items() if is_refused(each.flags)}
    assert set(re.findall(r"xnn_enable_(\w+)=false", text)) == refused


@pytest.mark.parametrize(("era", "config"), [("2.10", "mkl_aarch64"), ("2.21", "mkl_aarch64_threadpool")])
def test_mkl_on_arm(tree, era, config):
    assert f"--config={config}" in plan_for(tree(era), LINUX._replace(architecture="aarch64"), mkl="true").options.flags


def test_pywrap_and_system_libraries(tree):
    plan = plan_for(tree(), pywrap="false", system_libs="zlib curl", environ={"PREFIX": "/opt/conda"})
    assert (variables(plan)["USE_PYWRAP_RULES"], variables(plan)["TF_SYSTEM_LIBS"]) == ("", "curl,zlib")
    assert "--define=PREFIX=/opt/conda" in plan.options.flags


def test_the_shell_does_not_reach_the_rc_or_the_repository_rules(tree):
    environ = {
        "PATH": "/tmp/pip-build-env-1/bin",
        "PYTHONPATH": "/tmp/x",
        "TF_NEED_CUDA": "1",
        "HTTPS_PROXY": "http://proxy",
    }
    plan = plan_for(tree(), environ=environ, cuda="false")
    assert plan.rc_text == plan_for(tree()).rc_text
    assert plan.environment.keys() == {"PATH", "HTTPS_PROXY"}


def test_another_cpu_changes_the_keys_only_of_native_builds(tree):
    def key(host, **given):
        return plan_for(tree("2.15"), host, **given).rc_text

    elsewhere = LINUX._replace(cpu="Skylake", compilers=(clang(17)._replace(native="skylake"),))
    assert key(LINUX) == key(elsewhere)
    assert key(LINUX, opt="true") != key(elsewhere, opt="true")
    assert key(LINUX, opt="true", opt_flags="-mavx2") == key(elsewhere, opt="true", opt_flags="-mavx2")
    assert key(LINUX, opt_flags="-march=native") != key(elsewhere, opt_flags="-march=native")
    assert key(LINUX, bazel_flags="--cxxopt=-mtune=native") != key(elsewhere, bazel_flags="--cxxopt=-mtune=native")


@pytest.mark.parametrize(
    ("flag", "reaches_tools"), [("--copt=-march=native", False), ("--host_copt=-march=native", True)]
)
def test_the_cpu_is_in_the_tools_keys_only_if_they_are_native_too(tree, flag, reaches_tools):
    def for_tools(host):
        return [each for each in written(plan_for(tree(), host, bazel_flags=flag)) if each.startswith("--host_")]

    assert (for_tools(LINUX) != for_tools(LINUX._replace(cpu="Skylake"))) == reaches_tools


def test_repeated_words_all_stay(tree):
    plan = plan_for(tree(), opt="true", opt_flags="--param a=5 --param b=6")
    assert written(plan, "build:opt") == ["--copt=--param", "--copt=a=5", "--copt=--param", "--copt=b=6"]


@pytest.mark.parametrize("given", [{"dbg": "true", "mkl": "true"}, {"configs": "dbg mkl"}])
def test_a_debug_build_stays_one_with_mkl(tree, given):
    assert rc_syntax.values(plan_for(tree(), **given).options.flags, "compilation_mode")[-1] == "dbg"


def test_openmp_may_export_what_it_lacks_where_lld_links(tree):
    flag = "--linkopt=-Wl,--undefined-version"
    assert flag in plan_for(tree(), mkl="true").options.flags
    assert flag not in plan_for(tree()).options.flags
    assert flag not in plan_for(tree(), mkl="true", compiler="gcc").options.flags


def test_a_gcc_with_no_short_name_is_introduced_to_bazel(tree):
    prefixed = gcc(12)._replace(path="/conda/bin/x86_64-conda-linux-gnu-gcc")
    assert variables(plan_for(tree("2.10"), LINUX._replace(compilers=(prefixed,))))["BAZEL_COMPILER"] == "gcc"
    assert "BAZEL_COMPILER" not in variables(plan_for(tree("2.10")))


def test_repository_rules_get_the_actions_variables_from_bazel_9_too(tree):
    flags = written(plan_for(tree("master"), system_libs="zlib"))
    assert {"--repo_env=TF_SYSTEM_LIBS=zlib", "--repo_env=PATH=/usr/local/bin:/usr/bin:/bin"} <= set(flags)


def test_a_workspace_like_jaxs_is_told_the_python(tree):
    assert variables(plan_for(tree("jax")))["HERMETIC_PYTHON_VERSION"] == "3.11"
    free_threaded = LINUX._replace(python=Python("/opt/python", (3, 14), "t"))
    assert variables(plan_for(tree("jax"), free_threaded))["HERMETIC_PYTHON_VERSION"] == "3.14-ft"


def test_the_trees_pip_hears_where_packages_are_and_nothing_else(tree):
    environ = {"UV_DEFAULT_INDEX": "https://me:hunter2@index.test/", "PIP_CERT": "/c.pem", "PIP_CONSTRAINT": "/c.txt"}
    plan = plan_for(tree(), environ=environ, download_mirror="https://mirror.test")
    assert variables(plan)["RULES_PYTHON_PIP_ISOLATED"] == "0"
    assert "hunter2" not in plan.rc_text
    assert {name: value for name, value in plan.environment.items() if name.startswith("PIP_")} == {
        "PIP_INDEX_URL": "https://me:hunter2@index.test/",
        "PIP_EXTRA_INDEX_URL": "https://mirror.test/pypi.org/simple",
        "PIP_CERT": "/c.pem",
    }


def test_the_contents_cache_stays_out_of_the_checkout(tree):
    root, off = tree("master"), "--repo_contents_cache="
    assert off in plan_for(root, state_dir=".state").options.flags
    assert off in plan_for(root, bazel_flags="--repository_cache=downloads").options.flags
    assert off in plan_for(root, offline="/bundle").options.flags
    assert off not in plan_for(root).options.flags
    assert off not in plan_for(root, state_dir=".state", bazel_version="8.2.1").options.flags


def test_offline_blocks_the_registry_only_under_bzlmod(tree):
    [rules] = plan_for(tree("master"), offline="true").helpers
    assert rules.text == "rewrite bcr\\.bazel\\.build/.*\\.(bazel|json) offline.invalid/$0\nblock offline.invalid\n"
    assert "downloader_config" not in plan_for(tree("2.21"), offline="true").rc_text


def test_wheels_in_dist_are_kept_out_where_the_tree_has_a_switch(tree):
    root = tree()
    assert variables(plan_for(root))["HERMETIC_REQUIREMENTS_LOCK"] == str(root / "requirements_lock_3_11.txt")


def test_credentials_reach_only_the_environment(tree):
    plan = plan_for(tree(), remote_cache="https://me:hunter2@cache.test/tf", remote_headers="x-key: hunter3")
    assert "--remote_cache=https://cache.test/tf" in plan.options.flags
    assert "hunter" not in "".join(
        [plan.rc.text, *(each.text for each in plan.helpers), str(plan.facts.settings.shown())]
    )
    assert '"x-key": ["hunter3"]' in plan.environment["TFBACKEND_AUTH_TOKEN"]


def test_a_users_own_output_base_is_respected(tree, tmp_path):
    write(tmp_path, {"home/.bazelrc": "startup --output_user_root=/big"})
    assert plan_for(tree()).output_base is None


def test_other_projects_get_no_tensorflow_option(tree):
    root = tree("other")
    plan = plan_for(root, environ={"TF_NEED_CUDA": "1"})
    assert not [word for word in ("PYTHON", "WHEEL", "copt", "cuda", "xnn") if word in plan.rc_text]
    assert plan.rc.startup == (f"--bazelrc={plan.rc.path}",)
    append(root / ".bazelrc", "try-import %workspace%/.tf_configure.bazelrc")
    assert plan_for(root).rc.startup == ()


def test_xla_gets_what_its_own_script_writes(tree):
    root = tree("xla")
    cpu, cuda = plan_for(root), plan_for(root, cuda="true", compute_capabilities="8.6")
    assert cpu.rc.path == root / "xla_configure.bazelrc"
    assert {"--build_tag_filters=-no_oss,-gpu", "--spawn_strategy=sandboxed", "--copt=-Wno-sign-compare"} <= set(
        cpu.options.flags
    )
    assert [flag for flag in written(cuda) if flag.startswith("--config")] == ["--config=cuda_nvcc", "--config=nonccl"]
    assert "--build_tag_filters=-no_oss,-rocm-only,-oneapi-only" in cuda.options.flags


def test_the_oldest_releases_get_the_numpy_that_they_compile_against(tree):
    root = tree("1.15", {"tensorflow/python/lib/core/bfloat16.cc": "void f(npy_intp* dimensions);"})
    assert "numpy<1.19" in plan_for(root).facts.tree.build_packages


def test_bazel_before_4_is_started_in_the_actions_own_environment(tree):
    plan = plan_for(tree("2.4"), environ={"PATH": "/tmp/build-env/bin", "LD_LIBRARY_PATH": "/mine"})
    assert plan.environment == {"PATH": variables(plan)["PATH"]}
    assert "--incompatible_strict_action_env" not in plan.options.flags


@pytest.mark.parametrize("scope", ["always", "common", "build"])
def test_every_rc_command_that_reaches_a_build_is_read(tree, scope):
    root = tree(extra={".bazelrc.user": f"{scope} --copt=-march=native --repo_env=HERMETIC_CUDA_VERSION=12.5.1"})
    assert "-DTFBACKEND_CPU=" in plan_for(root).rc_text
    assert plan_for(root, cuda="true", compute_capabilities="12.0").toolchain.cuda_version == (12, 5, 1)
    with pytest.raises(BackendError, match="not portable"):
        plan_for(root, repair="true")
