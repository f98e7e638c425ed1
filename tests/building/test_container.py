"""Builds inside real Podman, in an image made from Debian's packages."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from rig import WORK, tools, write
from rig.checkout import add_step, member, processes, wait_until
from rig.trees import FILLER, PACKAGE
from tfbackend.building.job import Job
from tfbackend.files import atomically
from tfbackend.products.metadata import predicted

IMAGE = "localhost/tfbackend-test"
ENGINE_SETTINGS = """
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
"""


def debian_archive():
    """The release and the mirror that this machine's apt uses."""
    targets = tools.run(
        tools.program("apt-get"), "indextargets", "--format", "$(RELEASE) $(REPO_URI)", "Origin: Debian"
    )
    return min((line.split() for line in targets.splitlines()), key=lambda target: len(target[0]))


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    if os.geteuid() != 0:
        tools.missing("root, for debootstrap")
    folder, system = tmp_path_factory.mktemp("podman"), WORK / "debian"
    tools.program("runc")
    if not system.exists():
        release, mirror = debian_archive()
        with atomically(system) as scratch:
            tools.run(
                tools.program("debootstrap"), "--variant=minbase", "--include=g++,python3-dev", release, scratch, mirror
            )
    write(folder, {"containers.conf": ENGINE_SETTINGS})
    env = {"CONTAINERS_CONF": str(folder / "containers.conf"), "TFBUILD_CONTAINER_ENGINE": tools.program("podman")}
    if subprocess.call(["podman", "image", "exists", IMAGE], env=os.environ | env):
        tools.run(
            "sh",
            "-c",
            f"tar -C {system} -c . | podman import --change=ENV=PATH=/usr/bin:/bin - {IMAGE}",
            env=os.environ | env,
        )
    return env | {"TFBUILD_CONTAINER": IMAGE}


@pytest.fixture
def contained(fresh, engine):
    checkout = fresh()
    checkout.env |= engine | {"PIP_NO_INDEX": "0"}
    checkout.append(".bazelrc", (checkout.home / ".bazelrc").read_text())
    return checkout


def test_a_build_in_a_container(contained, tmp_path):
    add_step(contained, "ls /run/.containerenv > $@")
    assert "PYTHON_BIN_PATH=/usr/bin/python3" in contained.tfbackend("plan")
    assert member(contained.build(mkl="true"), "minitf/step.txt") == "/run/.containerenv\n"
    assert contained.wheel.stat().st_uid == (contained.root / ".tf_configure.bazelrc").stat().st_uid == os.getuid()
    assert contained.tfbackend("status").startswith("succeeded")
    report = json.loads(contained.run(*contained.PYTHON, "tfbackend", "build", "--json", "-Cmkl=true", stderr=-1))
    assert (report["container"], report["commit"]) == (IMAGE, contained.git("rev-parse", "HEAD").strip())

    fits = re.search(r"-cp3(\d+)-", contained.wheel.name)[1] == str(sys.version_info[1])
    said = contained.run(*contained.PIP, "wheel", "-C", "mkl=true", "-w", tmp_path, ".", ok=fits)
    assert contained.actions == 0 if fits else "would not fit this Python" in said


def test_a_test_in_a_container_is_skipped_if_no_case_ran(contained):
    contained.append("minitf/BUILD", 'sh_test(name = "empty", srcs = ["empty.sh"])\n')
    contained.write({"minitf/empty.sh": "#!/bin/sh\necho '<testsuites/>' > $XML_OUTPUT_FILE\n"})
    assert "SKIPPED       //minitf:empty" in contained.tfbackend("test", "//minitf:empty", ok=False)


@pytest.mark.real
def test_metadata_names_the_cuda_that_is_planned_inside(tree, engine, monkeypatch):
    root = tree("master", {f"{PACKAGE}/modify_setup_py.py": FILLER})
    for name, value in (engine | {"PIP_NO_INDEX": "0"}).items():
        monkeypatch.setenv(name, value)
    job = Job(root, {"cuda": "true", "compute_capabilities": "11.0", "bazel": "only-inside"})
    assert b"Requires-Dist: nvidia-cu13" in predicted(job, as_planned=True)["METADATA"]


def test_ctrl_c_stops_the_container_and_no_command_line_has_a_secret(contained):
    add_step(contained, "sleep 999.5")
    contained.env["TFBUILD_REMOTE_HEADERS"] = f"Authorization: {contained.folder.name}-secret"
    with contained.start(*contained.PYTHON, "tfbackend", "build") as started:
        wait_until(lambda: processes(lambda words: words == ["sleep", "999.5"]))
        assert not processes(lambda words: f"{contained.folder.name}-secret" in " ".join(words))
        os.killpg(started.pid, signal.SIGINT)
    assert not processes(lambda words: words == ["sleep", "999.5"])
    assert IMAGE not in contained.run("podman", "ps")


def test_a_missing_image(contained):
    assert "is not on this machine" in contained.tfbackend(
        "build", container="localhost/absent", offline="true", ok=False
    )
