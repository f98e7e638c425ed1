"""Rewrites the files that derive from the declarations of settings and failures. A test fails when they are stale."""

from __future__ import annotations

import json

from workbench import PROJECT

from tfbackend.diagnose.failures.signatures import signatures
from tfbackend.settings.configure import VARIABLES
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.schema import json_schema

MARK = "<!-- What follows is written by scripts/generate_docs.py. -->\n"


def page(name: str, heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> tuple[str, str]:
    written = (PROJECT / name).read_text("utf-8").partition(MARK)[0]
    table = "".join(f"| {' | '.join(row)} |\n" for row in (heading, ("---",) * len(heading), *rows))
    return name, f"{written}{MARK}\n{table}"


def generated() -> dict[str, str]:
    settings = [
        (f"`{name}`", each.kind.name, each.default, each.meaning, each.recompiles.value)
        for name, each in DECLARATIONS.items()
    ]
    known = [each for each in signatures() if each.phrases]
    failures = sorted({(f"`{each.kind}`", each.summary, each.fix.replace("<", "\\<")) for each in known})
    variables = [(", ".join(f"`{name}`" for name in names), f"`{setting}`") for setting, names in VARIABLES.items()]
    return dict(
        [
            ("docs/tfbuild.schema.json", json.dumps(json_schema(), indent=2) + "\n"),
            page("docs/settings.md", ("Setting", "Kind", "Default", "Meaning", "A change recompiles"), settings),
            page("docs/failures.md", ("Kind", "Cause", "Cure for any build"), failures),
            page("docs/from-configure.md", ("Variable", "Setting"), variables),
        ]
    )


if __name__ == "__main__":
    for name, text in generated().items():
        (PROJECT / name).write_text(text, encoding="utf-8")
