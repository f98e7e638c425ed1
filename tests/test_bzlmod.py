"""A Bzlmod tree on real Bazel 9, where the only network is a registry and a private index."""

import base64
import json
import shutil
import subprocess

import pytest

from rig import replace
from rig.bzlmod import INDEX, LOGIN, PACKAGE, BzlmodCheckout
from rig.checkout import member
from tfbackend.files import remove

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    made = BzlmodCheckout(tmp_path_factory.mktemp("bzlmod"))
    yield made
    made.close()


@pytest.fixture
def modules(shared):
    shared.is_online = True
    return shared.reset()


def compiles_to_run(checkout, *settings):
    command = [*checkout.PYTHON, "tfbackend", "plan", "--cost", "--json", *settings]
    return json.loads(checkout.run(*command, stderr=subprocess.DEVNULL))["cost"]["to_run"]


def test_pip_builds_from_a_private_index_and_its_login_is_written_nowhere(modules):
    index = modules.env.pop("PIP_INDEX_URL")
    configuration = modules.folder / "pip.conf"
    configuration.write_text(f"[global]\nindex-url = {index}\n")
    modules.env["PIP_CONFIG_FILE"] = str(configuration)
    modules.run(*modules.PIP, "wheel", "--no-build-isolation", "--wheel-dir", modules.out, ".")
    assert member(modules.wheel, "minitf/step.txt") == PACKAGE.decode()
    assert f"{INDEX}/package/" in modules.asked
    written = [modules.root / ".tf_configure.bazelrc", modules.root / "MODULE.bazel.lock"]
    written += [*modules.state.glob("v1/generated/*.*"), *modules.state.glob("v1/builds/*/*")]
    for secret in (LOGIN.partition(":")[2].encode(), base64.b64encode(LOGIN.encode())):
        assert not [path for path in written if secret in path.read_bytes()]


def test_the_cost_is_exact_and_losing_the_cache_is_announced(modules):
    modules.build()
    assert compiles_to_run(modules) == 0
    modules.append("minitf/options.h", "// Edited.\n")
    assert compiles_to_run(modules) == 2
    assert "1 action run" in modules.tfbackend("build", "minitf/options.cc")
    modules.build()
    assert modules.actions == 1
    assert compiles_to_run(modules, "-Cdisk_cache=false") == 3
    modules.build(disk_cache="false")
    assert "because the use of a cache changed" in modules.said
    assert modules.actions > 3


@pytest.mark.parametrize("mirror", ["whole", "empty"])
def test_a_mirror_comes_before_the_trees_own_rules_which_still_hold(modules, mirror):
    registry = f"{mirror}.invalid/registry"
    replace(modules.root / ".bazelrc", f"--registry={modules.url}/registry", f"--registry=http://{registry}")
    modules.append(".bazelrc", "common --downloader_config=fallbacks.cfg\n")
    modules.write({"fallbacks.cfg": f"rewrite {mirror}.invalid/(.*) {modules.url}/$1\n"})
    modules.asked.clear()
    modules.build(download_mirror=f"{modules.url}/{mirror}")
    wanted = "/modules/rules_cc/0.2.14/MODULE.bazel"
    source = f"/whole/{registry}" if mirror == "whole" else "/registry"
    assert [path for path in modules.asked if path.endswith(wanted)] == [source + wanted]


def test_an_sdist_and_a_fresh_clone_build_offline_though_git_has_no_lock(modules):
    bundle = modules.folder / "bundle"
    modules.tfbackend("prefetch", bundle)
    modules.is_online = False
    modules.asked.clear()
    modules.git("clean", "-xfd")
    modules.close_servers()
    for name in ("outputs", "downloads", "generated"):
        remove(modules.state / "v1" / name)
    modules.env["TFBUILD_OFFLINE"] = str(shutil.move(bundle, modules.folder / "moved"))
    assert member(modules.build(), "minitf/step.txt") == PACKAGE.decode()

    remove(modules.out)
    modules.run(*modules.PYTHON, "build", "--no-isolation", "--skip-dependency-check", "--outdir", modules.out)
    assert modules.actions == 0
    assert not modules.asked


def test_a_module_that_the_registry_lacks_is_explained(modules):
    modules.append("MODULE.bazel", 'bazel_dep(name = "absent", version = "1.0")\n')
    assert "Cause (download): A module is not in" in modules.tfbackend("build", ok=False)
