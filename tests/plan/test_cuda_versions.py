import pytest

from rig import append
from rig.hosts import LINUX, plan_for, variables
from tfbackend.diagnose.check_gpu import check_cuda
from tfbackend.diagnose.findings import CheckContext
from tfbackend.state.cache import Cache

LIST = "third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl"


def listing(cuda, cudnn="9.3.0 9.7.0 9.7.1 9.9.0 9.10.2"):
    def table(name, versions):
        return (
            f"{name} = {{\n"
            + "".join(f'    "{each}": ["redistrib_{each}.json"],\n' for each in versions.split())
            + "}\n"
        )

    tables = {
        "CUDA_REDIST_JSON_DICT": cuda,
        "CUDNN_REDIST_JSON_DICT": cudnn,
    }
    return {LIST: "".join(table(name, versions) for name, versions in tables.items())}


def troubles(plan):
    return [
        f"{each.level}: {each.message} {each.fix}" for each in check_cuda(CheckContext(plan, None, Cache())) if each.fix
    ]


def test_a_new_gpu_gets_the_oldest_listed_cuda_that_serves_it_and_the_user_is_told(tree):
    plan = plan_for(tree(extra=listing("12.5.1 12.6.3 12.9.0 12.9.1")), LINUX._replace(gpus=(120,)), cuda="true")
    assert (variables(plan)["HERMETIC_CUDA_VERSION"], variables(plan)["HERMETIC_CUDNN_VERSION"]) == ("12.9.0", "9.9.0")
    assert plan.choices == (
        "The tree's CUDA 12.5.1 cannot compile for capability 12.0, so the build uses CUDA 12.9.0, with cuDNN 9.9.0.",
    )


def test_a_tree_that_lists_none_so_new_is_refused(tree):
    (trouble,) = troubles(plan_for(tree(extra=listing("12.5.1 12.6.3")), cuda="true", compute_capabilities="12.0"))
    assert trouble.startswith("error")
    assert "This tree lists none so new" in trouble


@pytest.mark.parametrize("files", [listing("12.5.1 12.6.0 12.6.3 12.60.0"), {}])
def test_a_series_means_its_newest(tree, files):
    plan = plan_for(tree(extra=files), cuda="true", cuda_version="12.6", cudnn_version="9.7")
    assert (variables(plan)["HERMETIC_CUDA_VERSION"], variables(plan)["HERMETIC_CUDNN_VERSION"]) == ("12.6.3", "9.7.1")
    assert "`cuda_version` is 12.6, so the build uses 12.6.3." in plan.choices
    assert not troubles(plan)


def test_an_exact_version_is_never_overruled(tree):
    root = tree(extra=listing("12.5.1 12.6.0 12.6.3"))
    plan = plan_for(root, cuda="true", cuda_version="12.6.0")
    assert variables(plan)["HERMETIC_CUDA_VERSION"] == "12.6.0"
    (trouble,) = troubles(plan_for(root, cuda="true", cuda_version="12.6.1"))
    assert trouble == "error: `cuda_version` is 12.6.1, which this tree does not list. It lists 12.5.1, 12.6.0, 12.6.3."


def test_a_tree_that_keeps_its_list_elsewhere_may_know_more(tree):
    root = tree(extra=listing("12.5.1") | {"WORKSPACE": 'load("@rules_ml_toolchain//gpu/cuda:a.bzl", "a")'})
    assert not troubles(plan_for(root, cuda="true", cuda_version="12.9"))


def test_nccl_is_chosen_only_in_a_tree_that_reads_its_variable(tree):
    root = tree()
    (trouble,) = troubles(plan_for(root, cuda="true", nccl_version="2.27.7"))
    assert "seems to take the NCCL that goes with its CUDA" in trouble
    append(root / ".bazelrc", 'build:cuda --repo_env=HERMETIC_NCCL_VERSION="2.27.7"\n')
    plan = plan_for(root, cuda="true", nccl_version="2.27")
    assert (variables(plan)["HERMETIC_NCCL_VERSION"], troubles(plan)) == ("2.27.7", [])


def test_a_choice_beyond_what_the_tree_shows_draws_a_warning(tree):
    root = tree(extra=listing("12.5.1 12.6.3 12.8.0") | {"WORKSPACE": 'load("@rules_ml_toolchain//gpu/cuda:a.bzl")'})
    said = troubles(plan_for(root, cuda="true", compute_capabilities="11.0"))
    assert any("needs CUDA 13.0.0, and this tree shows none after 12.8.0" in each for each in said)


def test_a_pin_of_the_default_version_is_a_choice_too(tree):
    pin = "--repo_env=HERMETIC_CUDA_VERSION=12.5.1"
    (trouble,) = troubles(plan_for(tree(), cuda="true", compute_capabilities="12.0", bazel_flags=pin))
    assert trouble.startswith("error: Compute capability 12.0 needs CUDA 12.8")
