import json

import pytest

from rig import write
from rig.hosts import plan_for
from tfbackend.tree import rc_files


@pytest.fixture
def root(tree, tmp_path, monkeypatch):
    write(tmp_path, {f"{name}/.bazelrc": f"build --copt=-D{name}\n" for name in ("home", "system", "site")})
    monkeypatch.setattr(rc_files, "SYSTEM_RC", tmp_path / "system/.bazelrc")
    return tree()


@pytest.mark.parametrize(
    ("flags", "read"),
    [
        ("", ["system", "home"]),
        ("--nohome_rc", ["system"]),
        ("--nosystem_rc --nohome_rc --home_rc", ["home"]),
        ("--nosystem_rc --bazelrc ../site/.bazelrc", ["home", "site"]),
        ("--bazelrc=/dev/null --bazelrc=../site/.bazelrc", ["system", "home"]),
    ],
)
def test_the_plan_reads_the_files_that_bazel_will(root, flags, read):
    plan = plan_for(root, startup_flags=flags)
    assert plan.options.values("copt") == [f"-D{name}" for name in read]
    assert "_rc" not in plan.rc_text
    assert ("--nohome_rc" in plan.rc.startup) == ("home" not in read)


@pytest.mark.compiler
def test_they_go_on_the_command_line_and_others_into_the_rc(root, cli):
    plan = json.loads(cli("plan", "--json", "-Cstartup_flags=--nohome_rc --host_jvm_args=-Xmx1g --nosystem_rc"))
    assert plan["command"][:4] == ["bazel", "--nosystem_rc", "--nohome_rc", "build"]
    assert "startup --host_jvm_args=-Xmx1g" in plan["bazelrc"]


def test_mistakes(root, cli):
    assert "does not exist" in cli("plan", "-Cstartup_flags=--bazelrc=absent", code=1)
    assert "Use --nosystem_rc" in cli("plan", "-Cstartup_flags=--ignore_all_rc_files", code=1)
