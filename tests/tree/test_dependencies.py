import pytest

from rig.hosts import LINUX, found, plan_for, variables
from tfbackend.errors import BackendError
from tfbackend.host.indexes import package_indexes
from tfbackend.host.model import Python
from tfbackend.tree.dependencies import plain_name

MODULE = {
    "MODULE.bazel": """
bazel_dep(name = "rules_python", version = "2.4.5")
python.toolchain(python_version = "3.11")
python.toolchain(python_version = "3.14")
""",
}


@pytest.mark.parametrize(
    ("canonical", "plain"),
    [
        ("xla", "xla"),
        ("xla+", "xla"),
        ("xla~", "xla"),
        ("abseil-cpp~20230802.0", "abseil-cpp"),
        ("xla++third_party_ext+ducc", "ducc"),
        ("xla~~third_party_ext~llvm-raw", "llvm-raw"),
        ("+third_party_ext+gif", "gif"),
        ("_main~third_party_ext~gif", "gif"),
        ("_main", ""),
    ],
)
def test_plain_names(canonical, plain):
    assert plain_name(canonical) == plain


@pytest.mark.parametrize(
    ("era", "given", "bzlmod"),
    [
        ("2.15", {}, False),
        ("2.21", {}, False),
        ("2.21", {"bazel_flags": "--enable_bzlmod"}, True),
        ("2.21", {"configs": "modules"}, True),
        ("master", {}, True),
        ("master", {"bazel_flags": "--enable_bzlmod=false"}, False),
    ],
)
def test_bzlmod_follows_bazels_version_and_every_option(tree, era, given, bzlmod):
    root = tree(era, {".bazelrc.user": "common:modules --enable_bzlmod\n"})
    assert plan_for(root, **given).facts.tree.dependencies.bzlmod == bzlmod


def test_a_module_is_told_of_free_threading_apart_from_the_version(tree):
    root = tree("master", MODULE | {"requirements_lock_3_14_freethreaded.txt": ""})
    seen = variables(plan_for(root, LINUX._replace(python=Python("/opt/python", (3, 14), "t"))))
    assert (seen["HERMETIC_PYTHON_VERSION"], seen["HERMETIC_PYTHON_VERSION_KIND"]) == ("3.14", "freethreaded")


def test_a_python_that_has_a_lock_but_is_not_declared_is_refused(tree):
    plan = plan_for(tree("master", MODULE), LINUX._replace(python=Python("/opt/python", (3, 12))))
    assert "error: This tree supports Python 3.11, 3.14," in found("python", plan)


def test_variables_for_pip_are_left_out_where_bazel_asks_the_index(tree):
    ours = {"RULES_PYTHON_PIP_ISOLATED", "HERMETIC_REQUIREMENTS_LOCK"}
    assert ours <= variables(plan_for(tree("2.21", MODULE))).keys()
    assert not ours & variables(plan_for(tree("master", MODULE))).keys()


def test_a_lock_of_the_users_is_used_or_said_to_be_ignored(tree):
    own = {"HERMETIC_REQUIREMENTS_LOCK": "/mine.txt"}
    assert variables(plan_for(tree(), environ=own))["HERMETIC_REQUIREMENTS_LOCK"] == "/mine.txt"
    assert "reads only its own requirements_lock" in found("env", plan_for(tree("master", MODULE), environ=own))


def test_an_archive_is_sought_on_tensorflows_mirror_first_where_the_tree_says_so(tree):
    workspace = f"""tf_http_archive(
    name = "rules_ml_toolchain",
    sha256 = "{"0" * 64}",
    urls = tf_mirror_urls(
        "https://example.org/rules.tar.gz",
    ),
)
"""
    assert plan_for(tree("2.21", {"WORKSPACE": workspace})).facts.tree.dependencies.toolchain_rules.urls == (
        "https://storage.googleapis.com/mirror.tensorflow.org/example.org/rules.tar.gz",
        "https://example.org/rules.tar.gz",
    )


def test_indexes_come_from_variables_and_then_from_pips_files(tmp_path):
    file = tmp_path / "pip.conf"
    file.write_bytes(b"\xef\xbb\xbf[global]\r\nindex_url = http://a/simple/\r\nextra-index-url =\r\n  http://b\r\n")
    environ = {"PIP_CONFIG_FILE": str(file)}
    assert package_indexes(environ) == ("http://a/simple", "http://b")
    assert package_indexes(environ | {"UV_DEFAULT_INDEX": "http://c"})[0] == "http://c"
    assert package_indexes(environ | {"UV_DEFAULT_INDEX": "http://c", "PIP_INDEX_URL": "http://d"})[0] == "http://d"


@pytest.mark.parametrize("index", ["http://{}[fd00::1/simple", '"http://{}a/simple"', "http://{}a/simple  # Ours."])
def test_a_malformed_index_is_refused_without_its_login(index):
    with pytest.raises(BackendError, match="is not a valid address") as refusal:
        package_indexes({"PIP_INDEX_URL": index.format("me:hunter2@")})
    assert "hunter2" not in str(refusal.value)
