"""The three ways to a wheel, and what happens to it after the build."""

import re
import shutil

import pytest

from rig import EXAMPLES, replace, tools
from rig.checkout import member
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
    on_path = {"PATH": f"{checkout.env['PATH']}:{old.parent}"}
    assert "import: minitf works" in checkout.tfbackend("verify", checkout.wheel, env=on_path).splitlines()
    assert "would refuse the wheel" in checkout.run(*checkout.PIP, "install", "-C", f"python={old}", ".", ok=False)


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


def test_the_wheel_is_the_one_just_built_and_not_a_stale_one(checkout):
    epoch = {"SOURCE_DATE_EPOCH": "1700000000"}
    assert checkout.build(wheel_name="tf-nightly", wheel_type="nightly", env=epoch).name.startswith(
        "tf_nightly-0.1.0.dev20231114-"
    )
    assert checkout.build(version_suffix="+mine").name.startswith("minitf-0.1.0+mine-")
    assert len(list(checkout.root.glob("bazel-bin/tensorflow/tools/pip_package/wheel_house/*.whl"))) > 1


def test_a_wheel_that_fails_its_check_is_not_lost(checkout):
    replace(checkout.root / "tensorflow/tools/pip_package/tf_wheel.bzl", 'python = "cp" +', 'python = "cp2" +')
    said = checkout.tfbackend("build", "--out", checkout.out, ok=False)
    assert "does not fit the interpreter" in said
    assert member(re.search("The finished wheel is at (.*)", said)[1], "minitf/__init__.py")
    assert not list(checkout.out.glob("*"))


def test_repair_makes_a_manylinux_wheel(checkout):
    checkout.run(*checkout.PIP, "wheel", "-C", "repair=true", "-w", checkout.out, ".")
    assert "manylinux" in checkout.wheel.name
    assert checkout.compiled_with()["features"] == ["cpu"]
