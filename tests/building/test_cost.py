"""`plan --cost` says beforehand how many compiles a build then runs."""

import json
import re
import subprocess

import pytest

from rig import append
from rig.checkout import add_step, add_tool
from tfbackend.files import remove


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


def test_the_cost_of_settings_and_edits(fresh):
    checkout = counting_compiles(fresh())
    assert "Cost: 4 of 4 compiles would run." in checkout.tfbackend("plan", "--cost")
    assert not (checkout.root / ".tf_configure.bazelrc").exists()
    assert not list(checkout.state.glob("v1/outputs/**/*.o"))
    assert foretold(checkout)["because"] == ["no build has finished here yet"]
    assert not redone(checkout)

    (server,) = checkout.servers()
    assert foretold(checkout, jobs=1) == {"compiles": 4, "to_run": 0, "because": [], "declared": 8}
    assert not redone(checkout)
    assert checkout.servers() == [server]

    told = foretold(checkout, opt="true")
    assert (told["to_run"], told["because"]) == (3, ["`opt` changed from its default to true"])
    assert redone(checkout) == ["`opt` changed from its default to true."]
    assert foretold(checkout)["to_run"] == 0  # From the disk cache.
    assert not redone(checkout)

    for name, compiles in (("kernel.cc", 1), ("kernel.h", 2), ("made.proto", 1)):
        checkout.append(f"minitf/{name}", "// Edited.\n")
        told = foretold(checkout)
        assert (told["to_run"], told["because"]) == (compiles, [f"minitf/{name} changed"])
        assert redone(checkout) == [f"minitf/{name} changed."]
    checkout.git("checkout", "--", ".")
    assert foretold(checkout)["to_run"] == 0

    append(checkout.home / ".bazelrc", "build --copt=-DMINE\n")
    assert cost(checkout)["because"] == ["--copt changed"]
    checkout.tfbackend("cache", "prune", "--all")
    assert cost(checkout)["to_run"] == 4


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
