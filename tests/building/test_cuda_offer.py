"""The versions of CUDA on offer are those of the rules that the tree pins, and not of its own dead copy."""

import hashlib

import pytest

from rig import servers
from rig.dependencies import archive_of
from rig.hosts import found, variables
from tfbackend.building.job import Job
from tfbackend.errors import BackendError

pytestmark = pytest.mark.compiler

LIST = """
CUDA_REDIST_JSON_DICT = {"12.5.1": [], "13.0.0": [], "13.1.0": [], "13.1.1": []}
CUDNN_REDIST_JSON_DICT = {"9.3.0": [], "9.12.0": [], "9.19.1": []}
PTX_VERSION_DICT = {"clang": {"19": "8.5", "21": "8.8"}, "cuda": {"12.5": "8.5"}}
"""
RULES = archive_of({"rules/gpu/cuda/cuda_redist_versions.bzl": LIST})
WORKSPACE = f"""
http_archive(
    name = "rules_ml_toolchain",
    sha256 = "{hashlib.sha256(RULES).hexdigest()}",
    urls = ["{{url}}/rules.tar.gz", "{{url}}/spare/rules.tar.gz"],
)
load("@rules_ml_toolchain//gpu/cuda:configure.bzl", "configure")
"""
DEAD_COPY = {"third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl": 'CUDA_REDIST_JSON_DICT = {"12.5.1": []}\n'}


@pytest.fixture
def planned(tree):
    def plan(url, **settings):
        root = tree("2.21", DEAD_COPY | {"WORKSPACE": WORKSPACE.format(url=url).replace("\n", " \r\n")})
        job = Job(root, {"cuda": "true", "compute_capabilities": "8.0", "compiler": "gcc", **settings})
        made = job.plan
        job.cache.save()
        return made

    return plan


def test_a_major_version_means_its_newest_and_the_list_is_kept(planned):
    with servers.web(lambda _: RULES) as (url, asked):
        seen = variables(planned(url, cuda_version="13", cudnn_version="9"))
        assert (seen["HERMETIC_CUDA_VERSION"], seen["HERMETIC_CUDNN_VERSION"]) == ("13.1.1", "9.19.1")
        assert found("cuda", planned(url, cuda_version="13.1")).startswith("ok: CUDA 13.1.1")
        assert "does not list. It lists 12.5.1, 13.0.0," in found("cuda", planned(url, cuda_version="13.2.0"))
    assert asked == ["/rules.tar.gz"]


def test_the_archives_next_address_is_tried(planned):
    with servers.web(lambda path: RULES if "spare" in path else 404) as (url, _):
        assert planned(url, cuda_version="13").toolchain.cuda_version == (13, 1, 1)


@pytest.mark.parametrize("reply", [404, archive_of({"cuda_redist_versions.bzl": LIST})])
def test_without_the_pinned_list_a_major_version_is_refused_and_an_exact_one_is_not(planned, reply):
    with servers.web(lambda _: reply) as (url, _):
        with pytest.raises(BackendError, match="`cuda_version` is 13, which means the newest"):
            planned(url, cuda_version="13")
        assert found("cuda", planned(url, cuda_version="13.0.0")).startswith("ok")


def test_a_local_library_need_not_be_listed(planned):
    unlisted = "--repo_env=HERMETIC_CUDNN_VERSION=9.10.2"
    with servers.web(lambda _: RULES) as (url, _):
        assert "does not list" in found("cuda", planned(url, bazel_flags=unlisted))
        local = planned(url, bazel_flags=f"{unlisted} --repo_env=LOCAL_CUDNN_PATH=/opt/cudnn")
        assert "does not list" not in found("cuda", local)


def test_offline_it_is_read_from_a_folder(planned, tmp_path):
    (tmp_path / "rules.tar.gz").write_bytes(RULES)
    with servers.web(lambda _: RULES) as (url, asked):
        plan = planned(url, cuda_version="13", offline="true", bazel_flags=f"--distdir={tmp_path}")
    assert (plan.toolchain.cuda_version, asked) == ((13, 1, 1), [])


def test_a_clang_that_the_rules_do_not_know_is_refused(planned):
    with servers.web(lambda _: RULES) as (url, _):
        assert "rules know Clang 19 to 21, and not 18" in found("cuda", planned(url, compiler="hermetic"))
