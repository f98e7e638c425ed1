import functools
import os
import sys
import zipfile

import jedi
import pytest

import tfbackend
from rig import append, replace, tools, write
from rig.editable import commit, committed_checkout, install, prebuilt_wheel
from rig.wheels import make_wheel
from tfbackend.files import remove


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(committed_checkout(tmp_path / "checkout"))
    monkeypatch.setenv("TFBUILD_PREBUILT", str(prebuilt_wheel(tmp_path)))
    return tmp_path / "checkout"


def test_every_hand_written_file_is_live_with_no_bazel_or_compiler(root, tmp_path):
    python = install(tmp_path, bazel="/absent", compiler="absent")
    append(root / "tensorflow/python/eager/context.py", "EDITED = config_pb2.__name__, data_pb2.__name__\n")
    write(root, {"tensorflow/python/new.py": ""})
    script = """from tensorflow.core import graph_pb2
from tensorflow.python import new
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_math_ops, loader
print(*context.EDITED, context.__file__, open(loader.PATH).read())"""
    assert tools.run(python, "-c", script, cwd=tmp_path).split() == [
        "tensorflow.tsl.protobuf.config_pb2",
        "tensorflow.compiler.xla.data_pb2",
        f"{root}/tensorflow/python/eager/context.py",
        "library",
    ]


def test_another_package_named_tsl_is_left_alone(root, tmp_path):
    python = install(tmp_path)
    write(tmp_path, {"tsl/__init__.py": "", "tsl/own.py": "print('its own')"})
    assert tools.run(python, "-c", "import tsl.own", cwd=tmp_path) == "its own\n"


def test_an_install_that_could_not_import_is_refused(root, tmp_path, capsys):
    write(root, {"tensorflow/python/ops/math_ops.py": ""})
    with pytest.raises(SystemExit):
        install(tmp_path)
    assert "cannot import name 'reduce_sum'" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))
    tfbackend.build_editable(str(tmp_path / "out"), {"skip_checks": "import"})


def test_an_install_that_a_new_file_breaks_is_refused(root, tmp_path):
    write(root, {"tensorflow/python/ops/math_ops/__init__.py": ""})
    with pytest.raises(SystemExit):
        install(tmp_path)


def test_a_sitecustomize_that_prints_does_not_break_the_import_trial(root, tmp_path, monkeypatch, capsys):
    python = tools.virtual_environment(tmp_path / "noisy")
    (site,) = tmp_path.glob("noisy/lib/*/site-packages")
    write(site, {"sitecustomize.py": "import atexit\nprint('Welcome', end='')\natexit.register(print, 'Goodbye')"})
    write(site, {"needed-1.0.dist-info/METADATA": "Name: needed\nVersion: 1.0\n"})
    wheel = prebuilt_wheel(tmp_path, metadata="Requires-Dist: needed\n")
    append(root / "tensorflow/python/ops/math_ops.py", "EDITED = True\n")
    monkeypatch.setattr(sys, "executable", str(python))
    assert tfbackend.build_editable(str(tmp_path / "out"), {"offline": "true"}) == wheel.name
    assert "Installing the wheel's requirements" not in capsys.readouterr().err


def test_an_init_that_the_branch_has_filled_is_live(root, tmp_path):
    tools.run("git", "checkout", "-b", "mine")
    write(root, {"tensorflow/python/ops/__init__.py": "FILLED = True\n"})
    commit(root, "2025-03-12")
    assert (
        tools.run(install(tmp_path), "-c", "from tensorflow.python import ops; print(ops.FILLED)", cwd=tmp_path)
        == "True\n"
    )


