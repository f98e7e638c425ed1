import os

import pytest

from rig import tools, write
from rig.hosts import plan_for
from tfbackend.bazel import find
from tfbackend.progress.changes import Snapshot
from tfbackend.progress.forecast import Forecast
from tfbackend.progress.history import History
from tfbackend.state.cache import Cache
from tfbackend.state.layout import State
from tfbackend.tree.model import read_tree

# As in TensorFlow, the many cheap compiles come first.
SECONDS = [1] * 90 + [100] * 10


def play(folder, checkout, pace, compiles=100, target="//wheel"):
    """What a build says after each compile, with the seconds that it really has left."""
    now = [1000.0]
    outputs = [folder / f"{checkout}/bazel-out/{checkout}-opt/bin/{number}.o" for number in range(compiles)]
    forecast, said = Forecast(State.locate(folder), [target], outputs, lambda: now[0]), []
    for number, output in enumerate(outputs):
        now[0] += SECONDS[number] * pace
        write(output.parent, {output.name: "object"})
        os.utime(output, (now[0], now[0]))
        said.append((", ".join(forecast.describe()), sum(SECONDS[number + 1 :]) * pace))
    forecast.save_times(finished=compiles == 100)
    return said


def test_a_first_build_counts_and_does_not_guess(tmp_path):
    said = play(tmp_path, "first", 1)
    assert said[94][0] == "95 of 100 compiles"
    assert not any("left" in text for text, _ in said)


def test_a_later_one_goes_by_the_first_in_any_checkout_and_at_its_own_pace(tmp_path):
    play(tmp_path, "first", 1)
    text, left = play(tmp_path, "second", 3)[89]
    assert (text, left) == ("90 of 100 compiles, about 50 min left", 3000)


def test_the_links_of_one_goal_say_nothing_of_another(tmp_path):
    play(tmp_path, "first", 1, target="//library")
    assert not any("left" in text for text, _ in play(tmp_path, "second", 1))


@pytest.mark.parametrize("damage", [None, "[1]", "{"])
def test_too_little_to_go_by_gives_no_estimate(tmp_path, damage):
    play(tmp_path, "first", 1, compiles=50)
    if damage:
        next(tmp_path.glob("v1/generated/times-*")).write_text(damage)
    assert not any("left" in text for text, _ in play(tmp_path, "second", 1))


def test_a_full_size_tree_is_counted_once_and_its_times_are_kept(checkout):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    settings = {"skip_checks": "disk,memory", "bazel_flags": "--copt=-DCOUNTED"}
    checkout.build(**settings)
    assert "--nobuild " in checkout.log
    assert "kernel" in next(checkout.state.glob("v1/generated/times-*")).read_text()
    checkout.build(**settings)
    assert "--nobuild " not in checkout.log


def test_a_count_that_crashes_does_not_fail_the_build(checkout, tmp_path):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    real = find.examine(tools.bazel(checkout.version), read_tree(checkout.root), Cache())
    start = f"JAVA_HOME={real.environment['JAVA_HOME']} exec {real.program}"
    cases = f'--version) {start} --version;; *aquery*) echo A notice.;; *) {start} {" ".join(real.startup)} "$@";;'
    wrapper = f'#!/bin/sh\ncase "$*" in {cases} esac\n'
    write(tmp_path, {"wrapper": wrapper})
    checkout.build(skip_checks="disk,memory", bazel=tmp_path / "wrapper", bazel_flags="--copt=-DNOT_COUNTED")
    assert "JSONDecodeError" in next(checkout.state.glob("v1/builds/*/Forecaster.traceback")).read_text()


def test_a_build_whose_outputs_were_deleted_is_counted_again(tree, tmp_path):
    plan = plan_for(tree(), state_dir=str(tmp_path / "state"), disk_cache="false")
    plan.facts.state.create()
    (plan.output_base / "execroot").mkdir(parents=True)
    History(plan).add(["//a"], Snapshot(0, None, {}))
    assert not History(plan).expects_long_build(["//a"], None)
    (plan.output_base / "execroot").rmdir()
    assert History(plan).expects_long_build(["//a"], None)
