import sys
import zipfile

import pytest

import tfbackend
from rig import replace, tools, write
from rig.wheels import make_wheel

SOURCES = {
    "tensorflow/__init__.py": "",
    "tensorflow/ops.py": "VALUE = 1\n",
    "tensorflow/ctx.py": "from tsl.x import y\n",
}


def test_a_prebuilt_wheel_lies_over_the_checkout(tree, tmp_path, capsys):
    root = tree(extra=SOURCES | {"tensorflow/ops.py": "VALUE = 2\n", "tensorflow/data.py": "HERE = __file__\n"})
    packed = SOURCES | {
        "tensorflow/ctx.py": "y = 'moved'\n",
        "tensorflow/gen.py": "",
        "tensorflow/data.py": "HERE = __file__\n",
    }
    given = {
        "prebuilt": str(make_wheel(tmp_path, packed, "tensorflow_cpu", "2.21.0")),
        "bazel": "/absent",
        "compiler": "absent",
    }
    assert tfbackend.prepare_metadata_for_build_editable(str(tmp_path), given) == "tensorflow_cpu-2.21.0.dist-info"
    with zipfile.ZipFile(tmp_path / "out" / tfbackend.build_editable(str(tmp_path / "out"), given)) as editable:
        editable.extractall(tmp_path / "site")
    assert "rewrites them: tensorflow/ctx.py." in capsys.readouterr().err
    write(root, {"tensorflow/new.py": ""})
    script = """import site; site.addsitedir('site')
from tensorflow import ctx, data, gen, new, ops
print(ops.VALUE, ctx.y, data.HERE)"""
    assert tools.run(sys.executable, "-c", script, cwd=tmp_path).split() == [
        "2",
        "moved",
        f"{tmp_path}/site/tensorflow/data.py",
    ]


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
    checkout.run(*pip, "install", "--editable", ".")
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
