import json

import pytest

from rig import tools, write

pytestmark = pytest.mark.compiler

OLD_ASSEMBLER = """#!/bin/sh
for word in "$@"; do
  case "$word" in *.s) ! grep -q '{vex}\\|vaddph' "$word" || { echo 'Error: no such instruction' >&2; exit 1; };; esac
done
exec /usr/bin/as "$@"
"""


def rc(cli, *settings):
    return json.loads(cli("plan", "--json", *(f"-C{each}" for each in settings)))["bazelrc"]


def test_the_sets_that_the_assembler_lacks_are_turned_off(tree, cli, tmp_path):
    tree()
    write(tmp_path, {"as": OLD_ASSEMBLER, "cc": '#!/bin/sh\nexec gcc "$@"\n'})
    gcc = f"compiler={tmp_path}/cc"
    assert "failed a trial" not in rc(cli, "compiler=gcc")
    for name in ("avxvnni", "avx512fp16"):
        assert f"--define=xnn_enable_{name}=false  # the assembler or the compiler failed a trial" in rc(cli, gcc)
    assert "avx512bf16" not in rc(cli, gcc)
    assert "Add -mno-avxvnni" in cli("doctor", f"-C{gcc}", "-Copt=true", "-Copt_flags=-march=alderlake", code=1)


@pytest.mark.parametrize(("switch", "cured"), [("--no-undefined-version", True), ("--undefined-version", False)])
def test_a_linker_that_refuses_undefined_versions_is_told_to_allow_them(tree, cli, tmp_path, switch, cured):
    tree()
    # Like lld 17, for which the warning is an error.
    write(tmp_path, {"ld.lld": f'#!/bin/sh\nexec {tools.program("ld.lld-16")} --fatal-warnings {switch} "$@"\n'})
    flags = f"bazel_flags=--linkopt=--ld-path={tmp_path}/ld.lld"
    assert ("--linkopt=-Wl,--undefined-version" in rc(cli, f"compiler={tools.program('clang-16')}", flags)) == cured


def test_the_answers_are_remembered(tree, cli, monkeypatch):
    tree()
    cli("configure", "-Ccompiler=gcc")
    monkeypatch.setattr("tfbackend.host.toolchain.Trial.gaps", pytest.fail)
    assert "Wrote" in cli("configure", "-Ccompiler=gcc")
