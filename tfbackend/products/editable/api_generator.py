"""Runs a tree's own API extractor and generator with no Bazel. It is started as a script, with a request in JSON."""

from __future__ import annotations

import importlib
import json
import os
import sys
import types
from unittest import mock

_PACKAGE = "tensorflow.python.tools.api.generator2"


class _AnyFile:
    """The generator writes only files that Bazel has declared. Here a new namespace needs no such list."""

    def __contains__(self, name: str) -> bool:
        return True


def main(checkout: str, sources: dict[str, str], folder: str) -> None:
    """Write the API to `folder`. `sources` has the file to read for each path in the wheel."""
    extractor, generator, exported_api = _import_from(checkout)
    exports = exported_api.ExportedApi()
    parser = extractor.Parser(exports, "tensorflow.python.util.tf_export.tf_export", "tf")
    for name, path in sources.items():
        with open(path, encoding="utf-8-sig") as file:
            parser.process(name, file.read())
    exports.write(mapping := os.path.join(folder, "exports.json"))

    def template(name: str) -> str:
        return os.path.join(checkout, "tensorflow", f"{name}.__init__.py")

    # As //tensorflow:tf_python_api_gen_v2 has it.
    generator.gen_public_api(
        output_dir=os.path.join(folder, "tensorflow", "_api", "v2", ""),
        output_package="tensorflow._api.v2",
        root_init_template=template("api_template"),
        api_version=2,
        compat_api_versions=[1, 2],
        compat_init_templates=[template("compat_template_v1"), template("compat_template")],
        use_lazy_loading=False,
        file_prefixes_to_strip=["bazel-out/"],
        mapping_files=[mapping],
        packages_to_ignore=["tensorflow.python.framework.test_ops"],
        module_prefix="",
        root_file_name="v2.py",
        output_files=_AnyFile(),
    )


def _import_from(checkout: str) -> list[types.ModuleType]:
    """Import the generator's modules without TensorFlow, and without absl, which they use for flags and logs."""
    parts = _PACKAGE.split(".")
    for depth in range(1, len(parts) + 1):
        package = sys.modules[".".join(parts[:depth])] = types.ModuleType(".".join(parts[:depth]))
        package.__path__ = [os.path.join(checkout, *parts[:depth])]
    absl = sys.modules["absl"] = mock.MagicMock()
    absl.logging.exception = lambda message, *values: sys.exit(message % values)  # It would skip a broken file.
    names = ("extractor.extractor", "generator.generator", "shared.exported_api")
    return [importlib.import_module(f"{_PACKAGE}.{name}") for name in names]


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as request:
        main(**json.load(request))
