"""An editable install says when it is out of date, and is brought up to date in place."""

import csv
import sys

import pytest

import tfbackend
from rig import append, tools, write
from rig.editable import GENERATED, HAND_WRITTEN, commit, committed_checkout, install, prebuilt_wheel
from rig.wheels import make_wheel
from tfbackend.products.editable.freshness import exports_in
from tfbackend.products.wheelfile import record_hash

pytestmark = pytest.mark.venv

MATH_OPS = "tensorflow/python/ops/math_ops.py"
EXPORT = "tf_export = lambda *_: lambda f: f\n@tf_export('math.cube')\ndef cube(x):\n    return x ** 3\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(committed_checkout(tmp_path / "checkout"))
    return tmp_path / "checkout"


@pytest.fixture
def imported(root, tmp_path, monkeypatch):
    """Installs the checkout. Each call imports it, and returns what that printed."""
    python = install(tmp_path, prebuilt=str(prebuilt_wheel(tmp_path)))
    monkeypatch.setenv("TFBUILD_PYTHON", str(python))
    return lambda script="": tools.run(python, "-c", f"import tensorflow\n{script}", cwd=tmp_path)


def test_own_commits_change_nothing_and_other_branches_or_cpp_do(root, imported, cli):
    tools.run("git", "switch", "--create", "mine")
    append(root / MATH_OPS, "MINE = True\n")
    commit(root, "2025-03-11")
    assert imported() == ""
    cli("build", "--editable")

    tools.run("git", "switch", "master")
    (line,) = imported().splitlines()
    assert "out of date, as the checkout is on another branch. Run `tfbackend build --editable`" in line
    write(root, {"a_test.py": "import tensorflow"})
    assert cli("test", "a_test.py").count("out of date") == 1
    cli("build", "--editable")
    assert imported() == ""

    append(root / "tensorflow/core/op.h", "// Upstream moved on.\n")
    commit(root, "2025-03-12")
    assert "has moved to other C++" in imported()
    assert "C++, op or proto" not in cli("build", "--editable") + cli("test", "a_test.py")


def test_a_new_export_is_noticed_even_in_a_new_module(root, imported, cli):
    append(root / MATH_OPS, EXPORT)
    assert f"a `tf_export` in {MATH_OPS} has changed" in imported()
    cli("build", "--editable")
    assert imported() == ""
    write(root, {"tensorflow/python/ops/new_ops.py": EXPORT, "a_test.py": ""})
    assert "a `tf_export` in tensorflow/python/ops/new_ops.py" in cli("test", "a_test.py")
    cli("build", "--editable")
    append(root / "tensorflow/python/ops/new_ops.py", "# No change to its exports.\n")
    assert "out of date" not in cli("test", "a_test.py")


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("x ** 3", "x * x * x", False),
        ("('math", "(\r\n 'math", False),
        ("def cube", "def third", True),
        ("h.c", "h.k", True),
        ("@tf_export", "@_tf_export", False),  # As TensorFlow Lite spells it.
    ],
)
def test_only_a_change_to_what_is_exported_counts(tmp_path, old, new, differs):
    write(tmp_path, {"before.py": EXPORT, "after.py": EXPORT.replace(old, new)})
    assert (exports_in(tmp_path / "before.py") != exports_in(tmp_path / "after.py")) == differs


def test_a_refresh_writes_only_what_differs_and_keeps_the_record_true(root, imported, cli, tmp_path):
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (old,) = site.glob("*.dist-info")
    write(old, {"INSTALLER": "pip\n"})
    append(old / "RECORD", f"{old.name}/INSTALLER,,\n")
    library, generated = site / "tensorflow/python/ops/_op.so", "tensorflow/python/ops/gen_math_ops.py"
    before = library.stat().st_ino
    imported("import tensorflow.python.ops.gen_math_ops")

    files = HAND_WRITTEN | GENERATED | {generated: "add = 'newer'\n"}
    del files["tensorflow/core/graph_pb2.py"]
    cli("build", "--editable", f"-Cprebuilt={make_wheel(tmp_path, files, 'tensorflow_cpu', '2.21.0.post1')}")
    assert imported("from tensorflow.python.ops import gen_math_ops; print(gen_math_ops.add)") == "newer\n"
    assert library.stat().st_ino == before
    (new,) = site.glob("*.dist-info")
    assert new.name == "tensorflow_cpu-2.21.0.post1.dist-info"
    record = {name: digest for name, digest, _ in csv.reader((new / "RECORD").read_text().splitlines())}
    on_disk = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    assert set(record) == {name for name in on_disk if "__pycache__" not in name and "_virtualenv" not in name}
    for name in filter(record.get, record):
        with (site / name).open("rb") as file:
            assert record_hash(file) == record[name], name
    assert "1 file written" in cli("build", "--editable")  # It goes on with the wheel that was last given.


def test_there_is_nothing_to_refresh_without_an_install(root, cli):
    assert "has no editable install here" in cli("build", "--editable", code=1)


def test_two_distributions_over_one_folder_are_named(root, imported, tmp_path, monkeypatch, capsys):
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    write(site, {"tensorflow_hub-1.dist-info/RECORD": "tensorflow_hub/__init__.py,,\n"})
    assert imported() == ""
    write(site, {"tf_nightly-1.dist-info/RECORD": "tensorflow/__init__.py,,\n"})
    assert "Run `pip uninstall tf_nightly tensorflow_cpu`" in imported()

    monkeypatch.setattr("sysconfig.get_path", lambda _: str(site))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/bin/python"))
    tfbackend.build_editable(str(tmp_path / "again"), {"prebuilt": str(prebuilt_wheel(tmp_path))})
    assert "Once this is installed here, tf_nightly and tensorflow_cpu both own" in capsys.readouterr().err


def test_a_refresh_that_would_not_import_leaves_the_install_as_it_was(root, imported, cli, tmp_path):
    files = HAND_WRITTEN | GENERATED | {"tensorflow/__init__.py": "# MACHINE GENERATED\nimport absent"}
    append(root / MATH_OPS, "EDITED = True\n")
    bad = make_wheel(tmp_path, files, "tensorflow_cpu", "2.21.0.post1")
    assert "would fail" in cli("build", "--editable", f"-Cprebuilt={bad}", code=1)
    assert imported() == ""
    append(root / MATH_OPS, "from .gen_math_ops import needs_newer_binaries\n")
    assert "needs_newer_binaries" in cli("build", "--editable", code=1)


def test_a_refresh_does_not_quietly_do_without_a_variable_of_the_install(root, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("TFBUILD_PREBUILT", str(prebuilt_wheel(tmp_path)))
    monkeypatch.setenv("TFBUILD_PYTHON", str(install(tmp_path)))
    cli("build", "--editable")
    monkeypatch.delenv("TFBUILD_PREBUILT")
    assert "had `prebuilt` from the variable TFBUILD_PREBUILT" in cli("build", "--editable", code=1)