def test_changes_that_need_a_compile_draw_a_warning(root, tmp_path, capsys):
    write(root, {"tensorflow/core/op.h": "// Upstream moved on.\n"})
    commit(root, "2025-03-11")
    tools.run("git", "checkout", "-b", "mine")
    write(root, {"tensorflow/core/a.proto": "", "tensorflow/core/a_test.cc": ""})
    commit(root, "2025-03-12")
    write(root, {"tensorflow/core/b.cc": ""})
    install(tmp_path)
    said = capsys.readouterr().err
    assert "proto files: tensorflow/core/a.proto, tensorflow/core/b.cc. " in said
    assert "op.h" not in said
    remove(root / ".git")
    tfbackend.build_editable(str(tmp_path / "out"))
    assert "These differ: tensorflow/core/op.h." in capsys.readouterr().err


USE = """from tensorflow.python.ops import loader, math_ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.framework import ops
from tensorflow.core import graph_pb2
math_ops.reduce_sum
gen_math_ops.add
ops.Graph
"""


@pytest.mark.venv
@pytest.mark.parametrize("in_checkout", [False, True])
def test_editors_find_both_halves(root, tmp_path, in_checkout):
    python = install(tmp_path)
    project = write(root if in_checkout else tmp_path / "project", {"use.py": USE})
    environment = jedi.create_environment(python, safe=False)
    script = jedi.Script(path=project / "use.py", project=jedi.Project(project), environment=environment)
    found = [script.goto(line, follow_imports=True)[0].module_path for line in (5, 6)]
    del script, environment
    assert found[0] == root / "tensorflow/python/ops/math_ops.py"
    assert found[1].name == "gen_math_ops.py"
    command = [sys.executable, "-m", "pyright", "--pythonpath", python, "--dependencies", "--verbose", "--level=error"]
    said = tools.run(*command, "use.py", cwd=project, env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"})
    assert f"file://{root}/tensorflow/python/ops/math_ops.py" in said


@pytest.mark.venv
def test_coverage_reports_the_checkouts_paths(root, tmp_path):
    install(tmp_path)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    write(tmp_path, {"use.py": f"import site; site.addsitedir({str(site)!r})\n{USE}"})
    tools.run(sys.executable, "-m", "coverage", "run", f"--include={root}/*", "use.py", cwd=tmp_path)
    report = tools.run(sys.executable, "-m", "coverage", "report", cwd=tmp_path)
    assert "checkout/tensorflow/python/ops/math_ops.py" in report
    assert "checkout/tensorflow/python/ops/loader.py" in report  # Though its __file__ is beside the library.


@pytest.mark.real
def test_a_uv_project_has_the_checkout_as_an_editable_source(tmp_path):
    root = committed_checkout(tmp_path / "checkout")
    prebuilt_wheel(tmp_path / "index", "tf_nightly", "2.21.0.dev20250311")
    backend = f'[build-system]\nrequires = ["tfbackend @ {tools.own_wheel().as_uri()}"]\nbuild-backend = "tfbackend"\n'
    write(root, {"pyproject.toml": f'{backend}[tool.tfbuild]\nprebuilt = "auto"\n'})
    write(tmp_path, {"project/pyproject.toml": '[project]\nname = "project"\nversion = "1"\n'})
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "VIRTUAL_ENV"))}
    env |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "TFBUILD_STATE_DIR": str(tmp_path / "state")}
    env |= {"UV_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_FIND_LINKS": f"{tools.wheelhouse()},{tmp_path}/index"}
    uv = functools.partial(tools.run, sys.executable, "-m", "uv", cwd=tmp_path / "project", env=env)
    uv("add", "--python", sys.executable, "--editable", root)
    assert '"tensorflow"' in (tmp_path / "project/pyproject.toml").read_text()
    append(root / "tensorflow/python/ops/math_ops.py", "print('live')\n")
    assert uv("run", "--quiet", "python", "-c", "import tensorflow") == "live\n"


