"""The real payload: TensorFlow's own wheels, from the package index."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from rig import EXAMPLES, append, replace, tools, write
from rig.checkout import Checkout
from rig.trees import PACKAGE, make_tree
from tfbackend.files import remove
from tfbackend.host.elf import SystemLibraries
from tfbackend.products.metadata import predict
from tfbackend.products.wheel.libraries.linkage import trace
from tfbackend.products.wheel.libraries.symbols import undefined_symbols
from tfbackend.products.wheelfile import core_metadata, metadata_differences, open_wheel

pytestmark = pytest.mark.real

RELEASE = "2.21.0" if sys.version_info >= (3, 10) else "2.20.0"
ONLINE = dict.fromkeys(("PIP_NO_INDEX", "UV_NO_INDEX", "UV_OFFLINE"), "0")


def setup_script(wheel):
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.startswith(PACKAGE) and name.endswith("/setup.py"))
        return archive.read(name).decode()


@pytest.fixture(scope="module")
def payload(tmp_path_factory):
    """A workspace whose wheel target yields the official wheel."""
    checkout, wheel = Checkout(tmp_path_factory.mktemp("payload")), tools.official_wheel(RELEASE)
    rule = f'genrule(name = "wheel", srcs = ["payload"], outs = ["wheel_house/{wheel.name}"], cmd = "cp $< $@")'
    checkout.write({f"{PACKAGE}/BUILD": rule, f"{PACKAGE}/setup.py.tpl": setup_script(wheel)})
    (checkout.root / PACKAGE / "payload").symlink_to(wheel)
    checkout.env |= {"TFBUILD_WHEEL_NAME": "tensorflow_cpu", "TFBUILD_DISK_CACHE": "false"}
    yield checkout
    checkout.close()
    remove(checkout.folder)


@pytest.fixture(scope="module")
def trained(payload):
    python = tools.virtual_environment(payload.folder / "venv")
    payload.run(*payload.PIP, "--python", python, "install", "--no-compile", ".", env=ONLINE)
    return tools.run(python, EXAMPLES / "cpp/train.py", payload.folder / "model")


def test_tensorflow_installed_through_pip_trains(trained):
    assert "loss 0.000000" in trained


def test_the_backend_stays_under_100_mb(payload):
    script = (
        "import resource, sys, tfbackend; tfbackend.build_wheel(sys.argv[1]); print(open('/proc/self/status').read())"
    )
    status = payload.run(sys.executable, "-c", script, payload.out)
    assert int(status.partition("VmHWM:")[2].split()[0]) < 100 * 1024
    assert payload.wheel.read_bytes() == tools.official_wheel(RELEASE).read_bytes()


@pytest.mark.usefixtures("trained")
def test_cpp_evaluates_the_model_with_the_wheels_libraries(payload):
    cmake, folder = tools.program("cmake"), payload.folder
    payload.tfbackend("sdk", tools.official_wheel(RELEASE), "--prefix", folder / "first")
    shutil.move(folder / "first", folder / "sdk")
    tools.run(cmake, "-S", EXAMPLES / "cpp", "-B", folder / "cpp", f"-DCMAKE_PREFIX_PATH={folder}/sdk")
    tools.run(cmake, "--build", folder / "cpp")
    assert float(tools.run(folder / "cpp/evaluate", folder / "model", "2").split()[-1]) == pytest.approx(7, abs=0.01)


def test_verify(payload):
    said = payload.tfbackend("verify", tools.official_wheel(RELEASE), env=ONLINE)
    for expected in (
        f"tensorflow-cpu {RELEASE}",
        "files match",
        "matrix product is right",
        "is_cuda_build",
        "GPUs: none",
        "The wheel works.",
    ):
        assert expected in said


def test_the_official_gpu_wheel_lacks_no_library_and_no_symbol():
    with open_wheel(tools.download(f"tensorflow=={RELEASE}")) as wheel:
        linkage = trace(wheel, None, SystemLibraries([], []))
    assert len(linkage.binaries) > 50
    assert (linkage.missing, linkage.to_add) == ({}, {})
    system, python = SystemLibraries([], []), Path(sys.executable)
    assert undefined_symbols(linkage.binaries, linkage.symbols, system, python).by_member == {}
    without_framework = {name: each for name, each in linkage.binaries.items() if "libtensorflow_framework" not in name}
    assert undefined_symbols(without_framework, linkage.symbols, system, python).by_member


@pytest.mark.parametrize("release", ["2.15.0", "2.18.0", RELEASE])
def test_predicted_metadata_equals_the_official(tmp_path, release):
    wheel = tools.official_wheel(release, None if release == RELEASE else "3.11")
    script = write(tmp_path, {"setup.py": setup_script(wheel)}) / "setup.py"
    predicted = predict(tmp_path, script, "tensorflow_cpu", release, "", dict(os.environ))
    with zipfile.ZipFile(wheel) as archive:
        official = archive.read(f"tensorflow_cpu-{release}.dist-info/METADATA").decode()
    assert len(core_metadata(official)["Requires-Dist"]) > 20
    assert metadata_differences(predicted["METADATA"].decode(), official) == []


def checkout_from(wheel, root):
    """A checkout of the wheel's own hand-written files, which include the API's generator. Its templates are not."""
    with zipfile.ZipFile(wheel) as archive:
        generated = re.compile(r"^tensorflow/(_api|include|tools|__init__)|_pb2|/gen_|_generated|pywrap")
        archive.extractall(
            root, [name for name in archive.namelist() if name.endswith(".py") and not generated.search(name)]
        )
        made_from = {"api_template": "v2.py", "compat_template": "compat/v2/__init__.py"}
        for template, made in (made_from | {"compat_template_v1": "compat/v1/__init__.py"}).items():
            text = archive.read(f"tensorflow/_api/v2/{made}").decode()
            text = re.sub(r"(from (tensorflow._api.*|.* # line: \d+)\n){20,}", "# API IMPORTS PLACEHOLDER\n", text)
            write(root, {f"tensorflow/{template}.__init__.py": text})
    return make_tree(root, "2.21", {"tensorflow/tf_version.bzl": f'TF_VERSION = "{RELEASE}"\n'})


@pytest.mark.usefixtures("trained")
def test_a_new_export_appears_and_a_removed_one_goes(payload):
    python, wheel = payload.folder / "venv/bin/python", tools.official_wheel(RELEASE)
    root = checkout_from(wheel, payload.folder / "contributors")
    math_ops = root / "tensorflow/python/ops/math_ops.py"
    replace(math_ops, '@tf_export("math.xdivy")\n', "")
    append(math_ops, '\n\n@tf_export("math.triple")\ndef triple(x):\n  return 3 * x\n')
    shutil.copy(payload.root / "pyproject.toml", root)
    install = ["install", "--no-deps", "--python", python, "--editable", ".", f"-Cprebuilt={wheel}"]
    payload.run(*payload.PYTHON, "uv", "pip", *install, cwd=root, env={"TFBUILD_SKIP_CHECKS": "import"})
    script = "import tensorflow as tf; print(tf.math.triple(2), tf.compat.v1.math.triple(3), hasattr(tf.math, 'xdivy'))"
    assert tools.run(python, "-c", script, cwd=payload.folder).splitlines()[-1] == "6 9 False"
