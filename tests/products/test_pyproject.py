"""`tfbackend init`."""

import json
import sys

import pytest

from rig import PROJECT, tools, write
from tfbackend import about
from tfbackend.products.pyproject.vendoring import own_requirement
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.pyproject import read_pyproject

EXISTING = """\
# Ours.
[build-system]
requires = ["tfbackend", "cython"]  # Keep cython.

[tool.ruff]  # The linter.
line-length = 80

[tool.tfbuild]
jobs = 2  # Small machine.
"""
CONFIGURED = """\
build --action_env PYTHON_BIN_PATH="/usr/bin/python3"
build --python_path="/usr/bin/python3"
build:cuda --repo_env HERMETIC_CUDA_COMPUTE_CAPABILITIES="8.6"
build --action_env GCC_HOST_COMPILER_PATH="/usr/bin/gcc"
build --action_env ANDROID_NDK_HOME="/my ndk"
build --config=cuda
build --remote_header=Authorization=hunter2
build:opt --copt=-mavx2
build:opt --host_copt=-mavx2
test --test_size_filters=small,medium
"""


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_an_existing_file_loses_nothing_and_a_second_run_changes_nothing(tree, cli, saved):
    root = tree(extra={"pyproject.toml": saved(EXISTING)})
    cli("init")
    once = (root / "pyproject.toml").read_bytes()
    assert all(line.partition("#")[2].encode() in once for line in EXISTING.splitlines())
    assert once.startswith(b"# Ours.")
    assert (b"\r\n" in once) == ("\r" in saved("\n"))
    document = read_pyproject(root)
    assert document["build-system"] == {
        "requires": [f"tfbackend @ {PROJECT.as_uri()}", "cython"],
        "build-backend": "tfbackend",
    }
    assert document["tool"]["tfbuild"] == {"jobs": 2}
    assert {"env": "TF_NEED_CUDA"} in document["tool"]["uv"]["cache-keys"]
    assert {"file": "**/*"} in document["tool"]["uv"]["cache-keys"]
    assert "Nothing to change" in cli("init")
    assert (root / "pyproject.toml").read_bytes() == once


@pytest.mark.compiler
@pytest.mark.parametrize(
    "text",
    [
        "",
        "tool.ruff.fix = true",
        "[tool.uv]\ncache-keys = [{git = true}]",
        "[tool.a]\n[b]\n[tool.c]",
    ],
)
def test_any_shape_of_toml_works_afterwards(tree, cli, text):
    root = tree(extra={"pyproject.toml": text})
    cli("init")
    assert {"env": "TFBUILD_OPT"} in read_pyproject(root)["tool"]["uv"]["cache-keys"]
    assert "Nothing to change" in cli("init")
    assert json.loads(cli("plan", "--json"))["wheel"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[project]", "[project] table"),
        ("tool = {a = 1}", "with a [header]"),
        ("tool.tfbuild.opt = true\nbuild-system.requires = []", "with a [header]"),
        ("[[tool.uv.cache-keys]]", "not an array"),
        ("[build-system]\nbackend-path = 1", "not an array"),
    ],
)
def test_a_file_that_cannot_serve_is_left_alone(tree, cli, text, message):
    root = tree(extra={"pyproject.toml": text})
    assert message in cli("init", code=1)
    assert (root / "pyproject.toml").read_text() == text


def test_a_vendored_copy_stands_alone(tree, cli):
    root = tree()
    cli("init", "--vendor")
    system = read_pyproject(root)["build-system"]
    assert system["requires"] == list(about.REQUIREMENTS)
    where = tools.run(
        sys.executable, "-c", "import tfbackend; print(tfbackend.__file__)", cwd=root / system["backend-path"][0]
    )
    assert where.startswith(str(root))
    assert "Nothing to change" in cli("init")


