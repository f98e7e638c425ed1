"""How a checkout can get this very backend. Its bare name on PyPI would be somebody else's project."""

from __future__ import annotations

import importlib.metadata
import json
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tfbackend import about
from tfbackend.files import read_text, remove, write_if_changed
from tfbackend.settings.secrets import without_login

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
    if not url.startswith("ssh://git@"):
        url = without_login(url)
    if control := origin.get("vcs_info"):
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f"tfbackend @ {url}"


def vendor(root: Path) -> None:
    files = {root / VENDORED / name: path.read_bytes() for name, path in about.package_files().items()}
    for path in (root / VENDORED / "tfbackend").rglob("*.py"):
        if path not in files:
            remove(path)
    for path, content in files.items():
        write_if_changed(path, content)
