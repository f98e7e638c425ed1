"""`plan --cost` says beforehand how many compiles a build then runs."""

import json
import re
import subprocess

import pytest

from rig import append, replace
from rig.checkout import Checkout, add_step, add_tool
from tfbackend.files import remove

pytestmark = pytest.mark.real


def cost(checkout, **settings):
    given = [f"-C{key}={value}" for key, value in settings.items()]
    command = [*checkout.PYTHON, "tfbackend", "plan", "--cost", "--json", *given]
    return json.loads(checkout.run(*command, stderr=subprocess.DEVNULL))["cost"]


def foretold(checkout, **settings):
    """The cost, once a build has shown it to be right."""
    told = cost(checkout, **settings)
    checkout.build(**settings)
    ran = len(checkout.compiler_log.read_text().splitlines())
    checkout.compiler_log.write_text("")
    assert told["to_run"] == ran, told
    return told


def counting_compiles(checkout):
    """Give the example a tool of its own, and a compiler that notes each object that it really makes."""
    checkout.compiler_log = checkout.folder / "compiles"
    checkout.compiler_log.write_text("")
    compiler = checkout.folder / "cc"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *" -c "*_objs*) echo >> {checkout.compiler_log};; esac\nexec gcc "$@"\n'
    )
    compiler.chmod(0o755)
    checkout.env["TFBUILD_COMPILER"] = str(compiler)
    add_tool(checkout)
    checkout.commit()
    return checkout


def redone(checkout):
    return re.findall("Finished work will be redone, because (.*)", checkout.said)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """An example that has been built once. `first` is what was foretold of that, before anything was written."""
    checkout = counting_compiles(Checkout(tmp_path_factory.mktemp("counted")))
    said = checkout.tfbackend("plan", "--cost")
    written = [*checkout.root.glob(".tf_configure.bazelrc"), *checkout.state.glob("v1/outputs/**/*.o")]
    checkout.first = (said, written, foretold(checkout)["because"], redone(checkout))
    yield checkout
    checkout.close()
    remove(checkout.folder)


def test_a_first_build_costs_everything_and_asking_changes_nothing(counted):
    said, *rest = counted.first
    assert "Cost: 4 of 4 compiles would run." in said
    assert rest == [[], ["no finished build of this checkout is on record"], []]


def test_a_setting_that_is_in_no_key_costs_nothing_and_keeps_the_server(counted):
    (server,) = counted.servers()
    assert foretold(counted, jobs=1) == {"compiles": 4, "to_run": 0, "because": [], "declared": 8, "hours": None}
    assert (redone(counted), counted.servers()) == ([], [server])


def test_a_setting_costs_what_it_reaches_and_going_back_is_free(counted):
    told = foretold(counted, opt="true")
    assert (told["to_run"], told["because"]) == (3, ["`opt` changed from its default to true"])
    assert redone(counted) == ["`opt` changed from its default to true."]
    assert "Up to 3 more compiles may run" in counted.tfbackend("plan", "--cost")
    assert (foretold(counted)["to_run"], redone(counted)) == (0, [])


def test_an_edit_costs_its_readers_and_undoing_it_is_free(counted):
    for name, compiles in (("kernel.cc", 1), ("kernel.h", 2), ("made.proto", 1)):
        counted.append(f"minitf/{name}", "// Edited.\n")
        told = foretold(counted)
        assert (told["to_run"], told["because"]) == (compiles, [f"minitf/{name} changed"])
        assert redone(counted) == [f"minitf/{name} changed."]
    counted.git("checkout", "--", ".")
    assert foretold(counted)["to_run"] == 0


def test_compiles_that_bazel_skipped_are_not_taken_to_be_in_the_disk_cache(counted):
    counted.write({"minitf/unread.h": ""})
    replace(counted.root / "minitf/BUILD", '"kernel.h"]', '"kernel.h", "unread.h"]')
    counted.commit()
    counted.build()
    counted.append("minitf/unread.h", "// Edited.\n")
    counted.build()
    counted.build(opt="true")
    counted.compiler_log.write_text("")
    told = cost(counted)["to_run"]
    counted.build()
    assert told >= len(counted.compiler_log.read_text().splitlines()) > 0


def test_an_edit_to_a_rule_that_may_write_a_header_draws_a_warning(counted):
    counted.build()
    assert "may run" not in counted.tfbackend("plan", "--cost")
    counted.append("minitf/BUILD", "# Edited.\n")
    said = counted.tfbackend("plan", "--cost")
    counted.git("checkout", "--", "minitf/BUILD")  # The next test shares this checkout.
    assert "A build file has changed" in said


def test_an_option_from_an_rc_is_named_and_a_prune_costs_everything(counted):
    append(counted.home / ".bazelrc", "build --copt=-DMINE\n")
    assert cost(counted)["because"] == ["--copt changed"]
    counted.tfbackend("cache", "prune", "--all")
    assert cost(counted)["to_run"] == 4


@pytest.mark.parametrize("version", ["5.4.1", "6.5.0"])
def test_the_cost_with_no_git_and_no_disk_cache_and_after_a_failure(on_bazel, version):
    checkout = counting_compiles(on_bazel(version))
    remove(checkout.root / ".git")
    checkout.env["TFBUILD_DISK_CACHE"] = "false"
    checkout.append("tensorflow/tools/pip_package/build_pip_package.py", "raise SystemExit(1)\n")
    checkout.tfbackend("build", ok=False)
    assert cost(checkout)["to_run"] == 0
    checkout.append("minitf/kernel.h", "// Edited.\n")
    assert cost(checkout)["to_run"] == 2
    assert cost(checkout, opt="true")["to_run"] == 3


def test_a_template_that_is_itself_generated_does_not_stop_the_count(checkout):
    rule = """
def _fill(ctx):
    filled = ctx.actions.declare_file("filled.txt")
    ctx.actions.expand_template(template = ctx.file.template, output = filled, substitutions = {})
    return [DefaultInfo(files = depset([filled]))]

fill = rule(implementation = _fill, attrs = {"template": attr.label(allow_single_file = True)})
"""
    rules = """load(":fill.bzl", "fill")
genrule(name = "unbuilt", outs = ["unbuilt.txt"], cmd = "touch $@")
fill(name = "fill", template = "unbuilt.txt", visibility = ["//visibility:public"])
"""
    checkout.write({"templates/fill.bzl": rule, "templates/BUILD": rules})
    add_step(checkout, "touch $@", after=["//templates:fill"])
    assert cost(checkout)["compiles"] == 3


def test_a_graph_that_does_not_analyse_is_explained(checkout):
    assert "Cause (wrong-target)" in checkout.tfbackend("plan", "--cost", target="//minitf:absent", ok=False)