def test_a_vendored_copy_declares_what_the_project_does(tree, cli):
    root = tree()
    cli("init", "--vendor")
    ours, copy = read_pyproject(PROJECT), read_pyproject(root / "third_party/tfbackend")
    assert copy["build-system"] == ours["build-system"]
    for key in ("name", "version", "requires-python", "dependencies", "scripts", "entry-points"):
        assert copy["project"][key] == ours["project"][key]


@pytest.mark.real
def test_pip_installs_a_vendored_copy_and_leaves_the_checkout_as_it_was(tree, cli, tmp_path):
    root = tree()
    cli("init", "--vendor")
    before = set(root.rglob("*"))
    python = tools.virtual_environment(tmp_path / "venv", *about.REQUIREMENTS)
    tools.run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", "./third_party/tfbackend")
    assert set(root.rglob("*")) == before
    assert "Nothing to change" in tools.run(python.with_name("tfbackend"), "init")
    assert set(root.rglob("*")) == before


def test_an_upgrade_adds_its_cache_keys_with_no_blank_line(tree, cli):
    root = tree(extra={"pyproject.toml": '[tool.uv]\ncache-keys = [\n  {file = "**/*"},\n]\n'})
    cli("init")
    assert ",\n]" in (root / "pyproject.toml").read_text()


@pytest.mark.compiler
def test_configures_answers_are_imported_and_kept(tree, cli):
    root = tree(extra={".tf_configure.bazelrc": CONFIGURED})
    assert "tfbackend init" in cli("configure", code=1)
    assert "tfbackend init" in cli("build", code=1)
    cli("init")
    assert read_pyproject(root)["tool"]["tfbuild"] == {
        "cuda": True,
        "cuda_compiler": "nvcc",
        "compute_capabilities": "8.6",
        "compiler": "/usr/bin/gcc",
        "opt_flags": ["-mavx2"],
        "bazel_flags": ["--action_env=ANDROID_NDK_HOME=/my ndk"],
    }
    assert (root / ".tf_configure.bazelrc.private/.tf_configure.bazelrc.backup").read_text() == CONFIGURED
    cli("configure")
    for text in ("build --config=rocm", "build --config=xla"):
        write(root, {".tf_configure.bazelrc": text})
        cli("init")
    assert (root / ".tf_configure.bazelrc.backup").read_text() == "build --config=rocm"
    assert (root / ".tf_configure.bazelrc.backup1").read_text() == "build --config=xla"


@pytest.mark.parametrize(
    ("era", "name", "line"),
    [
        ("2.21", ".tf_configure.bazelrc", "build --remote_cache=https://me:hunter2@cache.test"),
        ("2.21", ".tf_configure.bazelrc", "# build --remote_header=Authorization=hunter2"),
        ("xla", "xla_configure.bazelrc", "test --test_env API_TOKEN=hunter2"),
    ],
)
def test_git_is_not_offered_a_backup_that_holds_a_credential(tree, cli, era, name, line):
    root = tree(era, {name: line})
    tools.run("git", "init", "--quiet")
    assert "where git ignores it" in cli("init")
    (backup,) = root.rglob("*.backup")
    assert (backup.read_text(), backup.parent.stat().st_mode & 0o777) == (line, 0o700)
    tools.run("git", "add", "--all")
    assert "hunter2" not in tools.run("git", "diff", "--cached")


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (
            {"url": "https://me:token@git.test/b", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "tfbackend @ git+https://git.test/b@abc",
        ),
        ({"url": "https://files.test/b.whl", "archive_info": {}}, "tfbackend @ https://files.test/b.whl"),
        ({"url": "file:///deleted/b.whl", "archive_info": {}}, None),
        ({}, None),
    ],
)
def test_the_requirement_is_never_the_bare_name(tmp_path, monkeypatch, origin, expected):
    write(tmp_path / "tfbackend-1.dist-info", {"METADATA": "Name: tfbackend", "direct_url.json": json.dumps(origin)})
    monkeypatch.setattr(about, "PACKAGE", tmp_path / "tfbackend")
    assert own_requirement() == expected


