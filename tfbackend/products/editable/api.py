"""Regenerates TensorFlow's public API, such as `tf.math`, when the checkout's exports differ from the wheel's."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from tfbackend import console, process
from tfbackend.files import read_text
from tfbackend.products.editable.freshness import EXPORT_CALL
from tfbackend.products.editable.overlay import Overlay
from tfbackend.products.wheelfile import Wheel
from tfbackend.tree.rules import package_of, rules_in

_API = "tensorflow/_api/v2/"
_ROOT = "tensorflow/__init__.py"
_GENERATOR = "tensorflow/python/tools/api/generator2"
_TEMPLATES = {
    "api_template": f"{_API}v2.py",
    "compat_template": f"{_API}compat/v2/__init__.py",
    "compat_template_v1": f"{_API}compat/v1/__init__.py",
}
_IMPORTED_MODULE = re.compile(r"^from (tensorflow\.[\w.]+) import \w+(?: as \w+)? # line:", re.MULTILINE)
_IMPORT = re.compile(r"^from (tensorflow\.[\w.]+) import (\w+)", re.MULTILINE)
_MAY_EXPORT = re.compile(r"tensorflow/(?!python/tools/api/)(\w+/)*python/[\w/]+(?<!_test)\.py")


def regenerated_api(wheel: Wheel, overlay: Overlay, touched: Collection[str]) -> dict[str, bytes | None]:
    """The API's files that differ from the wheel's, with None for each that is gone. `touched` is git's diff."""
    packed = set(wheel.archive.namelist())
    if not any(name.startswith(_API) for name in packed):
        return {}
    changed = [name for name in (*overlay.edited, *overlay.deleted) if _exports_in_either(name, wheel, overlay)]
    changed += _new_exporters(overlay, packed, touched)
    if not changed and not _has_new_template(wheel, overlay.checkout):
        return {}
    if f"{_API}v2.py" not in packed or not (overlay.checkout / _GENERATOR / "extractor/extractor.py").is_file():
        console.warn(
            "This tree's API generator needs a build, so `tf.*` has the wheel's exports and not the checkout's."
        )
        return {}
    generated = _generate(wheel, overlay, sorted({*_exporters(wheel, packed), *changed} - {*overlay.deleted}))
    generated[_ROOT] = generated[f"{_API}v2.py"]
    gone = {name for name in packed - generated.keys() if name.startswith(_API) and name.endswith(".py")}
    files: dict[str, bytes | None] = {name: None for name in gone if wheel.archive.read(name).strip()}
    files |= {name: text for name, text in generated.items() if name not in packed or text != wheel.archive.read(name)}
    return files


def _exports_in_either(name: str, wheel: Wheel, overlay: Overlay) -> bool:
    source = overlay.checkout / name
    return bool(
        EXPORT_CALL.search(wheel.archive.read(name)) or (source.is_file() and EXPORT_CALL.search(source.read_bytes()))
    )


def _new_exporters(overlay: Overlay, packed: Collection[str], touched: Collection[str]) -> list[str]:
    """The modules with exports that the wheel lacks, and that an edited module imports or the branch gives a rule.

    Upstream has a few others, which it leaves out on purpose and which cannot be imported.
    """
    checkout = overlay.checkout
    texts = ((checkout / name).read_bytes().decode(errors="replace") for name in overlay.edited)
    imported = {f"{package.replace('.', '/')}/{name}.py" for text in texts for package, name in _IMPORT.findall(text)}
    names = [name for name in {*touched, *imported} if name not in packed and _MAY_EXPORT.fullmatch(name)]
    exporting = [
        name for name in names if (checkout / name).is_file() and EXPORT_CALL.search((checkout / name).read_bytes())
    ]
    # One that nothing uses may be a spare copy, whose exports would take the place of the real ones.
    unused = sorted(name for name in exporting if name not in imported and not _is_in_a_rule(checkout, checkout / name))
    if unused:
        console.warn(
            f"No BUILD rule lists and no module imports {console.short_list(unused)}, so `tf.*` lacks its exports."
        )
    return [name for name in exporting if name not in unused]


def _is_in_a_rule(root: Path, source: Path) -> bool:
    package = package_of(root, source)
    if package is None:
        return False
    return any(source.relative_to(package).as_posix() in rule.texts("srcs") for rule in rules_in(root, package))


def _has_new_template(wheel: Wheel, checkout: Path) -> bool:
    packed = wheel.archive.namelist()
    for template, generated in _TEMPLATES.items():
        parts = re.split(r"# [\w ]+PLACEHOLDER", read_text(checkout / "tensorflow" / f"{template}.__init__.py"))
        if generated in packed and not all(part.encode() in wheel.archive.read(generated) for part in parts):
            return True
    return False


def _exporters(wheel: Wheel, packed: Collection[str]) -> set[str]:
    """The files that the wheel's API was made from. Bazel would take them from the graph."""
    texts = (wheel.archive.read(name).decode() for name in packed if name.startswith(_API) and name.endswith(".py"))
    stems = {module.replace(".", "/") for text in texts for module in _IMPORTED_MODULE.findall(text)}
    files = {name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py") if name in packed}
    documenting = (name for name in packed if name.endswith(".py") and not name.startswith(_GENERATOR))
    return files | {name for name in documenting if b"API docstring:" in wheel.archive.read(name)}


def _generate(wheel: Wheel, overlay: Overlay, names: list[str]) -> dict[str, bytes]:
    from_wheel = {*overlay.generated, *overlay.changed_by_the_build}
    if (overlay.checkout / _GENERATOR / "docstrings.py").is_file():
        names = [*names, f"{_GENERATOR}/docstrings.py"]
    with tempfile.TemporaryDirectory(prefix="tfbackend-") as scratch:
        generated, request = Path(scratch, "generated"), Path(scratch, "request.json")
        generated.mkdir()
        sources = {name: str(overlay.checkout / name) for name in names if name not in from_wheel}
        # Named as Bazel would name them, they come first, so a hand-written export of the same name wins.
        sources |= {
            f"bazel-out/{name}": wheel.archive.extract(name, scratch) for name in from_wheel.intersection(names)
        }
        arguments = {"checkout": str(overlay.checkout), "sources": sources, "folder": str(generated)}
        request.write_text(json.dumps(arguments))
        process.require(
            [sys.executable, "-I", "-S", "-B", "-X", "utf8", Path(__file__).with_name("api_generator.py"), request],
            "The tree's API generator failed.",
            "Fix the file that it names, and install again.",
        )
        return {path.relative_to(generated).as_posix(): path.read_bytes() for path in generated.rglob("*.py")}
