"""Packs a wheel with the script that releases up to 2.16 build in place of one."""

from __future__ import annotations

import os
from pathlib import Path

from tfbackend.bazel.events import Built
from tfbackend.building.runner import Runner
from tfbackend.errors import BackendError
from tfbackend.plan.python import build_python


def pack(runner: Runner, built: Built, scratch: Path) -> list[Path]:
    plan = runner.plan
    scripts = (output for output in built.outputs if output.is_generated and output.path.stem == "build_pip_package")
    script = next(scripts, None)
    if script is None:
        raise BackendError("Bazel made no build_pip_package script.", "Check `target`.")
    view = _view_of_checkout(plan.facts.tree.root, script.bazel_bin, built.execution_root, scratch / "checkout")
    # Any word that the script does not know is taken for the destination, so flags are given sparingly.
    command = [str(view / "bazel-bin" / script.name), (scratch / "wheel").as_posix()]
    command += ["--project_name", plan.identity.variables.get("WHEEL_NAME", "tensorflow")]
    if plan.facts.settings.tpu and b'"--tpu"' in script.path.read_bytes():
        command.append("--tpu")  # It packs libtpu.so too.
    environment = plan.environment | {"PYTHON_BIN_PATH": build_python(plan.facts).executable, "PWD": str(view)}
    runner.script("packing the wheel", command, view, environment)
    return list((scratch / "wheel").glob("*.whl"))


def _view_of_checkout(root: Path, binaries: Path, execution_root: Path | None, view: Path) -> Path:
    """Lay out in `view` the checkout as the script needs it.

    It has Bazel's links under their usual names, which a read-only tree or --symlink_prefix would deny the script.
    It lacks python_bin_path.sh, since a stale one would overrule the interpreter.
    """
    links = {}
    for entry in root.iterdir():
        if not entry.name.startswith("bazel-") and entry.name != "tools":
            links[entry.name] = entry
    for entry in root.glob("tools/*"):
        if entry.name != "python_bin_path.sh":
            links[f"tools/{entry.name}"] = entry
    links |= {"bazel-bin": binaries, "bazel-genfiles": binaries, "bazel-out": binaries.parent.parent}
    if execution_root:
        links |= {"bazel-tensorflow": execution_root, f"bazel-{view.name}": execution_root}
    (view / "tools").mkdir(parents=True)
    for name, target in links.items():
        os.symlink(target, view / name, target_is_directory=target.is_dir())
    return view
