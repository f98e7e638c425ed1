"""The project's own shape: generated files, declared facts and the direction of imports."""

import ast
import re
import sys

import jsonschema
import pytest
from validate_pyproject import api, errors

from rig import EXAMPLES, PROJECT, tools
from tfbackend import about
from tfbackend.diagnose.preflight import CHECKS
from tfbackend.settings.pyproject import parse_toml, read_pyproject
from tfbackend.settings.schema import json_schema

LAYERS = ["settings", "state", "tree", "host", "bazel", "plan", "diagnose", "building", "progress", "products", "cli"]


def test_generated_files_are_current(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "scripts")
    from generate_docs import generated

    stale = [name for name, text in generated().items() if (PROJECT / name).read_text("utf-8") != text]
    assert not stale, "Run scripts/generate_docs.py."


def test_the_docs_list_every_check_and_link_only_to_what_exists():
    assert all(f"| `{name}` |" in (PROJECT / "docs/troubleshooting.md").read_text("utf-8") for name in CHECKS)
    for page in [PROJECT / "README.md", EXAMPLES / "README.md", *PROJECT.glob("docs/*.md")]:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name} links to {link}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], page.name


def test_a_vendored_copy_knows_the_same_facts():
    project = read_pyproject(PROJECT)["project"]
    assert (project["version"], tuple(project["dependencies"])) == (about.VERSION, about.REQUIREMENTS)


def test_the_schema_accepts_the_examples_and_reaches_validate_pyproject():
    for example in [*EXAMPLES.glob("settings/*.toml"), *EXAMPLES.glob("packagers/*/*.toml")]:
        jsonschema.validate(parse_toml(example.read_text())["tool"]["tfbuild"], json_schema())
    with pytest.raises(errors.ValidationError, match="jbos"):
        api.Validator()({"tool": {"tfbuild": {"jbos": 2}}})


def test_imports_point_one_way():
    for path in about.PACKAGE.rglob("*.py"):
        package = path.relative_to(about.PACKAGE).parts[0]
        if package not in ("hooks.py", "__main__.py"):
            imports = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom))
            used = {
                f"{node.module}.{name.name}".split(".")[1]
                for node in imports
                for name in node.names
                if "tfbackend" in node.module
            }
            above = LAYERS[LAYERS.index(package) + 1 :] if package in LAYERS else LAYERS
            assert not used.intersection(above), path


def test_every_module_imports_without_what_windows_lacks():
    script = """
import importlib, os, pkgutil, signal, sys
import psutil, subprocess, tfbackend
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "termios", "resource", "pty"]))
del os.getuid, os.killpg, os.tcgetpgrp, signal.SIGKILL, signal.SIGHUP
names = [each.name for each in pkgutil.walk_packages(tfbackend.__path__, "tfbackend.") if "__main__" not in each.name]
print(len(list(map(importlib.import_module, names))))
"""
    assert int(tools.run(sys.executable, "-c", script)) > 100
