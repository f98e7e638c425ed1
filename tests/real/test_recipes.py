"""The three ways to a wheel, and the builds that end in something else."""

import shutil

import pytest

from rig import EXAMPLES, replace, tools, write
from rig.checkout import add_step, member
from rig.trees import PACKAGE
from tfbackend.files import remove

# It has the same traps as TensorFlow's: the working folder, bazel-bin, python_bin_path.sh, and flags as destination.
SCRIPT = f"""#!/bin/bash
set -e
[ -d bazel-bin/tensorflow ] || {{ echo "Could not find bazel-bin."; exit 1; }}
name=tensorflow
while [ $# -gt 0 ]; do
  if [ "$1" = --project_name ]; then name=$2; shift; else destination=$1; fi
  shift
done
[ ! -e tools/python_bin_path.sh ] || source tools/python_bin_path.sh
"$PYTHON_BIN_PATH" -c 'import numpy'
tag=$("$PYTHON_BIN_PATH" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
mkdir -p "$destination"
cd bazel-bin/{PACKAGE}/build_pip_package.runfiles/minitf
"$PYTHON_BIN_PATH" {PACKAGE}/build_pip_package.py "$destination" "$name-0.1.0-$tag-$tag-linux_$(uname -m)" \\
  {PACKAGE}/setup.py $(for file in minitf/*; do echo "$file=$file"; done)
"""
SCRIPT_RULE = """sh_binary(
    name = "build_pip_package",
    srcs = ["build_pip_package.sh"],
    data = ["//minitf:package", "build_pip_package.py", "setup.py"],
)
"""
LIBRARIES = """
cc_binary(name = "libtensorflow_cc.so.0.1.0", srcs = ["api.cc"], linkshared = True,
          linkopts = ["-Wl,-soname,libtensorflow_cc.so.0"])
filegroup(name = "tensorflow_cc", srcs = ["libtensorflow_cc.so.0.1.0"])
genrule(name = "install_headers", srcs = ["api.h"], outs = ["include"],
        cmd = "mkdir -p $@/tensorflow && cp $< $@/tensorflow")
"""
EVERY_BAZEL = pytest.mark.parametrize("version", ["5.4.1", "6.5.0", "7.7.1"])


def with_a_plain_version(checkout):
    package = checkout.root / PACKAGE
    replace((package / "setup.py.tpl").rename(package / "setup.py"), "0.0.0", "0.1.0")
    replace(package / "BUILD", "setup.py.tpl", "setup.py")
    replace(package / "tf_wheel.bzl", " + VERSION_SUFFIX,", ",")
    return package


@EVERY_BAZEL
def test_the_v2_target_with_a_directory_output(on_bazel, version):
    checkout = on_bazel(version)
    package = with_a_plain_version(checkout)
    replace(package / "tf_wheel.bzl", 'declare_file("wheel_house/%s.whl" % stem)', 'declare_directory("wheel_house")')
    replace(package / "tf_wheel.bzl", "wheel.dirname", "wheel.path")
    shutil.copytree(package, checkout.root / "v2")
    (checkout.root / "v2").rename(package / "v2")
    checkout.write({f"{PACKAGE}/BUILD": SCRIPT_RULE})
    assert checkout.build().name.startswith("minitf-0.1.0-")
    assert f"//{PACKAGE}/v2:wheel" in checkout.log
    assert checkout.compiled_with()["features"] == ["cpu"]


@EVERY_BAZEL
def test_the_legacy_script(on_bazel, version):
    checkout = on_bazel(version)
    with_a_plain_version(checkout)
    # Such trees use the host's Python, so nothing here may look hermetic.
    for name in ("WORKSPACE", "minitf/BUILD", f"{PACKAGE}/tf_wheel.bzl"):
        replace(checkout.root / name, "python_version_repo", "local_config_python")
    stale = {
        "tools/python_bin_path.sh": "export PYTHON_BIN_PATH=/absent",
        ".bazelrc.user": "build --symlink_prefix=my-",
    }
    checkout.write({f"{PACKAGE}/BUILD": SCRIPT_RULE, f"{PACKAGE}/build_pip_package.sh": SCRIPT, **stale})
    checkout.env["PIP_NO_INDEX"] = "0"  # For numpy and the rest.
    assert checkout.compiled_with(checkout.build(wheel_name="mini-tf"))["features"] == ["cpu"]
    assert checkout.wheel.name.startswith("mini_tf-0.1.0-")
    checkout.run(*checkout.PIP, "wheel", "-w", checkout.folder / "again", ".")
    assert checkout.actions == 0
    assert "Cost: 0 of 3 compiles" in checkout.tfbackend("plan", "--cost")


