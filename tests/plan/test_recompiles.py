"""Each setting declares the most that a change to it may recompile, and Bazel's own action keys agree."""

import json
import subprocess

import pytest

from rig import servers, tools, write
from rig.checkout import WHEEL_TARGET, add_tool
from tfbackend.settings.model import DECLARATIONS, Recompiles

REMOTE = {"remote_cache": "http://127.0.0.1:9"}
# For each setting that promises to spare some compiles: a value, and the settings that give it an effect.
SPARING = {
    "opt": ("true", {}),
    "opt_flags": ("-O3", {"opt": "true"}),
    "dbg": ("true", {}),
    "wheel_name": ("other", {}),
    "label": ("avx2", {}),
    "repair": ("true", {}),
    "prebuilt": ("minitf", {}),
    "jobs": ("7", {}),
    "local_ram_resources": ("1GB", {}),
    "bazel_download": ("official", {}),
    "disk_cache": ("false", {}),
    "disk_cache_size": ("1GB", {}),
    "remote_cache": (REMOTE["remote_cache"], {}),
    "remote_cache_read_only": ("true", REMOTE),
    "remote_executor": ("grpc://127.0.0.1:9", {}),
    "remote_instance_name": ("main", REMOTE),
    "remote_headers": ("a: b", REMOTE),
    "offline": ("true", {}),
    "download_mirror": ("http://127.0.0.1:9", {}),
    "ca_certificates": (None, {}),
    "skip_checks": ("all", {}),
    "time_limit": ("1h", {}),
    "verbose": ("true", {}),
}


def keys(checkout, **settings):
    """The keys of the compiles for the wheel, and of those for the build's own tools."""
    checkout.tfbackend("configure", **settings)
    query = f"mnemonic(CppCompile,deps({WHEEL_TARGET}))"
    flags = ["--output=jsonproto", "--noinclude_artifacts", "--remote_cache=", "--remote_executor="]
    graph = json.loads(checkout.bazel("aquery", *flags, query, stderr=subprocess.DEVNULL))
    for_tools = {each["id"] for each in graph["configuration"] if each.get("isTool")}
    wheel = {action["actionKey"] for action in graph["actions"] if action["configurationId"] not in for_tools}
    tool = {action["actionKey"] for action in graph["actions"]} - wheel
    assert wheel
    assert tool
    return wheel, tool


def recompiled(before, after):
    if before[1] != after[1]:
        return Recompiles.ANYTHING
    return Recompiles.NOTHING if before[0] == after[0] else Recompiles.WHEEL


def test_every_setting_that_makes_a_promise_is_tried():
    assert {name for name, each in DECLARATIONS.items() if each.recompiles is not Recompiles.ANYTHING} == set(SPARING)


def test_each_setting_recompiles_what_it_declares(checkout, tmp_path):
    add_tool(checkout)
    # A patchelf away from the system's folders would show, if `repair` put it on the actions' PATH.
    checkout.env["PATH"] += f":{write(tmp_path, {'patchelf': '#!/bin/sh'})}"
    plain, seen = keys(checkout), {}
    for name, (value, others) in SPARING.items():
        before = keys(checkout, **others) if others else plain
        seen[name] = recompiled(before, keys(checkout, **others, **{name: value or servers.self_signed(tmp_path)}))
    assert seen == {name: DECLARATIONS[name].recompiles for name in SPARING}
    assert recompiled(plain, keys(checkout, compiler="gcc", tools=tools.program("env"))) is Recompiles.ANYTHING


@pytest.mark.parametrize("version", ["6.5.0", "7.7.1"])
def test_opt_leaves_the_builds_own_tools_alone(on_bazel, version):
    checkout = on_bazel(version)
    add_tool(checkout)
    checkout.build(disk_cache="false")
    checkout.build(disk_cache="false", opt="true")
    assert checkout.actions == 5  # Three compiles, the link and the wheel. Not the tool, nor the header that it writes.
