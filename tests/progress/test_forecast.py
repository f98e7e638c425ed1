import json
import os
import re
import subprocess
import sys

import pytest

from rig import tools, write
from rig.checkout import add_step
from rig.hosts import plan_for
from tfbackend.bazel import find
from tfbackend.progress.analysis import Compile
from tfbackend.progress.changes import Snapshot
from tfbackend.progress.counting import Count
from tfbackend.progress.forecast import Forecast
from tfbackend.progress.history import History
from tfbackend.progress.profile import Profile, folder_of, shipped_profile
from tfbackend.progress.speed import Speed
from tfbackend.state.cache import Cache
from tfbackend.tree.model import read_tree


def compile_in(package, source):
    return Compile(f"bazel-out/k8-opt/bin/{package}/_objs/a/{source.rpartition('.')[0]}.pic.o", "key", source)


PROFILE = Profile(1, 100, 6000, seconds_before=0, seconds_after=300, c_seconds=1, folders={"": 6, "heavy": 54})
# As in TensorFlow, the many cheap compiles come first.
COMPILES = [compile_in("light" if number < 100 else "heavy", f"{number}.cc") for number in range(200)]


class Playback:
    """A build of COMPILES on one core, by a clock of our own."""

    def __init__(self, folder, already_made=0, predicted_slowness=1):
        self.folder, self.now, self.to_run = folder, 1000.0, COMPILES[already_made:]
        count = Count(COMPILES, list(self.to_run), folder)
        speed = Speed(predicted_slowness, 1)
        self.forecast = Forecast(count, PROFILE, speed, packs_wheel=True, clock=lambda: self.now)

    def make(self, number, slowness):
        for _ in range(number):
            each = self.to_run.pop(0)
            end = self.now + PROFILE.seconds_for(each) * slowness
            while self.now + 5 < end:
                self.now += 5
                self.forecast.done()
            self.now = end
            os.utime(write(self.folder, {each.output: "object"}) / each.output, (self.now, self.now))
            self.forecast.done()
        self.forecast.look_again()


def test_a_first_build_has_an_estimate_from_its_start_and_a_share_by_time(tmp_path):
    build = Playback(tmp_path)
    assert build.forecast.describe() == ["[----------] 0%", "0 of 200 compiles", "about 1 h 40 min left"]
    build.make(150, slowness=1)
    assert build.forecast.describe() == ["[#####-----] 52%", "150 of 200 compiles", "about 50 min left"]
    build.make(50, slowness=1)
    assert build.forecast.describe() == []
    assert build.forecast.done() == {"count": 200, "total": 200, "unit": "compiles", "share": 0.9524}


@pytest.mark.parametrize("slowness", [0.5, 2])
def test_the_pace_corrects_a_wrong_trial_by_a_tenth_of_the_way(tmp_path, slowness):
    build = Playback(tmp_path)
    build.make(100, slowness)
    assert build.forecast.seconds_left() == pytest.approx(5700 * slowness, rel=0.3)


def test_long_compiles_on_a_slow_machine_are_not_taken_for_cache_hits(tmp_path):
    build = Playback(tmp_path, predicted_slowness=4)
    build.make(150, slowness=4)
    assert build.forecast.seconds_left() == pytest.approx((50 * 54 + 300) * 4, rel=0.02)


def test_neither_cache_hits_nor_a_night_asleep_count_as_the_pace(tmp_path):
    build = Playback(tmp_path)
    build.make(150, slowness=0.002)
    assert build.forecast.describe()[-1] == "coming from a cache"
    build.now += 8 * 3600
    build.make(10, slowness=1)
    assert build.forecast.seconds_left() == pytest.approx(40 * 54 + 300, rel=0.05)
    assert build.forecast.describe()[-1] == "about 41 min left"


def test_a_resumed_build_starts_from_what_is_kept_and_an_outdated_object_is_not_that(tmp_path):
    outdated = COMPILES[-1].output
    os.utime(write(tmp_path, {outdated: "from other flags"}) / outdated, (1, 1))
    build = Playback(tmp_path, already_made=150)
    build.forecast.look_again()
    assert build.forecast.done() == {"count": 150, "total": 200, "unit": "compiles", "share": 0.5238}


def test_the_longest_row_fits_80_columns(tmp_path):
    compiles = [compile_in("heavy", f"{number}.cc") for number in range(20_000)]
    forecast = Forecast(Count(compiles, compiles[:10_000], tmp_path), PROFILE, Speed(1, 1), packs_wheel=True)
    assert len(f"tfbackend: {', '.join(forecast.describe())}") < 80


@pytest.mark.parametrize(
    ("package", "folder"),
    [
        ("tensorflow/compiler/xla/service", "xla/service"),
        ("external/local_xla/xla/service", "xla/service"),
        ("external/xla+/xla/service", "xla/service"),
        ("xla/service", "xla/service"),
        ("external/+third_party_ext+onednn", "external/onednn"),
        ("external/zlib~", "external/zlib"),
        ("tensorflow/compiler/xla_other", "tensorflow/compiler/xla_other"),
    ],
)
def test_a_folder_has_one_name_in_every_release(package, folder):
    assert folder_of(f"bazel-out/k8-opt-exec/bin/{package}/_objs/library/file.pic.o") == folder


