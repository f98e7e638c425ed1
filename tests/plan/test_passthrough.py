import pytest

from rig.hosts import LINUX, gcc, plan_for, variables, written
from tfbackend.errors import BackendError

SHELL = {"CPATH": "/sw/include", "SPACK_CC": "/sw/gcc", "SPACK_ARCH": "a b", "OTHER": "x", "CC": "gcc"}


def for_actions(plan, option="action_env"):
    return dict(value.split("=", 1) for value in plan.options.values(option))


@pytest.mark.parametrize("given", ["CPATH SPACK_* SITE=/sw UNSET", "CPATH,SPACK_*, UNSET,SITE=/sw"])
@pytest.mark.parametrize("era", ["2.15", "master"])
def test_names_patterns_and_values_reach_actions_tools_and_rules(tree, given, era):
    plan = plan_for(tree(era), environ=SHELL, env=given)
    expected = {"CPATH": "/sw/include", "SPACK_CC": "/sw/gcc", "SPACK_ARCH": "a b", "SITE": "/sw"}
    for seen in (for_actions(plan), for_actions(plan, "host_action_env"), plan.options.rule_only_variables):
        assert seen.items() >= expected.items()
        assert not {"OTHER", "UNSET"} & seen.keys()
    assert written(plan).count("--repo_env=SITE=/sw") == 1


def test_what_a_frontend_added_stays_out(tree):
    added = ["/tmp/pip-build-env-x_1/site", "/tmp/build-env-abc/bin", "/cache/uv/builds-v0/.tmpAb1/bin"]
    environ = {"PYTHONPATH": ":".join([*added, "/sw/python"]), "PATH": ":".join([*added, "/sw/bin"])}
    seen = for_actions(plan_for(tree(), environ=environ, env="PYTHONPATH PATH"))
    assert (seen["PYTHONPATH"], seen["PATH"]) == ("/sw/python", "/sw/bin:/usr/local/bin:/usr/bin:/bin")
    assert "PYTHONPATH" not in for_actions(plan_for(tree(), environ={"PYTHONPATH": added[0]}, env="PYTHONPATH"))


def test_a_variable_that_a_flag_inherits_is_there_to_inherit(tree):
    environ = {"PYTHONPATH": "/x", "CPATH": "/y"}
    plan = plan_for(tree(), environ=environ, bazel_flags="--action_env=PYTHONPATH --repo_env=CPATH")
    assert plan.environment.items() >= environ.items()
    assert not environ.keys() & plan_for(tree(), environ=environ).environment.keys()


def test_compiler_flags_become_options_only_when_named(tree):
    flags = {"CFLAGS": "-O1", "CXXFLAGS": "'-DA=b c' -I/sw/c++", "CPPFLAGS": "-isystem /sw/include", "LDFLAGS": "-L/sw"}
    root = tree("2.15")
    assert plan_for(root, environ=flags).rc_text == plan_for(root).rc_text
    plan = plan_for(root, environ=flags, env="*FLAGS")
    for prefix in ("", "host_"):
        assert plan.options.values(f"{prefix}conlyopt") == ["-O1"]
        assert plan.options.values(f"{prefix}cxxopt") == ["-DA=b c", "-I/sw/c++"]
        assert plan.options.values(f"{prefix}copt")[-2:] == ["-isystem", "/sw/include"]
        assert "-L/sw" in plan.options.values(f"{prefix}linkopt")
    assert variables(plan)["CPLUS_INCLUDE_PATH"] == "/sw/include:/sw/c++"
    assert not flags.keys() & for_actions(plan).keys()  # Or new LDFLAGS would recompile.


def test_native_in_cflags_keeps_cpus_apart(tree):
    other = LINUX._replace(compilers=(gcc(12)._replace(native="other"),))
    plans = [plan_for(tree("2.10"), host, env="CFLAGS=-march=native") for host in (LINUX, other)]
    assert len({for_actions(plan)["TFBACKEND_TOOLCHAIN"] for plan in plans}) == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("API_TOKEN", "would pass API_TOKEN, a credential"),
        ("API_*", r"has API_\*, which would pass API_TOKEN"),
        ("MIRROR", "would pass MIRROR, a credential"),
        ("PASSWORD=marker-123", "sets PASSWORD to a credential"),
        ("CC=/sw/gcc", "stands for the setting `compiler`"),
        ("TFBACKEND_TOOLCHAIN=1", "which tfbackend decides"),
        ("CFLAGS=-O2 -g", "with any spaces inside quotes"),
        ("A_*=1", "only a whole name"),
        ("LINES", "line break"),
        ("LDFLAGS", "never closed"),
    ],
)
def test_what_cannot_be_passed_is_refused(tree, given, message):
    environ = {"API_TOKEN": "marker-123", "MIRROR": "https://me:marker-123@host", "LINES": "a\nb", "LDFLAGS": "'-L"}
    with pytest.raises(BackendError, match=message) as refused:
        plan_for(tree(), environ=environ, env=given)
    assert "marker-123" not in str(refused.value)


@pytest.mark.compiler
def test_a_value_that_is_not_ascii_is_written_as_its_utf_8(tree, cli):
    root = tree()
    cli("configure", "-Cenv=A=é")
    assert b'"--action_env=A=\xc3\xa9"' in (root / ".tf_configure.bazelrc").read_bytes()