def test_a_wheel_for_a_python_too_old_to_run_us(checkout):
    old = tools.python("3.8")
    assert "-cp38-cp38-" in checkout.build(python=old).name
    assert "import: minitf works" in checkout.tfbackend("verify", checkout.wheel, python=old)
    assert "would refuse the wheel" in checkout.run(*checkout.PIP, "install", "-C", f"python={old}", ".", ok=False)


def test_the_trees_own_library_targets(checkout, tmp_path):
    sources = {"tensorflow/api.h": "int Answer();", "tensorflow/api.cc": "int Answer() { return 42; }"}
    checkout.write({"tensorflow/BUILD": LIBRARIES, **sources})
    checkout.tfbackend("build", "libtensorflow", "--prefix", tmp_path / "sdk", monolithic="true")
    write(
        tmp_path, {"main.cc": '#include <cstdio>\n#include "tensorflow/api.h"\nint main() { printf("%d", Answer()); }'}
    )
    flags = tools.run(tools.program("pkg-config"), "--cflags", "--libs", tmp_path / "sdk/lib/pkgconfig/tensorflow.pc")
    tools.run("g++", "main.cc", *flags.split(), cwd=tmp_path)
    assert tools.run(tmp_path / "a.out") == "42"


def test_libraries_by_way_of_the_wheel(checkout, tmp_path):
    add_step(checkout, "touch $@")
    checkout.write({"minitf/include/api.h": "header", "minitf/libtensorflow_cc.so.2": "library"})
    replace(checkout.root / "minitf/BUILD", '[":step", ', '["include/api.h", "libtensorflow_cc.so.2", ')
    checkout.tfbackend("build", "libtensorflow", "--prefix", tmp_path)
    assert (tmp_path / "lib/libtensorflow_cc.so").read_text() == "library"
    assert (tmp_path / "include/api.h").read_text() == "header"


def test_a_vendored_xla(fresh):
    checkout = fresh()
    xla = checkout.root / "third_party/xla"
    shutil.copytree(checkout.root / "third_party/stubs", xla / "third_party/stubs")
    for name in (".bazelrc", ".bazelversion", ".bazelignore"):
        shutil.copy(checkout.root / name, xla)
    replace(xla / ".bazelrc", ".tf_configure", "xla_configure")
    rules = (
        'cc_binary(name = "tool", srcs = ["tool.cc"])\ncc_binary(name = "gpu", srcs = ["absent.cc"], tags = ["gpu"])'
    )
    workspace = (checkout.root / "WORKSPACE").read_text().partition("load(")[0]
    write(xla, {"WORKSPACE": workspace, "xla/BUILD": rules, "xla/tool.cc": "int main() {}"})
    assert "Cost: 1 of 1 compiles" in checkout.tfbackend("plan", "--cost", "xla")
    assert "Built //xla/..." in checkout.tfbackend("build", "xla")
    assert "sandbox" in checkout.log.partition("processes:")[2]
    assert tools.run(xla / "bazel-bin/xla/tool") == ""
    assert "0 actions run" in checkout.tfbackend("build", "xla", "//xla:tool", cwd=xla)


def test_another_bazel_project(fresh, tmp_path):
    checkout = fresh()
    project = shutil.copytree(EXAMPLES / "other-project", checkout.folder / "other-project")
    checkout.run(*checkout.PYTHON, "tfbackend", "init", "--vendor", cwd=project)
    checkout.run(*checkout.PIP, "wheel", "-w", checkout.out, project)
    assert "Hello" in member(checkout.wheel, "greeting.py")
    assert checkout.actions == 0  # It was built once, for its metadata.
    remove(checkout.out)
    checkout.run(*checkout.PYTHON, "build", "--sdist", "-o", checkout.out, project)
    assert (checkout.out / "greeting-1.0.tar.gz").exists()