OWN_LINES = """\
build:opt --cxxopt=-fno-rtti
build:linux --copt=-g1
build:mine --define=mine=1
build --config=mine
try-import %workspace%/site.bazelrc
"""


@pytest.mark.compiler
def test_lines_that_no_setting_can_hold_move_to_the_users_rc(tree, cli):
    root = tree(extra={".tf_configure.bazelrc": OWN_LINES, ".bazelrc.user": "build --keep_going\n"})
    assert cli("init").count("Moved to .bazelrc.user") == 4
    moved = OWN_LINES.replace("build --config=mine\n", "")
    assert (root / ".bazelrc.user").read_text() == f"{moved}build --keep_going\n"
    assert "--config=mine" in cli("plan")


def test_what_cannot_be_carried_over_is_named(tree, cli):
    old = OWN_LINES + 'build --action_env TF_NEED_CUDA="maybe"\n'
    tree(extra={".tf_configure.bazelrc": old, ".bazelrc": "try-import %workspace%/.tf_configure.bazelrc"})
    said = cli("init")
    assert "Left in the backup, with no effect: build:linux --copt=-g1" in said
    assert "'maybe' of `cuda`, which should be true or false" in said


def test_flags_are_imported_in_the_order_that_bazel_applies_them(tree, cli):
    root = tree(extra={".tf_configure.bazelrc": "build --copt=-O3\ncommon --copt=-O2\nalways --copt=-O1\n"})
    cli("init")
    assert read_pyproject(root)["tool"]["tfbuild"] == {"bazel_flags": ["--copt=-O1", "--copt=-O2", "--copt=-O3"]}


def test_uv_builds_again_for_every_setting_that_can_change_the_wheel(tree, cli):
    root = tree()
    cli("init")
    keys = read_pyproject(root)["tool"]["uv"]["cache-keys"]
    assert {name for name in DECLARATIONS if {"env": f"TFBUILD_{name.upper()}"} not in keys} == {
        *("jobs", "local_ram_resources", "bazel_download", "state_dir", "disk_cache", "disk_cache_size"),
        *("remote_cache", "remote_cache_read_only", "remote_executor", "remote_instance_name", "remote_headers"),
        *("offline", "download_mirror", "ca_certificates", "container_engine", "skip_checks", "verbose"),
        "time_limit",
    }


@pytest.mark.parametrize(
    ("era", "lines", "note"),
    [
        ("2.21", "build --repo_env=HERMETIC_PYTHON_VERSION=3.8", "Not imported: Python 3.8. A wheel is for"),
        (
            "2.21",
            "build --repo_env=HERMETIC_PYTHON_VERSION={}.{}-freethreaded".format(*sys.version_info),
            "threaded. A",
        ),
        ("2.15", 'build --action_env PYTHON_BIN_PATH="/opt/python"', "Not imported: Python at /opt/python."),
        ("2.15", 'build --action_env PYTHON_BIN_PATH="/opt/python"', 'Imported compiler = "gcc" (./configure was not'),
        ("2.15", 'build --action_env LD_LIBRARY_PATH="/opt/lib"', "Not imported: LD_LIBRARY_PATH=/opt/lib."),
        ("2.21", "build --repo_env=CC=/usr/bin/clang", "Bazel passed it over for the tree's hermetic Clang"),
    ],
)
def test_neither_python_nor_the_compiler_changes_in_silence(tree, cli, era, lines, note):
    tree(era, {".tf_configure.bazelrc": f"{lines}\n"})
    assert note in cli("init")


def test_the_python_that_was_configured_needs_no_note(tree, cli):
    tree(extra={".tf_configure.bazelrc": f'build --action_env PYTHON_BIN_PATH="{sys.executable}"\n'})
    assert "Not imported" not in cli("init")


def test_a_new_file_opens_on_the_settings_and_gives_uv_two_lines(tree, cli):
    root = tree()
    cli("init")
    lines = (root / "pyproject.toml").read_text().splitlines()
    assert lines[0] == "[tool.tfbuild]"
    assert sum(line.startswith("  {") for line in lines) == 2
