"""Finds the editable install of a checkout."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tfbackend import process
from tfbackend.host.programs import find_program
from tfbackend.products.editable.packing import FINDER_PREFIX
from tfbackend.settings.model import Settings

_ANSWER = "installs: "
_QUERY = f"""
import json, sys
ours = [each for each in sys.meta_path if type(each).__module__.startswith("{FINDER_PREFIX}")]
installs = [[each.checkout, getattr(each, "base", None)] for each in ours if hasattr(each, "checkout")]
print("{_ANSWER}" + json.dumps(installs))
"""


class Install(NamedTuple):
    python: str
    base: str | None  # The commit that its prebuilt wheel stands for.


def find_install(root: Path, settings: Settings) -> Install | None:
    """Look in the Python that the settings name, the one that runs us, the shell's, and the checkout's .venv."""
    named = find_program(settings.python, root) if settings.python else None
    in_checkout = shutil.which(
        "python", path=os.pathsep.join(str(root / ".venv" / name) for name in ("bin", "Scripts"))
    )
    for python in dict.fromkeys(filter(None, (named, sys.executable, shutil.which("python"), in_checkout))):
        answer = process.capture([python, "-c", _QUERY], timeout=60)
        found = re.search(rf"^{_ANSWER}(.*)", answer.stdout, re.MULTILINE)
        for checkout, base in json.loads(found[1]) if found else []:
            if root in (Path(checkout), Path(checkout).parent):
                return Install(python, base)
    return None
