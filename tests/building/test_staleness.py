"""Whatever can change a result is in its key, and nothing else is."""

import json
import os
import re
import shutil

import pytest

from rig import replace, servers, tools, write
from rig.checkout import WHEEL_TARGET, add_step, member, wait_until
from rig.hosts import LINUX, plan_for, variables
from rig.toolchain import Toolchain
from tfbackend.errors import BackendError


@pytest.fixture
def toolchain(checkout, tmp_path):
    return Toolchain(checkout, tmp_path)


@pytest.mark.parametrize(("version", "disk_cache"), [("7.7.1", "true"), ("6.5.0", "false")])
def test_an_edit_during_a_build_is_gone_once_it_is_undone(on_bazel, tmp_path, version, disk_cache):
    checkout = on_bazel(version)
    toolchain = Toolchain(checkout, tmp_path)
    checkout.write({".bazelrc.user": "build --show_timestamps --ui_event_filters=-info\n"})
    toolchain.edit_while_compiling(7, then=toolchain.undo)
    assert toolchain.total(disk_cache=disk_cache) == 7
    assert "minitf/kernel.cc changed during the build" in checkout.said
    assert toolchain.total(disk_cache=disk_cache) == 0
    assert ": 3 actions run" in checkout.said  # That compile, the link and the wheel.
    assert "during the build" not in checkout.said


def test_the_next_build_sees_to_an_edit_under_a_build_that_was_killed(toolchain, tmp_path):
    checkout = toolchain.checkout
    toolchain.edit_while_compiling(7, then=toolchain.undo)
    gate = tmp_path / "gate"
    add_step(checkout, f"[ -e {gate} ] || {{ touch {gate}; sleep 999; }}; touch $@", after=[":_core.so"])
    with checkout.start(*checkout.PYTHON, "tfbackend", "build") as started:
        wait_until(gate.exists)
        started.kill()
    assert toolchain.total() == 0


def test_the_compiler_proper_is_in_the_keys_and_a_changed_header_bypasses_the_remote_cache(toolchain, tmp_path):
    checkout = toolchain.checkout
    with servers.nginx_cache(tmp_path / "cache") as (address, _):
        checkout.env |= {"TFBUILD_REMOTE_CACHE": f"http://{address}", "TFBUILD_DISK_CACHE": "false"}
        assert toolchain.total() == 0
        toolchain.set_compiler(10)
        assert toolchain.total() == 10
        write(tmp_path, {"include/unrelated.h": "", "bin/unrelated": "#!/bin/sh"})
        assert (toolchain.total(), checkout.actions) == (10, 0)
        toolchain.set_header(100)
        assert (toolchain.total(), checkout.actions) == (110, 3)
        assert "site.h changed, and a remote cache cannot tell" in checkout.said
        library = checkout.root / "bazel-bin/minitf/_core.so"
        before = library.read_bytes()
        toolchain.set_header(200)
        checkout.tfbackend("bazel", "build", "--remote_accept_cached", "--", "//minitf:_core.so")
        assert library.read_bytes() != before


@pytest.mark.parametrize("version", ["7.7.1", "5.4.1"])
def test_a_system_header_that_changes_is_shadowed_or_vanishes_redoes_only_its_reader(on_bazel, tmp_path, version):
    checkout = on_bazel(version)
    toolchain = Toolchain(checkout, tmp_path)
    assert toolchain.total() == 0
    rc = checkout.rc_lines

    toolchain.set_header(1)
    assert "Cost: 1 of 3 compiles" in checkout.tfbackend("plan", "--cost")
    assert (toolchain.total(), checkout.actions) == (1, 3)
    assert f"{tmp_path}/include/site.h changed" in checkout.said

    write(tmp_path, {"in-front/site.h": "#define FROM_HEADER 2\n"})
    checkout.tfbackend("bazel", "clean")  # Only the disk cache is left to be stale.
    assert (toolchain.total(), checkout.actions) == (2, 3)

    (tmp_path / "in-front/site.h").unlink()
    assert toolchain.total() == 1
    (tmp_path / "include/site.h").unlink()
    assert "site.h: No such file" in checkout.tfbackend("build", ok=False)
    assert checkout.rc_lines == rc


