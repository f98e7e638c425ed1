"""A C++ file is compiled, tested and described to clangd, all with the wheel's own keys."""

import json

import pytest

from rig import tools
from rig.checkout import add_tool
from rig.trees import make_tree
from tfbackend.products.cpp.labels import source_at

TEST = '#include "minitf/kernel.h"\nint main(int count, char**) { return count - 1; }\n'
RULES = """
[cc_test(name = "kernel_test" + device, srcs = ["kernel_test.cc"], deps = [":kernel"]) for device in ("_gpu", "_cpu")]
cc_test(name = "static_test", srcs = ["static_test.cc"], deps = [":kernel"], linkstatic = True)
cc_library(name = "pair", srcs = ["first.cc", "second.cc"])
"""


@pytest.mark.parametrize("version", ["7.7.1", "6.5.0"])
def test_one_file_is_compiled_alone_and_the_wheel_reuses_it(on_bazel, version):
    checkout = on_bazel(version)
    checkout.append("minitf/BUILD", RULES)
    checkout.write({"minitf/first.cc": "int first;", "minitf/second.cc": "broken", "minitf/kernel_test.cc": TEST})
    checkout.build()
    for name in ("kernel", "options"):
        checkout.append(f"minitf/{name}.cc", f"int alone_in_{name};\n")
    assert "1 action run" in checkout.tfbackend("build", "minitf/kernel.cc")
    assert "1 action run" in checkout.tfbackend("build", "minitf/first.cc")  # The wheel does not have it.
    assert "Your change to minitf/second.cc" in checkout.tfbackend("build", "minitf/second.cc", ok=False)
    checkout.build()
    assert checkout.actions == 3  # The other compile, the link and the wheel.


def test_the_time_limit_holds_for_a_file_that_the_wheel_lacks(checkout):
    rules = """
genrule(name = "slow", outs = ["slow.h"], cmd = "sleep 999")
cc_library(name = "apart", srcs = ["apart.cc", "slow.h"])
"""
    checkout.append("minitf/BUILD", rules)
    checkout.write({"minitf/apart.cc": ""})
    checkout.tfbackend("build", "minitf/kernel.cc")  # Starts the server, so that the limit finds the second run.
    with checkout.start(*checkout.PYTHON, "tfbackend", "build", "minitf/apart.cc", "-Ctime_limit=15s") as started:
        pass
    assert started.returncode == 75


def test_a_test_is_found_by_its_file_and_gets_its_arguments(checkout):
    checkout.append("minitf/BUILD", RULES)
    checkout.write({"minitf/kernel_test.cc": TEST})
    checkout.build()
    said = checkout.tfbackend("test", "minitf/kernel_test.cc")
    assert "//minitf:kernel_test_cpu" in said
    assert "kernel_test_gpu" not in said
    assert "FAILED" in checkout.tfbackend("test", "minitf/kernel_test.cc", "--", "fail", ok=False)
    assert "run `tfbackend build minitf/kernel.cc`" in checkout.tfbackend("test", "minitf/kernel.cc", ok=False)
    checkout.build()
    assert checkout.actions == 0


def test_a_statically_linked_test_uses_the_wheels_objects_and_a_label_starts_in_this_folder(checkout):
    checkout.append("minitf/BUILD", RULES)
    checkout.write({"minitf/static_test.cc": TEST})
    checkout.build()
    checkout.tfbackend("test", ":static_test", cwd=checkout.root / "minitf")
    objects = checkout.root / "bazel-bin/minitf/_objs"
    assert [path.name for path in objects.glob("kernel/*.o")] == ["kernel.pic.o"]
    assert [path.name for path in objects.glob("static_test/*.o")] == ["static_test.pic.o"]


def test_clangd_opens_a_file_with_a_generated_header(checkout):
    add_tool(checkout)
    checkout.tfbackend("build", "minitf/options.cc")
    assert "for 4 sources" in checkout.tfbackend("configure", "--compile-commands")
    entries = json.loads((checkout.root / "compile_commands.json").read_text())
    assert f"{checkout.root}/minitf/options.cc" in [entry["file"] for entry in entries]
    for name in ("options", "module"):  # One has the generated header, and the other those of another repository.
        checkout.run(tools.program("clangd-16"), f"--check=minitf/{name}.cc", "--check-lines=1")


@pytest.mark.parametrize(("declared", "label"), [('"local_xla"', "@local_xla"), ('"xla"', "@xla")])
def test_a_file_of_the_vendored_xla_is_in_its_repository(tmp_path, declared, label):
    root = make_tree(tmp_path, "2.21", {"tensorflow/workspace3.bzl": declared, "third_party/xla/xla/BUILD": ""})
    assert source_at(root, root / "third_party/xla/xla/a/b.cc") == (f"{label}//xla:a/b.cc", "@xla/a/b.cc")
