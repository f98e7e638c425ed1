"""Failures, recoveries and interruptions, provoked in real Bazel."""

import json
import os
import re
import signal
import sys

import pytest

from rig import tools, write
from rig.checkout import Stalled, add_step, member, wait_until
from tfbackend.settings.pyproject import parse_toml


def test_a_failure_under_pip_ends_with_the_error_and_the_log(checkout):
    checkout.append("minitf/kernel.cc", "int broken = ;\n")
    said = checkout.run(*checkout.PIP, "wheel", ".", ok=False).partition("[end of output]")[0]
    assert "kernel.cc:13" in said
    assert "Your change to minitf/kernel.cc does not compile" in said
    assert not re.search("Cause|Guess|error executing", said)
    assert re.fullmatch(r"Log: .*/log", said.strip().splitlines()[-1].strip())
    assert checkout.tfbackend("status").startswith("failed")
    assert "kernel.cc:13" in json.loads(checkout.tfbackend("explain", "--json"))["first_error"]

    checkout.commit()  # Now it is as likely to be upstream's.
    said = checkout.tfbackend("build", ok=False)
    assert "What failed: Compiling minitf/kernel.cc" in said
    assert "Guess (compile)" in said
    assert "error executing" not in said


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({"target": "//tensorflow/tools/pip_package:absent", "skip_checks": "names"}, "wrong-target"),
        ({"cuda": "true", "bazel_flags": "--define=include_cuda_libs=true"}, "cuda-config"),
        ({"bazel_flags": "--experimental_from_the_future"}, "bazel-version"),
        ({"bazel_flags": "--cxxopt=-include --cxxopt={header}"}, "undeclared-inclusion"),
    ],
)
def test_real_failures_are_explained(checkout, tmp_path, given, kind):
    header = write(tmp_path, {"outside.h": ""}) / "outside.h"
    settings = {key: value.format(header=header) for key, value in given.items()}
    assert re.search(rf"(Cause|Guess) \({kind}\)", checkout.tfbackend("build", ok=False, **settings))


def test_the_printed_line_cures_a_dependency_and_is_then_not_repeated(checkout, tmp_path):
    rule = """package(default_visibility = ["//visibility:public"])
cc_library(name = "old", srcs = ["old.cc"], copts = ["-Wall", "-Werror"])"""
    old = write(tmp_path / "old", {"WORKSPACE": "", "BUILD": rule, "old.cc": "void f() { int unused; }"})
    checkout.append("WORKSPACE", f'\nlocal_repository(name = "old", path = "{old}")\n')
    add_step(checkout, "touch $@", after=["@old//:old"])
    assert "Whose code: old, a dependency" in checkout.tfbackend("build", ok=False)

    (line,) = json.loads(checkout.tfbackend("explain", "--json"))["causes"][0]["settings"]
    flags = " ".join(parse_toml(line)["bazel_flags"])
    assert "external/old/" in flags
    checkout.build(bazel_flags=flags)

    write(old, {"old.cc": '#pragma GCC diagnostic error "-Wunused-variable"\nvoid f() { int unused; }'})
    said = checkout.tfbackend("build", ok=False, bazel_flags=flags)
    assert "everywhere" in said
    assert "in that dependency" not in said


def killed_compiler(tmp_path, times):
    """GCC itself reports it when the program behind its driver is killed."""
    killer = (
        f'#!/bin/sh\necho >> {tmp_path}/tries\n[ $(wc -l < {tmp_path}/tries) -gt {times} ] || kill -9 $$\nexec "$@"\n'
    )
    return f"gcc -wrapper {write(tmp_path, {'killer': killer})}/killer -x c++ -S /dev/null -o $@"


def test_a_killed_compiler_resumes_with_fewer_jobs(checkout, tmp_path):
    add_step(checkout, killed_compiler(tmp_path, 2))
    checkout.build(jobs=8)
    assert re.findall(r"Resuming with jobs=(\d)", checkout.said) == ["4", "2"]


