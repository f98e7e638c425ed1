import pytest

from rig.hosts import plan_for
from tfbackend.diagnose.check_variables import check_variables
from tfbackend.diagnose.findings import CheckContext
from tfbackend.state.cache import Cache


def warnings(plan, *, is_doctor=False):
    return [
        each.message for each in check_variables(CheckContext(plan, None, Cache(), is_doctor)) if each.level != "ok"
    ]


def test_only_doctor_says_that_flags_are_unused_and_it_says_so_once(tree):
    plan = plan_for(tree(), environ={"CFLAGS": "-O2", "CXXFLAGS": "-O2", "LDFLAGS": "-s"}, env="LDFLAGS")
    assert warnings(plan, is_doctor=True) == ["Set in this shell and unused by the build: CFLAGS, CXXFLAGS."]
    assert warnings(plan) == []


@pytest.mark.parametrize(
    ("environ", "given", "expected"),
    [
        ({"HERMETIC_PYTHON_VERSION": "3.9"}, {}, "HERMETIC_PYTHON_VERSION=3.9 is exported, but the build uses 3.11."),
        ({"ML_WHEEL_TYPE": "release"}, {}, "but the build uses snapshot"),
        ({"TEST_TMPDIR": "/scratch"}, {}, "but the build does not use it"),
        ({"TF_NEED_CUDA": "1"}, {"cuda": "false"}, "TF_NEED_CUDA=1 is exported, but `cuda` from -C overrules it."),
        ({"CC": "/sw/icx"}, {"compiler": "gcc"}, "`compiler` from -C overrules it"),
        ({"TF_CUDA_VERSION": "12.5"}, {"cuda": "true"}, "a tree that downloads CUDA does not read it"),
        ({"CPATH": "/sw/include"}, {"env": "CPATH"}, "Bazel refuses those with the tree's hermetic compiler"),
    ],
)
def test_a_variable_that_is_overruled_draws_a_warning(tree, environ, given, expected):
    (warning,) = warnings(plan_for(tree(), environ=environ, **given))
    assert expected in warning


def test_one_that_agrees_draws_none(tree):
    environ = {"HERMETIC_PYTHON_VERSION": "3.11", "TF_NEED_CUDA": "1", "TF_NEED_TENSORRT": "0", "CC": "gcc"}
    assert warnings(plan_for(tree(), environ=environ, cuda="true", compiler="gcc")) == []
