"""Every frontend builds the example, and none of them compiles anything twice."""

import re
import shutil
import sys

import pytest

from rig import PROJECT, replace, tools, write
from rig.checkout import WHEEL_TARGET, add_step, executed, member
from tfbackend import about
from tfbackend.files import remove

UV = shutil.which("uv", path=f"{sys.prefix}/bin") or "uv"
NAME = "minitf-0.1.0.dev0+selfbuilt"


def wheel_by(checkout, *command, **options):
    remove(checkout.out)
    checkout.run(*command, checkout.out, **options)
    assert checkout.wheel.name.startswith(NAME)
    return checkout.actions


def install(checkout, python, *flags):
    checkout.run(*checkout.PIP, "--python", python, "install", "--force-reinstall", *flags, ".")
    assert "counted" in tools.run(python, "-m", "minitf")


@pytest.mark.parametrize("version", ["6.5.0", "7.7.1"])
def test_one_compile_serves_all_four_frontends(fresh, tmp_path, version):
    checkout = fresh(bazel=version)
    install(checkout, tools.virtual_environment(tmp_path / "venv"))
    assert checkout.actions == 5
    assert wheel_by(checkout, *checkout.PIP, "wheel", ".", "-w") == 0
    assert checkout.wheel.stat().st_mode & 0o200
    assert wheel_by(checkout, *checkout.PYTHON, "build", "--wheel", "-o") == 0
    assert wheel_by(checkout, UV, "build", "--python", sys.executable, "-o") == 0
    assert (checkout.out / f"{NAME}.tar.gz").exists()
    assert len(checkout.servers()) == len(list(checkout.state.glob("v1/outputs/*/execroot"))) == 1


def test_nothing_else_makes_it_compile_again(checkout, tmp_path):
    checkout.build()
    elsewhere = {"PATH": f"{tmp_path}:{checkout.env['PATH']}", "LD_LIBRARY_PATH": str(tmp_path), "LANG": "C"}
    assert wheel_by(checkout, *checkout.PYTHON, "build", "--no-isolation", "--skip-dependency-check", "-o") == 0
    assert wheel_by(checkout, *checkout.PIP, "wheel", "--no-build-isolation", ".", "-w", env=elsewhere) == 0
    assert wheel_by(checkout, UV, "build", "--wheel", "--no-build-isolation", "--python", sys.executable, "-o") == 0
    assert executed(checkout.bazel("build", WHEEL_TARGET)) == 0


def test_an_edit_reruns_only_what_depends_on_it_and_going_back_is_free(checkout):
    checkout.build()
    replace(checkout.root / "minitf/options.cc", '\\"cpu\\"', '\\"edited\\"')
    checkout.build()
    assert checkout.actions == 3  # That compile, the link and the wheel.
    assert "edited" in checkout.compiled_with()["features"]
    checkout.git("checkout", "--", ".")
    checkout.build()
    assert (checkout.actions, checkout.compiled_with()["features"]) == (0, ["cpu"])
    assert re.search("0 actions run, [1-9] cache hits", checkout.said)


def test_uv_notices_a_source_edit(checkout, tmp_path):
    checkout.tfbackend("init", "--vendor")
    python = tools.virtual_environment(tmp_path / "venv")
    write(tmp_path, {"requirements.txt": f"minitf @ {checkout.root.as_uri()}"})
    command = [UV, "pip", "install", "--python", python, "-r", tmp_path / "requirements.txt"]
    checkout.run(*command, cwd=tmp_path)
    checkout.append("minitf/report.py", "EDITED = 'yes'\n")
    checkout.run(*command, cwd=tmp_path)
    assert tools.run(python, "-c", "from minitf.report import EDITED; print(EDITED)") == "yes\n"


def test_a_dry_run_starts_no_bazel(fresh):
    checkout = fresh()
    assert f"Would install {NAME}" in checkout.run(*checkout.PIP, "install", "--dry-run", ".")
    assert not checkout.state.exists()


def test_a_requested_patchelf_reaches_actions_without_a_rebuild(checkout):
    add_step(checkout, "patchelf --version > $@")
    checkout.append("tensorflow/tools/pip_package/BUILD", "# The wheel needs patchelf.\n")
    wheel_by(checkout, *checkout.PIP, "wheel", ".", "-w")
    assert member(checkout.wheel, "minitf/step.txt").startswith("patchelf")
    assert wheel_by(checkout, *checkout.PYTHON, "build", "--wheel", "-o") == 0


