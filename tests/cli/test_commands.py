import json
import os
import sys

import pytest

import tfbackend
from rig import tools, write


@pytest.mark.compiler
def test_plan_changes_nothing_and_needs_no_bazel(tree, cli, tmp_path, monkeypatch):
    tree()
    monkeypatch.setenv("CC_OPT_FLAGS", "-mavx2")
    before = sorted(tmp_path.rglob("*"))
    plan = json.loads(cli("-C", "opt=true", "plan", "--json", "-C", "bazel=/absent"))
    assert plan["command"] == ["/absent", "build", "--", "//tensorflow/tools/pip_package:wheel"]
    assert "build:opt --copt=-mavx2" in plan["bazelrc"]
    assert plan["settings"]["opt_flags"] == {"value": ["-mavx2"], "source": "the variable CC_OPT_FLAGS"}
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.compiler
def test_configure_rewrites_the_rc_only_when_it_changes(tree, cli):
    rc = tree() / ".tf_configure.bazelrc"
    cli("configure", "-Cjobs=1", "-Clocal_ram_resources=1GB")
    os.utime(rc, (1, 1))
    cli("configure", "-Cjobs=1", "-Clocal_ram_resources=1GB")
    assert rc.stat().st_mtime == 1
    cli("configure", "-Cjobs=2")
    assert "--jobs=2" in rc.read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["bild"],
        ["plan", "-C", "opt"],
        ["build", "egg"],
        ["build", "libtensorflow"],
        ["build", "wheel", "xla"],
        ["build", "xla", "wheel"],
        ["sdk", "a.whl"],
        ["build", "--nonsense"],
    ],
)
def test_wrong_usage_exits_2(cli, arguments):
    assert "usage:" in cli(*arguments, code=2)


def test_help_and_version(cli):
    assert "tfbackend init" in cli("--help")
    assert cli("--version") == f"tfbackend {tfbackend.__version__}\n"


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["configure", "-Cstate_dir=WORKSPACE/state"], "Set `state_dir`"),
        (["build", "--out", "WORKSPACE"], "Nothing can be written"),
        (["build", "-Cprebuilt=x"], "only for editable"),
        (["build", "-Coffline=absent"], "not a prefetched folder"),
        (["build", "-Ccontainer=image", "-Ccontainer_engine=absent"], "no working absent was found"),
    ],
)
def test_a_failure_before_bazel_is_one_message(tree, cli, arguments, message):
    tree()
    assert message in cli(*arguments, code=1)


def test_a_folder_that_is_no_workspace(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "not the top of a Bazel workspace" in cli("plan", code=1)


def test_a_workspace_with_no_wheel(tree, cli):
    tree("other")
    assert "Name it, as in target" in cli("build", code=1)


def test_a_command_imports_no_other():
    script = "import sys; from tfbackend.cli import main; main(['status']); print(*sys.modules)"
    modules = tools.run(sys.executable, "-c", script).split()
    assert [name for name in modules if name.startswith(("tfbackend.cli.build", "tfbackend.plan"))] == []


@pytest.mark.compiler
@pytest.mark.parametrize("command", ["doctor", "build"])
def test_a_patchelf_too_old_for_repair_is_refused_before_the_build(tree, cli, tmp_path, monkeypatch, command):
    tree()
    monkeypatch.setenv("PATH", str(write(tmp_path / "bin", {"patchelf": "#!/bin/sh\necho patchelf 0.14.3"})))
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path / "bin"))
    assert "patchelf>=0.14.5" in cli(command, "-Crepair=true", "-Cskip_checks=all", code=1)
    assert tfbackend.get_requires_for_build_wheel({"repair": "true"}) == ["auditwheel>=6.4", "patchelf"]
    write(tmp_path / "bin", {"patchelf": "#!/bin/sh\necho patchelf 0.18.0"})
    assert tfbackend.get_requires_for_build_wheel({"repair": "true"}) == ["auditwheel>=6.4"]


def test_status_works_while_other_settings_are_wrong(tree, cli):
    tree(extra={"pyproject.toml": "[project]\n[tool.tfbuild]\nopt = 'flase'"})
    assert "No build" in cli("status")
    assert "`state_dir`" in cli("status", "-Cstate_dri=x", code=1)


@pytest.mark.compiler
def test_a_config_that_is_like_none_gets_no_wild_guess(tree, cli):
    tree()
    assert "nearest" not in cli("plan", "-Cconfigs=nogcp", code=1)
    assert "nearest valid name is `monolithic`" in cli("plan", "-Cconfigs=monolitic", code=1)


@pytest.mark.compiler
def test_several_goals_are_one_command(tree, cli):
    tree()
    plan = json.loads(cli("plan", "--json", "//a:b", "wheel", "libtensorflow", "@c//:d"))
    assert plan["command"][2:] == ["--", "//tensorflow/tools/pip_package:wheel", "//a:b", "@c//:d"]


def test_mistakes_in_the_compiler_and_the_version_are_reported_with_the_others(tree, cli):
    tree()
    said = cli("plan", "-Ccuda=true", "-Ctpu=true", "-Ccompiler=absent", "-Cversion_suffix=!", code=1)
    assert [word for word in ("tpu", "absent", "version_suffix") if word not in said] == []


@pytest.mark.compiler
def test_doctor_has_a_line_for_each_check_then_the_problems_then_a_verdict(tree, cli):
    tree()
    lines = cli("doctor", "-Cbazel_download=never", "-Copt=true", code=1).splitlines()
    entries = [line.split()[:2] for line in lines[:-1] if line[:1].strip()]
    levels, passed = [level for level, _ in entries], [check for level, check in entries if level == "ok"]
    assert levels == sorted(levels, key=["ok", "warning", "error"].index)
    assert len(passed) == len(set(passed))
    assert "workspace" not in passed
    assert any("For this CPU only" in line for line in lines)
    assert lines[-1].startswith("Not ready: mend 1 error")


def test_verify_goes_on_after_a_bad_wheel_and_ends_with_a_verdict(cli, tmp_path):
    write(tmp_path, dict.fromkeys(("a-1-py3-none-any.whl", "b-1-py3-none-any.whl"), "damaged"))
    said = cli("verify", *sorted(tmp_path.glob("*.whl")), code=1)
    assert "2 of 2 wheels failed: a-1-py3-none-any.whl, b-1-py3-none-any.whl" in said
    assert said.count("not a sound wheel") == 2
