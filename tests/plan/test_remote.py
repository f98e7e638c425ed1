"""Remote caches and execution, on real servers."""

import sys
import time

from rig import servers
from rig.checkout import add_step, member

SECRET = "aHVudGVyMjpodW50ZXIy"  # hunter2:hunter2


def test_a_second_clone_compiles_nothing_and_no_secret_is_stored(checkout, fresh, tmp_path):
    second = fresh()
    with servers.nginx_cache(tmp_path, f"Basic {SECRET}") as (address, _):
        unique = {"disk_cache": "false", "bazel_flags": "--action_env=RUN=http --linkopt=-DRUN=http"}
        checkout.build(remote_cache=f"http://hunter2:hunter2@{address}", **unique)
        assert checkout.actions == 5
        stored = sorted((tmp_path / "data").rglob("*"))
        reader = {"remote_cache": f"http://{address}", "remote_cache_read_only": "true", **unique}
        header = {"TFBUILD_REMOTE_HEADERS": f"Authorization: Basic {SECRET}"}
        second.build(env=header, **reader)
        assert (second.actions, second.compiled_with()["features"]) == (0, ["cpu"])
        second.build(env=header, mkl="true", **reader)
        assert second.actions > 0
        assert sorted((tmp_path / "data").rglob("*")) == stored
    for each in (checkout, second):
        places = [
            each.root / ".tf_configure.bazelrc",
            *each.state.glob("v1/builds/*/*"),
            *(path for path in each.state.glob("v1/generated/**/*") if path.is_file()),
        ]
        texts = each.said + "".join(
            path.read_text("latin-1") for path in [*places, *each.state.glob("v1/outputs/*/*.log")]
        )
        assert SECRET not in texts
        assert "hunter2" not in texts


def test_grpc_execution_and_cache(checkout, fresh, tmp_path):
    with servers.buildbox(tmp_path / "casd", sys.base_prefix) as (url, _):
        common = {"disk_cache": "false", "compiler": "gcc", "bazel_flags": "--action_env=RUN=grpc --linkopt=-DRUN=grpc"}
        checkout.build(remote_executor=url, **common)
        assert " 5 remote." in checkout.log
        second = fresh()
        second.build(remote_cache=url, **common)
        assert (second.actions, second.compiled_with()["compiler"]) == (0, "gcc")


def test_a_cache_that_is_down_costs_a_warning(checkout):
    checkout.build(remote_cache=f"grpc://127.0.0.1:{servers.free_port()}")
    assert "cannot be reached" in checkout.said


def test_a_service_that_refuses_us_costs_a_warning(checkout):
    add_step(checkout, f"echo {time.time()} > $@")
    with servers.web(lambda _: 404) as (url, _):
        checkout.build(remote_executor=url.replace("http", "grpc"), bazel_flags="--remote_retries=0")
    assert "warning: The remote" in checkout.said


def test_a_cache_that_dies_in_mid_build_costs_a_warning(checkout, tmp_path):
    with servers.nginx_cache(tmp_path) as (address, server):
        add_step(checkout, f"kill -9 {server.pid}; echo {time.time()} > $@")
        checkout.build(remote_cache=f"http://{address}", bazel_flags="--remote_retries=0")
    assert member(checkout.wheel, "minitf/step.txt")
    assert "warning: The remote" in checkout.said