def test_a_tool_is_found_wherever_the_user_keeps_it(checkout, tmp_path):
    add_step(checkout, "my-tool > $@")
    write(tmp_path, {"my-tool": "#!/bin/sh\necho mine"})
    path = {"PATH": f"{tmp_path}:{checkout.env['PATH']}"}
    assert "missing-host-tool" in checkout.tfbackend("build", env=path, ok=False)
    assert member(checkout.build(env=path, tools="my-tool"), "minitf/step.txt") == "mine\n"
    assert "give its path" in checkout.tfbackend("build", "-Ctools=my-tool", ok=False)
    checkout.build(tools=tmp_path / "my-tool")
    assert checkout.actions == 0


def test_a_repository_rule_finds_a_tool_only_once_it_is_named(checkout, tmp_path):
    rule = """
def _needy(ctx):
    result = ctx.execute(["rule-tool"])
    if result.return_code:
        fail(result.stderr)
    ctx.file("said", result.stdout)
    ctx.file("BUILD", 'exports_files(["said"])')

needy = repository_rule(implementation = _needy)
"""
    checkout.write({"needy.bzl": rule})
    checkout.append("WORKSPACE", 'load("//:needy.bzl", "needy")\nneedy(name = "needy")\n')
    add_step(checkout, "cp $< $@", after=["@needy//:said"])
    write(tmp_path, {"rule-tool": "#!/bin/sh\necho mine"})
    path = {"PATH": f"{tmp_path}:{checkout.env['PATH']}"}
    assert "name it in `tools`" in checkout.tfbackend("build", env=path, ok=False)
    assert member(checkout.build(env=path, tools="rule-tool"), "minitf/step.txt") == "mine\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_installed_away_from_its_checkout(checkout, tmp_path, source):
    origin = tools.own_wheel().as_uri()
    if source == "git":
        repository = tmp_path / "repository"
        shutil.copytree(about.PACKAGE, repository / "tfbackend", ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(PROJECT / name, repository)
        for arguments in (["init"], ["add", "."], ["commit", "--message=All"]):
            checkout.git("-C", repository, *arguments)
        origin = f"git+{repository.as_uri()}"
    python = tools.virtual_environment(tmp_path / "venv")
    checkout.run(*checkout.PIP, "--python", python, "install", origin)
    checkout.git("rm", "--quiet", "--force", "pyproject.toml")
    checkout.run(python.with_name("tfbackend"), "init")
    required = origin.replace("git+file://", "git+file://localhost")
    assert f"tfbackend @ {required}" in (checkout.root / "pyproject.toml").read_text()
    install(checkout, python, "-C", "wheel_name=minitf")


def test_the_oldest_python_pip_and_dependencies(checkout, tmp_path):
    oldest = [requirement.replace(">=", "==") for requirement in about.REQUIREMENTS]
    python = tools.virtual_environment(
        tmp_path / "venv", "pip==23.2", tools.own_wheel(), *oldest, base=tools.python("3.9")
    )
    checkout.run(python, "-m", "tfbackend", "init")
    checkout.run(
        python, "-m", "pip", "install", "--no-build-isolation", "-C", "configs=mkl", "-C", "configs=monolithic", "."
    )
    assert re.search("mkl.*monolithic", tools.run(python, "-m", "minitf"))
    checkout.run(python, "-m", "pip", "install", "--no-build-isolation", "--editable", ".")
    checkout.run(python, "-c", "import tfbackend; tfbackend.build_sdist('dist')")


def test_the_newest_python(checkout, tmp_path):
    python = tools.virtual_environment(tmp_path / "venv", base=tools.python("3.13"))
    install(checkout, python)
    assert wheel_by(checkout, UV, "build", "--wheel", "--python", python, "-o") == 0
    assert "cp313-cp313" in checkout.wheel.name


def test_a_disk_cache_smaller_than_the_build_is_reported_and_an_sdists_outputs_stay(fresh):
    checkout = fresh()
    add_step(checkout, "head -c 3000000 /dev/zero > $@")
    checkout.append(".bazelrc", "build --show_timestamps\n")  # How Bazel prints must not matter.
    checkout.commit()
    build = [*checkout.PYTHON, "build", "--no-isolation", "--skip-dependency-check", "--outdir", checkout.out]
    small = {"TFBUILD_DISK_CACHE_SIZE": "1MB"}
    assert "less than this one build needs" in checkout.run(*build, env=small)
    checkout.run(*build, env=small)
    assert checkout.actions == 0