@pytest.fixture
def set_schema(toolchain):
    """Gives the kernel a checked-in header that hides a generated one, and returns a function that writes both."""
    checkout = toolchain.checkout
    rules = """
genrule(name = "generate", srcs = ["schema.txt"], outs = ["schema.h"], cmd = "cp $< $@")
cc_library(name = "schema", hdrs = ["schema.h"], includes = ["."])
"""
    checkout.append("minitf/BUILD", rules)
    replace(checkout.root / "minitf/BUILD", 'hdrs = ["kernel.h"],', 'hdrs = ["kernel.h"], deps = [":schema"],')
    checkout.write({"minitf/kernel.cc": '#include "minitf/schema.h"\n' + toolchain.source("SCHEMA")})

    def write_both(checked_in, generated):
        checkout.write({"minitf/schema.h": f"#define SCHEMA {checked_in}\n", "minitf/schema.txt": f"// {generated}\n"})

    return write_both


def test_a_checked_in_header_that_hides_a_generated_one_is_never_stale(toolchain, set_schema):
    checkout = toolchain.checkout
    for number in (1, 2, 1, 2):
        set_schema(number, "old")
        assert toolchain.total() == number
    assert "minitf/schema.h changed, so the compiles that read it will be redone" in checkout.said

    set_schema(3, "old")
    checkout.bazel("build", WHEEL_TARGET)
    assert toolchain.total() == 3

    # Two versions, in which both headers differ, have keys of their own. They must not evict each other in turn.
    for version in [(4, "new"), (3, "old")]:
        set_schema(*version)
        toolchain.total()
    for version in [(4, "new"), (3, "old")]:
        set_schema(*version)
        assert toolchain.total() == version[0]
        assert "so the compiles that read it" not in checkout.said
    assert checkout.actions == 0

    set_schema(4, "old")  # Each text is known, but the cache has the compiles of (3, "old") under these keys.
    assert "another text of minitf/schema.h" in checkout.tfbackend("build", ok=False)
    assert toolchain.total() == 4


def test_a_hiding_header_is_followed_through_a_killed_build_and_in_the_cost(toolchain, set_schema):
    checkout = toolchain.checkout
    set_schema(1, "old")
    toolchain.total()
    (ledger,) = checkout.folder.rglob("tfbackend-headers-hiding.json")
    set_schema(2, "old")
    checkout.tfbackend("build", "//minitf:absent", ok=False)  # It evicts, and compiles nothing.
    as_a_kill_leaves_it = ledger.read_text()
    assert toolchain.total() == 2
    set_schema(1, "old")
    planned = checkout.run(*checkout.PYTHON, "tfbackend", "plan", "--cost", "--json", stderr=-1)
    assert json.loads(planned)["cost"]["to_run"] == 1
    ledger.write_text(as_a_kill_leaves_it)
    assert toolchain.total() == 1


def test_a_header_that_only_bazel_typed_by_hand_has_read_is_followed(toolchain):
    checkout = toolchain.checkout
    checkout.tfbackend("configure")
    checkout.bazel("build", WHEEL_TARGET)
    assert (toolchain.total(), checkout.actions) == (0, 0)
    toolchain.set_header(5)
    assert toolchain.total() == 5


def test_an_edit_under_bazel_run_is_followed_up_by_a_build_and_by_no_other_command(toolchain):
    checkout = toolchain.checkout
    checkout.write({"minitf/show.sh": "#!/bin/sh"})
    checkout.append("minitf/BUILD", 'sh_binary(name = "show", srcs = ["show.sh"], data = [":_core.so"])\n')
    toolchain.edit_while_compiling(7, then=toolchain.undo)
    assert "changed during the build" in checkout.tfbackend("bazel", "run", "//minitf:show")
    checkout.tfbackend("bazel", "info", "bazel-bin")
    assert (checkout.root / "bazel-bin/minitf/_core.so").exists()
    assert "Cost: 1 of 3 compiles" in checkout.tfbackend("plan", "--cost")
    assert toolchain.total() == 0


def test_a_disk_cache_that_is_typed_is_the_one_that_is_evicted_from(toolchain, tmp_path):
    build = ["bazel", "build", "--disk_cache", tmp_path / "mine", "//minitf:_core.so"]
    toolchain.checkout.tfbackend(*build)
    library = toolchain.checkout.root / "bazel-bin/minitf/_core.so"
    before = library.read_bytes()
    toolchain.set_header(5)
    toolchain.checkout.tfbackend(*build)
    assert library.read_bytes() != before


def test_a_tool_is_the_one_that_is_there_now(checkout, tmp_path):
    add_step(checkout, "generate > $@")

    def generated(folder, text, **more):
        write(folder, {"bin/generate": f"#!/bin/sh\necho {text}", **more})
        path = {"PATH": f"{folder}/bin:{checkout.env['PATH']}"}
        return member(checkout.build(tools="generate", env=path), "minitf/step.txt").strip()

    assert generated(tmp_path / "first", "one") == "one"
    assert generated(tmp_path / "venv", "two", **{"pyvenv.cfg": ""}) == "two"
    assert generated(tmp_path / "venv", "three") == "three"


