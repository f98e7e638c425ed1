"""An unchanged rebuild through each frontend, against the minimal backend, on a tree that takes a minute."""

from __future__ import annotations

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import Checkout, executed, seconds, slow_example, tools

UV = shutil.which("uv", path=f"{sys.prefix}/bin")
FRONTENDS = {
    "pip wheel": [*Checkout.PIP, "wheel", ".", "-w"],
    "python -m build --wheel": [*Checkout.PYTHON, "build", "--wheel", "-o"],
    "python -m build": [*Checkout.PYTHON, "build", "-o"],
    "uv build": [UV, "build", "--python", sys.executable, "-o"],
}


with tempfile.TemporaryDirectory() as scratch:
    ours, baseline = slow_example(Path(scratch, "ours")), slow_example(Path(scratch, "baseline"))
    log = baseline.folder / "log"
    shutil.copy(Path(__file__).with_name("minimal_backend.py"), baseline.root)
    baseline.write(
        {"pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "minimal_backend"\nbackend-path = ["."]'}
    )
    baseline.env |= {"BASELINE_LOG": str(log), "PATH": f"{tools.bazel(baseline.version).parent}:{baseline.env['PATH']}"}
    (baseline.home / ".bazelrc").write_text(
        (ours.home / ".bazelrc").read_text() + f"startup --output_base={baseline.folder}/base\n"
    )
    try:
        for checkout in (ours, baseline):
            print(f"first build: {seconds(partial(checkout.run, *FRONTENDS['pip wheel'], checkout.out)):.0f} s")
        for name, command in FRONTENDS.items():
            new, old = (seconds(partial(checkout.run, *command, checkout.out)) for checkout in (ours, baseline))
            counts = f"{ours.actions} actions against {executed(log.read_text())}"
            print(f"{name}: {counts}, {new:.1f} s against {old:.1f} s, {old / new:.1f} times as fast")
    finally:
        ours.close()
        baseline.close()
