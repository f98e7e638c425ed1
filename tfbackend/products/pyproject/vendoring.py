"""Gives a checkout this copy of tfbackend, by URL or vendored. The bare name on PyPI is not this project."""

from __future__ import annotations

import importlib.metadata
import json
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tfbackend import about
from tfbackend.files import read_text, write_if_changed
from tfbackend.ownership import ManagedFiles
from tfbackend.secrets import holds_secret, without_login
from tfbackend.tree.project import tfbackend_version_in

VENDORED = "third_party/tfbackend"
# Makes the copy installable. Unlike setuptools, flit leaves no build folder in the checkout.
_PYPROJECT = f"""\
[build-system]
requires = ["flit_core>=3.11"]
build-backend = "flit_core.buildapi"

[project]
name = "tfbackend"
version = "{about.VERSION}"
description = "A copy made by `tfbackend init --vendor`"
requires-python = ">=3.9"
dependencies = {json.dumps(about.REQUIREMENTS)}
scripts.tfbackend = "tfbackend.cli:main"
entry-points."validate_pyproject.tool_schema".tfbuild = "tfbackend.settings.schema:json_schema"
"""


def own_requirement() -> str | None:
    """A requirement for this copy of tfbackend, unless the place that it came from is unknown or gone."""
    project = about.PACKAGE.parent
    if 'name = "tfbackend"' in read_text(project / "pyproject.toml"):
        return f"tfbackend @ {project.as_uri()}"
    installed = next(iter(importlib.metadata.distributions(name="tfbackend", path=[str(project)])), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    url = origin.get("url", "")
    if not url or (url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists()):
        return None
    if holds_secret(url):
        url = without_login(url)
    if holds_secret(url):  # It is signed, so it would not serve for long anyway.
        return None
    if control := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/", 1)  # pip before 24.1 refuses git+file: with no host.
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f"tfbackend @ {url}"


def vendor(root: Path) -> None:
    """Copy this package into the checkout, in place of any earlier copy."""
    folder = root / VENDORED
    # A copy from 0.1.0 has no manifest, and is known by the names that it had.
    unlisted = read_text(Path(__file__).with_name("files-of-0.1.0.txt")).split() if tfbackend_version_in(folder) else []
    with ManagedFiles(folder, f"tfbackend/{about.VENDORED_MANIFEST}", unlisted).replaced() as staging:
        write_if_changed(staging / "pyproject.toml", _PYPROJECT)
        for name, path in about.package_files().items():
            write_if_changed(staging / name, path.read_bytes())