def test_a_build_after_a_restore_does_nothing(checkout):
    for settings in ({"mkl": "true"}, {}, {"mkl": "true"}, {"mkl": "true"}):
        checkout.build(**settings)
    assert re.search(r": 0 actions run, 0 cache hits", checkout.said)


def test_compiles_are_restored_for_a_user_who_fetches_only_the_last_outputs(checkout):
    checkout.write({".bazelrc.user": "build --remote_download_outputs=toplevel\n"})
    checkout.build()
    checkout.bazel("clean")
    checkout.build()
    assert checkout.actions == 0


@pytest.mark.parametrize("version", ["6.5.0", "7.7.1"])
def test_machines_share_a_cache_whatever_their_state_folder_and_other_packages(on_bazel, fresh, tmp_path, version):
    venv = tools.virtual_environment(tmp_path / "venv", "patchelf").parent.parent
    write(tmp_path, {"include/one.h": ""})
    write(tmp_path, {"clang": f'#!/bin/sh\nexec {tools.program("clang-16")} -isystem {tmp_path}/include "$@"\n'})
    checkout, second = on_bazel(version), fresh(bazel=version)
    with servers.nginx_cache(tmp_path / "cache") as (address, _):
        for machine in (checkout, second):
            replace(
                machine.root / "minitf/BUILD", 'name = "kernel",', 'name = "kernel", features = ["layering_check"],'
            )
            add_step(machine, "patchelf --version > $@")
            machine.append("tensorflow/tools/pip_package/BUILD", "# The wheel needs patchelf.\n")
            path = {"PATH": f"{venv}/bin:{machine.env['PATH']}"}
            machine.build(remote_cache=f"http://{address}", disk_cache="false", compiler=tmp_path / "clang", env=path)
            write(tmp_path, {"include/unrelated.h": ""})
    assert (checkout.actions, second.actions) == (6, 0)


def test_uv_does_not_keep_a_module_that_was_deleted(checkout, tmp_path):
    python = tools.virtual_environment(tmp_path / "venv", "six")
    write(tmp_path, {"requirements.txt": str(checkout.root)})
    checkout.write({"minitf/old.py": ""})
    checkout.tfbackend("init", "--vendor")

    def has_module():
        checkout.run(*checkout.PYTHON, "uv", "pip", "install", "--python", python, "-r", tmp_path / "requirements.txt")
        return any(tmp_path.glob("venv/lib/*/site-packages/minitf/old.py"))

    assert has_module()
    (checkout.root / "minitf/old.py").unlink()
    assert not has_module()


def test_verify_tells_how_this_very_wheel_was_built(checkout, tmp_path):
    first = shutil.move(checkout.build(mkl="true"), tmp_path)
    checkout.build()
    assert "mkl = true" in checkout.tfbackend("verify", first)


def test_a_native_flag_for_bazels_own_toolchain_is_seen(tree):
    root, exported = tree("2.15"), {"BAZEL_CXXOPTS": "-std=c++17:-march=native"}
    other_cpu = LINUX._replace(compilers=tuple(each._replace(native="zen4") for each in LINUX.compilers))
    here, there = (plan_for(root, host, environ=exported) for host in (LINUX, other_cpu))
    assert here.native
    assert variables(here)["TFBACKEND_TOOLCHAIN"] != variables(there)["TFBACKEND_TOOLCHAIN"]
    with pytest.raises(BackendError, match="is not portable"):
        plan_for(root, environ=exported, repair="true")


@pytest.mark.compiler
def test_a_tool_named_by_its_path_is_each_checkouts_own(tree, cli):
    for era in ("2.15", "2.21"):
        root = tree(era, {"bin/gen": "#!/bin/sh"})
        cli("configure", "-Ctools=./bin/gen")
        assert f"--action_env=PATH={root}/bin:" in (root / ".tf_configure.bazelrc").read_text()


@pytest.mark.compiler
def test_naming_a_tool_once_leaves_no_trace_in_later_keys(tree, cli, tmp_path, monkeypatch):
    rc = tree() / ".tf_configure.bazelrc"
    write(tmp_path, {"mine/bash": "#!/bin/sh"})
    monkeypatch.setenv("PATH", f"{tmp_path}/mine:{os.environ['PATH']}")
    cli("configure")
    before = rc.read_text()
    cli("configure", "-Ctools=bash")
    assert f"PATH={tmp_path}/mine:" in rc.read_text()
    cli("configure")
    assert rc.read_text() == before
