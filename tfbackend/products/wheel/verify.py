"""Tries a wheel as its user would: installed in a clean environment and imported far from any checkout."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfbackend import process
from tfbackend.diagnose.failures.explain import explain_text
from tfbackend.errors import BackendError
from tfbackend.files import sha256
from tfbackend.host.model import Python
from tfbackend.host.python import named_python, running_python
from tfbackend.plan.platforms import wheel_tag
from tfbackend.products.wheelfile import Wheel, check_record, check_tags, open_wheel
from tfbackend.settings.model import Settings
from tfbackend.state.layout import State
from tfbackend.state.records import RecordFields, read_records
from tfbackend.state.venvs import ensure_venv
from tfbackend.systems import this_architecture, this_system

_ILLEGAL_INSTRUCTION = -4
_TRIAL = """
import importlib, json, sys
def listed(options):
    return ", ".join("%s = %s" % (name, json.dumps(value)) for name, value in sorted(options.items()))
package = importlib.import_module(sys.argv[1])
print("import: %s works" % sys.argv[1])
if sys.argv[1] == "tensorflow" and hasattr(package, "matmul"):
    tf = package
    product = tf.matmul([[1.0, 2.0], [3.0, 4.0]], [[5.0], [6.0]])
    values = product.numpy() if tf.executing_eagerly() else tf.compat.v1.Session().run(product)
    if values.tolist() != [[17.0], [39.0]]:
        sys.exit("a matrix product came out as %s" % values.tolist())
    print("computation: a matrix product is right")
    options = getattr(tf.sysconfig, "get_build_info", dict)()
    print("build options: %s" % listed(dict(options, compiler=tf.version.COMPILER_VERSION)))
    print("GPUs: %s" % (", ".join(gpu.name for gpu in tf.config.experimental.list_physical_devices("GPU")) or "none"))
elif hasattr(package, "build_options"):
    print("build options: %s" % listed(package.build_options()))
"""


def verify(path: Path, settings: Settings, state: State) -> Iterator[str]:
    """Try the wheel, and yield each finding as soon as it is known."""
    with open_wheel(path) as wheel:
        python = _python_for(wheel, settings)
        yield f"version: {wheel.name} {wheel.version}"
        yield f"RECORD: all {check_record(wheel):,} files match"
        try:
            check_tags(wheel, wheel_tag(settings, python, this_system(), this_architecture()))
        except BackendError as error:
            raise BackendError(error.problem, "Name its interpreter with -C python=PATH.") from None
        package = _import_name(wheel)
    if origin := _origin(path, state):
        yield f"last built here: {origin}"
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        inner = ensure_venv(Path(scratch, "venv"), python.executable, settings, [path.resolve()])
        trial = process.capture(
            [inner, "-I", "-c", _TRIAL, package], cwd=Path(scratch), env=process.without_frontend(os.environ)
        )
    yield from trial.stdout.splitlines()
    if not trial.ok:
        crash = "Illegal instruction" if trial.code == _ILLEGAL_INSTRUCTION else ""
        causes = explain_text(f"{trial.stderr}\n{crash}").causes
        raise BackendError(
            f"{path.name} installs, but `{package}` fails with exit code {trial.code}.\n{trial.tail}",
            f"{causes[0].summary} {causes[0].fix}" if causes else "",
        )


def _python_for(wheel: Wheel, settings: Settings) -> Python:
    """The one that is named, or else the one on PATH with the wheel's version, if that is not ours."""
    if settings.python:
        return named_python(settings.python, Path.cwd(), ())
    ours = running_python()
    for tag in wheel.tags:
        built_for = re.fullmatch(r"cp3(\d+t?)", tag.abi)
        is_other = built_for and built_for[1] != f"{ours.version[1]}{ours.abi_flags}"
        if built_for and is_other and (program := shutil.which(f"python3.{built_for[1]}")):
            return named_python(program, Path.cwd(), ())
    return ours


def _origin(path: Path, state: State) -> str | None:
    """How this very file was built, if a record tells."""
    digest = sha256(path)
    namesakes = [record for record in read_records(state, skip_newer=True) if record.get("result") == path.name]
    if exact := [record for record in namesakes if record.get("sha256") == digest]:
        return _described(exact[0])
    # Records from 0.1.0 have no hash, so they count only where they all agree.
    candidates = {_described(record) for record in namesakes if "sha256" not in record}
    return candidates.pop() if len(candidates) == 1 else None


def _described(record: RecordFields) -> str:
    settings = ", ".join(f"{name} = {json.dumps(value)}" for name, value in record.get("settings", {}).items())
    return f"commit {record.get('commit') or 'unknown'}, {record.get('compiler')}, {settings or 'default settings'}"


def _import_name(wheel: Wheel) -> str:
    """The package to try: TensorFlow, or the one named like the wheel, or the first."""
    names = [member.filename.rpartition(".data/purelib/")[2] for member in wheel.members()]
    packages = [name.partition("/")[0] for name in names if name.count("/") == 1 and name.endswith("/__init__.py")]
    modules = [name.partition(".")[0] for name in names if "/" not in name and name.endswith((".py", ".so", ".pyd"))]
    importable = packages + modules
    if not importable:
        raise BackendError(f"{wheel.path.name} holds no package to import.", "Check the target that made it.")
    for preferred in ("tensorflow", wheel.name.replace("-", "_")):
        if preferred in importable:
            return preferred
    return importable[0]