def test_the_shipped_profile_weighs_a_kernel_over_a_small_library_and_knows_any_folder():
    def seconds(package, source="a.cc"):
        return shipped_profile().seconds_for(compile_in(package, source))

    assert seconds("tensorflow/core/kernels", "a.cu.cc") > seconds("tensorflow/core/kernels/new")
    assert seconds("tensorflow/core/kernels/new") > seconds("external/new") > 5 * seconds("external/new", "a.c") > 0
    assert shipped_profile().seconds_for(Compile("elsewhere.o", "key", None)) > 0


def test_a_file_four_times_as_long_weighs_twice_as_much():
    short, long = (PROFILE.seconds_for(COMPILES[0]._replace(source_bytes=size)) for size in (2000, 8000))
    assert (short, long, PROFILE.seconds_for(COMPILES[0])) == (3, 6, 6)


def test_the_cost_goes_by_the_size_of_the_sources(checkout):
    def most_hours():
        said = checkout.run(*checkout.PYTHON, "tfbackend", "plan", "--cost", "--json", stderr=subprocess.DEVNULL)
        return json.loads(said)["cost"]["hours"][1]

    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    checkout.append("minitf/options.cc", "// Edited.\n")
    short = most_hours()
    checkout.append("minitf/options.cc", "// Padding.\n" * 2_000_000)
    assert most_hours() > short


def test_a_full_size_tree_is_estimated_and_counted_once_and_begins_with_samples(checkout):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    settings = {"skip_checks": "disk,memory", "bazel_flags": "--copt=-DCOUNTED"}
    checkout.build(**settings)
    analysis, samples, whole = checkout.log.split("tfbackend: running ")[1:]
    assert "--nobuild " in analysis
    assert "--aspects=" in samples
    assert re.search(r"INFO: \d+ processes: .*2 local", samples)
    assert "--aspects=" not in whole
    assert not list(checkout.state.glob("v1/builds/*/*.traceback"))
    checkout.build(**settings)
    assert checkout.log.count("tfbackend: running ") == 1
    assert "A first build" not in checkout.said


def test_a_sample_that_fails_ends_the_build_before_the_rest_is_begun(checkout):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    said = checkout.tfbackend("build", ok=False, skip_checks="disk,memory", bazel_flags="--copt=-includenowhere.h")
    assert "nowhere.h" in said
    assert "--aspects=" in checkout.log.split("tfbackend: running ")[-1]


def test_a_download_that_fails_once_costs_a_first_build_neither_its_count_nor_its_samples(checkout, tmp_path):
    rule = f"""
def _flaky(ctx):
    if ctx.execute(["mkdir", "{tmp_path}/tried"]).return_code == 0:
        fail("Error downloading [http://localhost/a.tar] to a.tar: Connection reset")
    ctx.file("BUILD", 'exports_files(["BUILD"])')
flaky = repository_rule(_flaky)
"""
    checkout.write({"tensorflow/core/kernels/BUILD": "", "flaky.bzl": rule})
    checkout.append("WORKSPACE", '\nload("//:flaky.bzl", "flaky")\nflaky(name = "flaky")\n')
    add_step(checkout, "touch $@", after=["@flaky//:BUILD"])
    checkout.build(skip_checks="disk,memory", bazel_flags="--copt=-DAFTER_A_RETRY")
    assert "Trying again" in checkout.said
    assert "--aspects=" in checkout.log


def test_an_analysis_that_fails_is_not_repeated(checkout):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    add_step(checkout, "touch $@", after=["//nowhere"])
    said = checkout.tfbackend("build", ok=False, skip_checks="disk,memory", bazel_flags="--copt=-DNOT_ANALYSED")
    assert "nowhere" in said
    assert checkout.log.count("tfbackend: running ") == 1


def test_samples_that_cannot_be_chosen_do_not_fail_the_build(checkout):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    broken = "from tfbackend import cli, building; building.single_compiles._LIST = 'def ('; exit(cli.main())"
    settings = ("-Cskip_checks=disk,memory", "-Cbazel_flags=--copt=-DNOT_SAMPLED", "--out", checkout.out)
    checkout.run(sys.executable, "-c", f"import tfbackend.building.single_compiles; {broken}", "build", *settings)
    assert "syntax error" in checkout.log
    assert checkout.compiled_with()["features"] == ["cpu"]


def test_a_count_that_crashes_does_not_fail_the_build(checkout, tmp_path):
    checkout.write({"tensorflow/core/kernels/BUILD": ""})
    real = find.examine(tools.bazel(checkout.version), read_tree(checkout.root), Cache())
    start = f"JAVA_HOME={real.environment['JAVA_HOME']} exec {real.program}"
    cases = f'--version) {start} --version;; *aquery*) echo A notice.;; *) {start} {" ".join(real.startup)} "$@";;'
    wrapper = f'#!/bin/sh\ncase "$*" in {cases} esac\n'
    write(tmp_path, {"wrapper": wrapper})
    checkout.build(skip_checks="disk,memory", bazel=tmp_path / "wrapper", bazel_flags="--copt=-DNOT_COUNTED")
    assert "JSONDecodeError" in next(checkout.state.glob("v1/builds/*/Counter.traceback")).read_text()


def test_a_build_whose_outputs_were_deleted_is_counted_again(tree, tmp_path):
    plan = plan_for(tree(), state_dir=str(tmp_path / "state"), disk_cache="false")
    plan.facts.state.create()
    (plan.output_base / "execroot").mkdir(parents=True)
    History(plan).add(["//a"], Snapshot(0, None, {}))
    assert not History(plan).expects_long_build(["//a"], None)
    (plan.output_base / "execroot").rmdir()
    assert History(plan).expects_long_build(["//a"], None)
