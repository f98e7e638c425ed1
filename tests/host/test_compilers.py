import json
from pathlib import Path

import pytest

from rig import write

pytestmark = pytest.mark.compiler


def test_a_ccache_link_gives_way_to_the_compiler_behind_it(tree, tmp_path, monkeypatch, cli):
    write(tmp_path, {"bin/ccache": "#!/bin/sh\n"})
    (tmp_path / "bin/gcc").symlink_to("ccache")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    tree()
    assert "Compiler: gcc" in cli("plan", f"-Ccompiler={tmp_path}/bin/gcc")


def test_every_name_of_a_compiler_gives_its_c_driver_under_a_name_that_bazel_knows(tree, cli):
    tree()
    plan = ("plan", "--json", "-Clocal_ram_resources=4g")  # The default follows the memory that is free.
    plans = {json.loads(cli(*plan, f"-Ccompiler={name}"))["bazelrc"] for name in ("gcc", "g++", "c++", "cc")}
    (rc,) = plans
    assert Path(rc.partition("--repo_env=CC=")[2].split()[0]).name.startswith("gcc")


def test_a_link_whose_name_matters_is_kept(tree, tmp_path, monkeypatch, cli):
    write(tmp_path, {"wrapper": '#!/bin/sh\nexec "/usr/bin/${0##*/}" "$@"\n'})
    (tmp_path / "bin").mkdir()
    for name in ("gcc", "g++"):
        (tmp_path / "bin" / name).symlink_to("../wrapper")
    tree()
    assert f"at {tmp_path}/bin/gcc\n" in cli("plan", f"-Ccompiler={tmp_path}/bin/g++")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    assert f"at {tmp_path}/bin/gcc\n" in cli("plan", "-Ccompiler=gcc")


def test_a_broken_gcc_on_path_is_not_swapped_for_another(tree, tmp_path, monkeypatch, cli):
    write(tmp_path, {"bin/gcc": "#!/bin/sh\necho no licence >&2; exit 3\n"})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    tree()
    assert "fails with exit code 3.\n    no licence" in cli("plan", "-Ccompiler=gcc", code=1)
