"""What a release stored still works. `released` holds our own wheel, as built from each released commit."""

import json
import shutil
import tarfile

import pytest

from rig import PROJECT, replace, tools, write
from rig.checkout import Checkout
from rig.toolchain import Toolchain
from rig.wheels import make_wheel
from tfbackend import about
from tfbackend.files import remove

pytestmark = pytest.mark.real

RELEASES = sorted((PROJECT / "tests/released").glob("*/*.whl"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda wheel: wheel.parent.name)
def earlier(request, tmp_path_factory):
    """An example with `released`, which runs that release's command, and a state folder that the release filled."""
    checkout = Checkout(tmp_path_factory.mktemp("earlier"))
    python = tools.virtual_environment(checkout.folder / "venv", request.param)
    checkout.released_wheel = request.param
    checkout.released_python = python
    checkout.released = lambda *arguments: checkout.run(python, "-m", "tfbackend", *arguments)
    checkout.released("build", "--out", checkout.out, "-Cmonolithic=true")
    yield checkout
    checkout.close()
    remove(checkout.folder)


def test_its_state_folder_record_and_rc(earlier):
    record = json.loads(earlier.tfbackend("status", "--json"))
    assert record == json.loads(earlier.released("status", "--json"))
    assert (record["state"], record["settings"]["monolithic"]) == ("succeeded", True)
    assert "no error" in earlier.tfbackend("explain")
    assert earlier.tfbackend("cache", "--json") == earlier.released("cache", "--json")
    assert "last built here: commit" in earlier.tfbackend("verify", earlier.wheel)
    assert earlier.compiled_with(earlier.build())["features"] == ["cpu"]
    assert len(list(earlier.state.glob("v1/outputs/*/execroot"))) == 1


def test_its_sdist(earlier, tmp_path):
    earlier.reset()
    script = "import sys, tfbackend; tfbackend.build_sdist(sys.argv[1], {'version_suffix': '+old'})"
    earlier.run(earlier.released_python, "-c", script, tmp_path)
    with tarfile.open(tmp_path / "minitf-0.1.0+old.tar.gz") as archive:
        assert "minitf-0.1.0+old/.tfbackend-sdist.json" in archive.getnames()
    earlier.run(*earlier.PIP, "wheel", "-w", earlier.out, tmp_path / "minitf-0.1.0+old.tar.gz")
    assert earlier.wheel.name.startswith("minitf-0.1.0+old-")


def test_its_sdk(earlier, tmp_path):
    files = {"demo/include/api.h": "", "demo/libtensorflow_cc.so.2": ""}
    prefix = write(tmp_path / "sdk", {"include/mine.h": ""})
    earlier.released("sdk", make_wheel(tmp_path, files | {"demo/include/old.h": ""}), "--prefix", prefix)
    earlier.tfbackend("sdk", make_wheel(tmp_path, files), "--prefix", prefix)
    assert sorted(path.name for path in prefix.glob("include/*")) == ["api.h", "mine.h"]


def test_its_vendored_copy_and_pyproject(earlier):
    earlier.reset()
    earlier.released("init", "--vendor")
    assert earlier.build().name.startswith("minitf-0.1.0.dev0")
    earlier.tfbackend("init")
    vendored = earlier.root / "third_party/tfbackend"
    modules = {path.relative_to(vendored).as_posix() for path in vendored.rglob("*.py")}
    assert modules == {name for name in about.package_files() if name.endswith(".py")}
    earlier.run(*earlier.PIP, "wheel", "-w", earlier.out, ".")
    assert earlier.actions == 0


def test_its_prefetched_folder(earlier, tmp_path):
    earlier.reset()
    earlier.released("prefetch", tmp_path / "bundle")
    earlier.close()
    bundle = shutil.move(tmp_path / "bundle", tmp_path / "moved")
    earlier.build(offline=bundle, env={"PATH": "/usr/bin:/bin"})
    assert str(bundle / "bazel") in earlier.log
    earlier.close()
    remove(bundle)


def test_its_editable_install_outlives_our_pruning_and_can_be_replaced(earlier, tmp_path):
    earlier.reset()
    python = tools.virtual_environment(tmp_path / "venv")
    install = [*earlier.PIP, "--python", python, "install", "--editable", "."]
    replace(earlier.root / "pyproject.toml", tools.own_wheel().as_uri(), earlier.released_wheel.as_uri())
    earlier.run(*install)
    earlier.git("checkout", "--", "pyproject.toml")
    wheel = earlier.build()
    earlier.tfbackend("cache", "prune", "--all")
    assert json.loads(earlier.tfbackend("cache", "--json"))["bytes"] < 1000
    for mark in ("first", "second"):
        earlier.append("minitf/report.py", f"MARK = {mark!r}\n")
        assert tools.run(python, "-c", "import minitf; print(minitf.report.MARK)") == f"{mark}\n"
        earlier.run(*install, "-C", f"prebuilt={wheel}")


def test_an_upgrade_from_0_2_0_recompiles_nothing_and_still_follows_the_headers_that_it_noted(fresh, tmp_path):
    checkout = fresh()
    python = tools.virtual_environment(tmp_path / "venv", *(PROJECT / "tests/released/d8ab3a3").glob("*.whl"))
    checkout.run(python, "-m", "tfbackend", "build")
    rc = checkout.rc_lines
    checkout.build()
    assert ": 0 actions run, 0 cache hits" in checkout.said
    assert [line for line in checkout.rc_lines if "--remote_download_regex" not in line] == rc  # That is in no key.

    toolchain = Toolchain(checkout, tmp_path)
    checkout.run(python, "-m", "tfbackend", "build")
    toolchain.set_header(3)
    assert (toolchain.total(), checkout.actions) == (3, 3)
