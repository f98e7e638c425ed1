"""Reading `pyproject.toml`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from tfbackend.errors import BackendError
from tfbackend.files import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_toml(text: str) -> dict[str, Any]:
    # Floats stay as typed, or the version 12.10 would become 12.1.
    return tomllib.loads(text, parse_float=str)


def read_pyproject(root: Path) -> dict[str, Any]:
    path = root / "pyproject.toml"
    try:
        return parse_toml(read_text(path))
    except ValueError as error:
        raise BackendError(
            f"{path} is not valid TOML: {error}.",
            "Mend that line. Text needs quotes, true and false are lower case, and a path with backslashes "
            "needs 'single quotes'.",
        ) from None
    except RecursionError:
        raise BackendError(f"{path} nests too deeply.", "Flatten its arrays and tables.") from None


def table_mistakes(document: dict[str, Any]) -> list[str]:
    """A message for each table that would otherwise be ignored without a word."""
    mistakes = []
    if "project" in document:
        mistakes.append(
            "pyproject.toml has a [project] table, which tfbackend cannot honour: the wheel's metadata comes from "
            "the tree's own build. Remove the table, and use `wheel_name` and `version_suffix` in [tool.tfbuild]."
        )
    tools = document.get("tool", {})
    if not isinstance(tools, dict) or not isinstance(tools.get("tfbuild", {}), dict):
        return [*mistakes, "[tool.tfbuild] in pyproject.toml should be a table, written with single brackets."]
    tables = list(document) + [f"tool.{name}" for name in tools]
    tables += [f"{key}.tfbuild" for key, value in document.items() if isinstance(value, dict) and "tfbuild" in value]
    for table in tables:
        squeezed = table.rpartition(".")[2].lower().replace("-", "").replace("_", "").strip()
        if table != "tool.tfbuild" and squeezed in ("tfbuild", "tfbackend"):
            mistakes.append(f"pyproject.toml has [{table}], which nothing reads. Rename it to [tool.tfbuild].")
    return mistakes


def settings_table(document: dict[str, Any]) -> dict[str, Any]:
    tools = document.get("tool")
    table = tools.get("tfbuild") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else {}
