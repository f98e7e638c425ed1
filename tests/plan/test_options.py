"""Options reach the compiler, text stays text, and every flag is one that Bazel knows."""

import base64
import json
import platform
import random
import re
import zipfile

import pytest

from rig import tools, write
from rig.checkout import add_step, member
from rig.hosts import LINUX, MACOS, WINDOWS, plan_for
from rig.trees import make_tree
from tfbackend import rc_syntax
from tfbackend.bazel.events import flags_to_write
from tfbackend.building.memory.watch import watch_flags
from tfbackend.building.runner import REPORTING
from tfbackend.versions import numbers

BOTH = pytest.mark.parametrize("version", ["6.5.0", "7.7.1"])


@BOTH
def test_each_option_changes_the_compiled_result(on_bazel, version):
    checkout = on_bazel(version)
    plain = checkout.compiled_with(checkout.build())
    assert plain["features"] == ["cpu"]
    for option in ("mkl", "monolithic", "dbg"):
        assert checkout.compiled_with(checkout.build(**{option: "true"}))["features"] == ["cpu", option]
    assert checkout.compiled_with(checkout.build(mkl="true", dbg="true"))["features"] == ["cpu", "mkl", "dbg"]
    cuda = checkout.compiled_with(checkout.build(cuda="true", compute_capabilities="8.6, 7.5", compiler="gcc"))
    assert cuda == {"features": ["cpu", "cuda"], "compute_capabilities": "sm_75,compute_86", "compiler": "gcc"}
    checkout.build(opt="true")
    assert "built for this CPU" in checkout.said
    if platform.machine() == "x86_64":
        assert "popcnt" in checkout.compiled_with()["features"]
        assert checkout.compiled_with(checkout.build(opt="true", opt_flags="-mpopcnt"))["features"] == ["cpu", "popcnt"]
    assert checkout.compiled_with(checkout.build(compiler=tools.program("clang-16")))["compiler"] == "clang"
    assert checkout.compiled_with(checkout.build()) == plain
    assert checkout.actions == 0
    assert "deprecated" not in checkout.log


def test_a_changed_compiler_misses_the_cache(checkout, tmp_path):
    def built_by(flag):
        write(tmp_path, {"cc": f'#!/bin/sh\nexec gcc {flag} "$@"\n'})
        return checkout.compiled_with(checkout.build(compiler=tmp_path / "cc"))["features"]

    assert built_by("") == ["cpu"]
    assert built_by("-DMINITF_MKL") == ["cpu", "mkl"]
    built_by("-DMINITF_MKL -Wl,-soname,only-the-link-differs")
    with zipfile.ZipFile(checkout.wheel) as wheel:
        assert b"only-the-link-differs" in wheel.read("minitf/_core.so")


@pytest.mark.parametrize("version", ["5.4.1", "7.7.1"])
def test_awkward_values_come_back_from_bazel_unchanged(on_bazel, version):
    checkout, generator = on_bazel(version), random.Random(8)
    pieces = [*" \t\\\"'#$*~=,;`%", "%workspace%", "$HOME", "a", "--config=x"]
    values = ["".join(generator.choices(pieces, k=generator.randrange(1, 9))) for _ in range(150)]
    flags = [f"--action_env=VALUE_{number}={value}" for number, value in enumerate(values)]
    checkout.append("pyproject.toml", f"bazel_flags = {json.dumps([*flags, '-c', 'opt', '--verbose_failures'])}\n")
    add_step(checkout, "env | grep ^VALUE_ > $@")
    seen = dict(line.split("=", 1) for line in member(checkout.build(), "minitf/step.txt").splitlines())
    assert seen == {f"VALUE_{number}": value for number, value in enumerate(values)}


@pytest.mark.real
@pytest.mark.parametrize("version", ["4.2.2", "5.4.1", "6.5.0", "7.7.1", "9.0.0"])
def test_every_flag_that_we_emit_is_in_bazels_own_list(tmp_path, monkeypatch, version):
    monkeypatch.setenv("HOME", str(tmp_path))
    bazel = tools.bazel(version)
    java = {"JAVA_HOME": str(bazel.parent.parent / "lib/jvm"), "PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    listing = tools.run(
        bazel, "--batch", f"--output_base={tmp_path}/base", "help", "flags-as-proto", cwd=tmp_path, env=java, stderr=-1
    )
    # Each flag's record starts with its name: field 1, then the length.
    records = re.finditer(rb"\n(.)([a-z_]+)\x10", base64.b64decode(listing), re.DOTALL)
    known = {found[2].decode() for found in records if found[1][0] == len(found[2])}
    everything = {
        **dict.fromkeys(("opt", "mkl", "offline", "remote_cache_read_only"), "true"),
        "opt_flags": "-O2",
        "remote_executor": "grpc://a",
        "remote_cache": "grpc://a",
        "remote_instance_name": "x",
        "download_mirror": "http://a",
        "state_dir": "/s",
        "remote_headers": "a: b" if numbers(version) >= (5,) else "",
    }
    hosts = [each._replace(certificates="x") for each in (LINUX, MACOS, WINDOWS)]
    plans = [
        plan_for(make_tree(tmp_path / era, era), host, bazel_version=version, **everything)
        for era in ("2.10", "2.21")
        for host in hosts
    ]
    plans.append(plan_for(make_tree(tmp_path / "xla", "xla"), bazel_version=version, cuda="true"))
    flags = [word for plan in plans for line in rc_syntax.parse(plan.rc_text) for word in line.words]
    flags += [*REPORTING, *flags_to_write("events.json")]
    flags += watch_flags(plans[0])
    names = {re.match(r"--(\w+)", flag)[1] for flag in flags} | {
        "build",
        "experimental_convenience_symlinks",
        "max_idle_secs",
    }
    assert {name for name in names if name not in known and name.removeprefix("no") not in known} == set()