@pytest.mark.parametrize(
    ("version", "tag", "text", "message"),
    [
        ("2.20.0", "py3-none-any", "", "which is version 2.21.0"),
        ("2.21.0", "cp27-cp27m-win32", "", "does not fit this Python"),
        ("2.21.0", "py3-none-any", "other", "and 30 differ"),
    ],
)
def test_a_prebuilt_wheel_that_does_not_match_is_refused(tree, tmp_path, capsys, version, tag, text, message):
    names = [f"tensorflow/m{number}.py" for number in range(30)]
    tree(extra=dict.fromkeys(names, ""))
    wheel = make_wheel(tmp_path, dict.fromkeys(names, text), "tensorflow", version, tag)
    with pytest.raises(SystemExit):
        tfbackend.build_editable(str(tmp_path / "out"), {"prebuilt": str(wheel)})
    assert message in capsys.readouterr().err


def test_an_editable_install_from_start_to_end(fresh, tmp_path):
    checkout = fresh()
    python = tools.virtual_environment(tmp_path / "venv", "six")
    pip = [*checkout.PIP, "--python", python]
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    before = set(site.iterdir())

    def evaluate(expression, **options):
        return tools.run(python, "-B", "-c", f"import minitf; print({expression})", **options).strip()

    assert "3 Python files are live" in checkout.run(*pip, "install", "--verbose", "--editable", ".")
    checkout.append("minitf/report.py", "def fail():\n    raise ValueError\n")
    assert f'File "{checkout.root}/minitf/report.py"' in evaluate("minitf.report.fail()", ok=False)
    assert evaluate("minitf.count_bits(2) > 0", cwd=checkout.root) == "True"

    replace(checkout.root / "minitf/kernel.cc", "total = 0", "total = 1000")
    checkout.write({"import_test.py": "import minitf"})
    assert "proto files: minitf/kernel.cc." in checkout.tfbackend("test", "import_test.py", f"-Cpython={python}")
    assert "Refreshed" in checkout.tfbackend("build", "--editable", f"-Cpython={python}")
    assert "warning" not in checkout.tfbackend("test", "import_test.py", f"-Cpython={python}")
    checkout.tfbackend("cache", "prune", "--all")
    assert not checkout.servers()
    assert evaluate("minitf.count_bits(0)") == "1000"

    checkout.run(*pip, "uninstall", "--yes", "minitf")
    assert {path for path in site.iterdir() if path.name != "__pycache__"} == before - {site / "__pycache__"}


def test_an_earlier_wheel_as_a_requirement_needs_no_bazel(checkout, tmp_path):
    wheel = checkout.build()
    checkout.append("minitf/report.py", "EDITED = 'already'\n")
    python = tools.virtual_environment(tmp_path / "venv")
    env = {
        "PIP_FIND_LINKS": f"{checkout.env['PIP_FIND_LINKS']} {wheel.parent}",
        "TFBUILD_BAZEL": "/absent",
        "CC": "/absent",
    }
    checkout.run(*checkout.PIP, "--python", python, "install", "-e", ".", "-C", "prebuilt=minitf==0.1.0.dev0", env=env)
    assert tools.run(python, "-c", "import minitf; print(minitf.report.EDITED)") == "already\n"


def test_a_deleted_module_is_gone_and_a_filled_init_is_live(tree, tmp_path):
    files = {"tensorflow/__init__.py": "", "tensorflow/old.py": "A = 1\n", "tensorflow/part/__init__.py": ""}
    root = tree(extra=files)
    for command in (["init"], ["add", "."], ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m."]):
        tools.run("git", *command)
    (root / "tensorflow/old.py").unlink()
    write(root, {"tensorflow/part/__init__.py": "FILLED = True\n"})
    given = {"prebuilt": str(make_wheel(tmp_path, files, "tensorflow", "2.21.0"))}
    with zipfile.ZipFile(tmp_path / "out" / tfbackend.build_editable(str(tmp_path / "out"), given)) as editable:
        editable.extractall(tmp_path / "site")
    script = """import importlib.util, site; site.addsitedir('site')
import tensorflow.part
print(tensorflow.part.FILLED, importlib.util.find_spec('tensorflow.old'))"""
    assert tools.run(sys.executable, "-c", script, cwd=tmp_path) == "True None\n"
