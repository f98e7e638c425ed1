"""Facts about this package that a vendored copy, which has no installed metadata, still needs."""

from pathlib import Path

VERSION = "0.3.0"
PACKAGE = Path(__file__).resolve().parent
VENDORED_MANIFEST = "vendored.json"  # Lists the files of a vendored copy, and is not one of them.
REQUIREMENTS = (
    "packaging>=23.2",
    "platformdirs>=3.0",
    "psutil>=5.9.4",
    "pyelftools>=0.29",
    "setuptools>=70.1",
    "tomli>=2.0; python_version < '3.11'",
    "tomlkit>=0.13.3",
)


def package_files() -> dict[str, Path]:
    """This package's own files, by their path in a wheel."""
    return {
        path.relative_to(PACKAGE.parent).as_posix(): path
        for path in sorted(PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts and path.name != VENDORED_MANIFEST
    }