def test_resuming_is_bounded(checkout, tmp_path):
    add_step(checkout, killed_compiler(tmp_path, 99))
    assert "Cause (out-of-memory)" in checkout.tfbackend("build", jobs=64, ok=False)
    assert (tmp_path / "tries").read_text() == "\n" * 4


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "frontend killed", "backend killed"])
def test_an_interruption_stops_everything_and_the_next_build_resumes(checkout, tmp_path, how):
    stalled = Stalled(checkout, tmp_path)
    through_pip = how in ("ctrl-c", "frontend killed")
    command = (
        [*checkout.PIP, "wheel", "--no-build-isolation", ".", "-w"]
        if through_pip
        else [*checkout.PYTHON, "tfbackend", "build", "--out"]
    )
    with checkout.start(*command, checkout.out) as started:
        wait_until(stalled.action)
        assert checkout.tfbackend("status").startswith("running")
        if how == "ctrl-c":
            os.killpg(started.pid, signal.SIGINT)
        else:
            started.send_signal(signal.SIGTERM if how == "sigterm" else signal.SIGKILL)
    wait_until(lambda: not stalled.action(), 30)
    assert not [*checkout.out.glob("*"), *checkout.root.glob(".*partial")]
    stalled.release()
    checkout.build()
    assert checkout.actions <= 2


def test_a_killed_server_leaves_no_action_and_is_resumed(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    with checkout.start(*checkout.PYTHON, "tfbackend", "build", "--out", checkout.out) as started:
        wait_until(stalled.action)
        stalled.release()
        checkout.close()
    assert (started.returncode, stalled.action()) == (0, [])
    assert "Resuming with jobs=" in checkout.started_log.read_text()


def test_a_server_that_cannot_start_is_not_taken_for_one_that_was_killed(fresh):
    said = fresh().tfbackend("build", startup_flags="--host_jvm_args=-XX:+NoSuchOption", ok=False)
    assert "Unrecognized VM option 'NoSuchOption'" in said
    assert "Correct or remove that `--host_jvm_args`" in said
    assert "memory" not in said


def test_a_full_disk(fresh):
    checkout = fresh()
    filler = checkout.state / "filler"
    add_step(
        checkout,
        f"[ -e {checkout.folder}/filled ] || {{ touch {checkout.folder}/filled; cat /dev/zero > {filler}; }}; touch $@",
        after=[":_core.so"],
    )
    checkout.state.mkdir()
    build = f"{sys.executable} -m tfbackend build --out {checkout.out}"
    small_disk = [tools.program("bwrap"), "--dev-bind", "/", "/", "--size", 100 << 20, "--tmpfs", checkout.state]
    said = checkout.run(*small_disk, "sh", "-c", f"! {build} && ! ls {checkout.out}/* && rm {filler} && {build}")
    assert "No space left" in said
    assert "Traceback" not in said
    assert int(re.search(r"(\d+) actions? run", said)[1]) < 6


def test_builds_take_turns_and_each_gets_its_own_wheel(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    build = [*checkout.PYTHON, "tfbackend", "build", "--out"]
    with checkout.start(*build, tmp_path / "first", "-Cmkl=true"):
        (sleeper,) = wait_until(stalled.action)
        with checkout.start(*build, tmp_path / "second", "-Cmonolithic=true"):
            wait_until(lambda: "Waiting for another build" in checkout.started_log.read_text())
            stalled.release()
            sleeper.kill()
    for folder, feature in (("first", "mkl"), ("second", "monolithic")):
        assert checkout.compiled_with(next((tmp_path / folder).iterdir()))["features"] == ["cpu", feature]


def test_progress_shows_in_a_real_terminal_under_plain_pip(checkout, tmp_path):
    stalled = Stalled(checkout, tmp_path)
    tmux = [tools.program("tmux"), "-S", tmp_path / "tmux"]
    command = f"env -u CI NO_COLOR=1 {sys.executable} -m pip wheel --no-build-isolation -w {checkout.out} .; sleep 600"
    checkout.run(*tmux, "new-session", "-d", "-x", "150", "-y", "12", command, env={"LANG": "C.UTF-8"})

    def screen():
        return checkout.run(*tmux, "capture-pane", "-p", "-e", "-S", "-50").strip()

    try:
        wait_until(lambda: stalled.action() and "actions" in screen())
        assert re.fullmatch(r"tfbackend: building, \d+ of \d+ actions, \d+ s", screen().splitlines()[-1])
        stalled.action()[0].kill()
        wait_until(lambda: "Successfully built" in screen())
        assert "Building wheel for minitf (pyproject.toml) ... done" in screen()
        assert re.findall(r"tfbackend: (?!Finished work will be redone)\w+", screen()) == ["tfbackend: Built"]
    finally:
        checkout.run(*tmux, "kill-server")
    assert member(checkout.wheel, "minitf/step.txt") == ""
