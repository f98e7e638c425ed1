import json
from pathlib import Path

from rig import write


def test_a_ccache_link_gives_way_to_the_compiler_behind_it(tree, tmp_path, monkeypatch, cli):
    write(tmp_path, {"bin/ccache": "#!/bin/sh\n"})
    (tmp_path / "bin/gcc").symlink_to("ccache")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    tree()
    assert "Compiler: gcc" in cli("plan", f"-Ccompiler={tmp_path}/bin/gcc")


def test_every_name_of_a_compiler_gives_its_c_driver_under_a_name_that_bazel_knows(tree, cli):
    tree()
    plans = {json.loads(cli("plan", "--json", f"-Ccompiler={name}"))["bazelrc"] for name in ("gcc", "g++", "c++", "cc")}
    (rc,) = plans
    assert Path(rc.partition("--repo_env=CC=")[2].split()[0]).name.startswith("gcc")
