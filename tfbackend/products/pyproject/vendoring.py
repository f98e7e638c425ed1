"""How a checkout can get this very backend. Its bare name on PyPI would be somebody else's project."""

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

VENDORED = "third_party/tfbackend"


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
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f"tfbackend @ {url}"


def vendor(root: Path) -> None:
    with _vendored_files(root).replaced() as staging:
        for name, path in about.package_files().items():
            write_if_changed(staging / name, path.read_bytes())


def _vendored_files(root: Path) -> ManagedFiles:
    """The files of a vendored copy. One from 0.1.0 has no manifest, and is known by the names that it had."""
    earlier = read_text(Path(__file__).with_name("files-of-0.1.0.txt")).split()
    is_earlier = "VERSION = " in read_text(root / VENDORED / "tfbackend/about.py")
    return ManagedFiles(root / VENDORED, f"tfbackend/{about.VENDORED_MANIFEST}", unlisted=earlier if is_earlier else ())
