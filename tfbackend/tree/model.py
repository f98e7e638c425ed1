"""The facts that a plan needs about a checkout, and how each is read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfbackend import rc_syntax, secrets
from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.settings.model import Settings
from tfbackend.systems import System
from tfbackend.tree.cuda_list import CudaList, read_cuda_list
from tfbackend.tree.dependencies import MODULE_FILE, WORKSPACE_FILES, Dependencies, read_dependencies
from tfbackend.tree.features import RootFiles, TreeFeatures, read_features
from tfbackend.tree.identity import Identity, read_sdist_identity
from tfbackend.tree.project import Project, identify
from tfbackend.tree.rc_files import RcFiles, choose_rc_files
from tfbackend.tree.recipe import PIP_PACKAGE, Recipe, find_recipe
from tfbackend.versions import Numbers, numbers

VENDORED_XLA = "third_party/xla"
_WORKSPACE_FILES = (*WORKSPACE_FILES, MODULE_FILE)


class Tree(NamedTuple):
    root: Path
    project: Project
    features: TreeFeatures
    workspace_file: str  # Its name.
    writable: bool
    bazelrc: str  # The text of its .bazelrc.
    rc_files: RcFiles
    rc: tuple[rc_syntax.Line, ...]  # The lines of all those files, with a marker where ours come.
    imports_generated_rc: bool
    rc_holds_secret: bool
    configs: frozenset[str]
    bazel_version: str | None  # None where any will do.
    version: str | None  # Before any ending that the build adds.
    recipe: Recipe | None
    sdist_identity: Identity | None  # Set in an unpacked sdist.
    build_packages: tuple[str, ...]  # What the host's Python must have, where the tree uses it.
    python_locks: dict[str, Path]  # By version: "3.12" or "3.14-freethreaded".
    cuda_list: CudaList
    dependencies: Dependencies

    @property
    def release(self) -> Numbers:
        return numbers(self.version or "")[:2]

    @property
    def generated_rc(self) -> Path:
        return self.root / self.project.rc_name

    @property
    def state_key(self) -> str:
        """The key of this tree in the state folder. An sdist is unpacked somewhere new each time."""
        return str(self.sdist_identity.name if self.sdist_identity else self.root)

    def config_for(self, names: tuple[str, ...]) -> str | None:
        """The first of a config's names that this tree defines."""
        return next((name for name in names if name in self.configs), None)

    def rc_with(self, ours: list[rc_syntax.Line]) -> list[rc_syntax.Line]:
        """All rc lines in the order that Bazel will read them."""
        place = self.rc.index(rc_syntax.GENERATED)
        return [*self.rc[:place], *ours, *self.rc[place:]]

    def with_settings(self, settings: Settings, system: System) -> Tree:
        """The tree as Bazel will see it. The user's rc files, configs and flags may turn Bzlmod on or off."""
        tree = self._with_rc_files(settings.startup_flags)
        own = rc_syntax.Line("build", (*(f"--config={name}" for name in settings.configs), *settings.bazel_flags))
        flags = rc_syntax.expand(tree.rc_with([own]), system)
        return tree._replace(dependencies=read_dependencies(self.root, self.bazel_version, flags))

    def _with_rc_files(self, startup_flags: Sequence[str]) -> Tree:
        """The tree with the lines of every rc file that Bazel will read, where it had only its own."""
        files = choose_rc_files(self.root, startup_flags)

        def lines_of(*paths: Path | None) -> list[rc_syntax.Line]:
            readable = (path for path in paths if path and os.access(path, os.R_OK))
            return [line for path in readable for line in rc_syntax.read(path, self.root, self.generated_rc)]

        own = self.rc if files.workspace else ()
        usual, named = [*lines_of(files.system), *own, *lines_of(files.home)], lines_of(*files.named)
        imported = rc_syntax.GENERATED in usual + named
        rc = (*usual, *named) if imported else (*usual, rc_syntax.GENERATED, *named)
        secret_flags = [flag for line in rc for flag in secret_flags_in(line)]
        secrets.register_secrets_in(secret_flags)
        return self._replace(
            rc_files=files,
            rc=rc,
            imports_generated_rc=imported,
            rc_holds_secret=bool(secret_flags),
            configs=rc_syntax.configs(rc),
        )


def workspace_file_in(folder: Path) -> str | None:
    return next((name for name in _WORKSPACE_FILES if (folder / name).is_file()), None)


def secret_flags_in(line: rc_syntax.Line) -> list[str]:
    return [flag for flag in rc_syntax.flags(line.words) if secrets.holds_secret(flag)]


def read_tree(root: Path) -> Tree:
    """Read a checkout and its own rc files. Planning also needs `with_settings`."""
    root = root.resolve()
    workspace_file = workspace_file_in(root)
    if workspace_file is None:
        raise BackendError(
            f"{root} is not the top of a Bazel workspace: it has no WORKSPACE or MODULE.bazel.",
            "Change to the root of the TensorFlow checkout.",
        )
    recipe = find_recipe(root)
    texts = RootFiles(
        workspace="\n".join(read_text(root / name) for name in _WORKSPACE_FILES),
        bazelrc=read_text(root / ".bazelrc"),
        configure=read_text(root / "configure.py") if recipe else "",
    )
    project = identify(root, texts.bazelrc, recipe)
    rc = tuple(rc_syntax.read(root / ".bazelrc", root, root / project.rc_name))
    configs = rc_syntax.configs(rc)
    locks = _python_locks(root)
    setup_script = read_text(recipe.setup_script) if recipe and recipe.setup_script else ""
    literal_version = _literal_version(setup_script)
    base_version = None  # One to which the build adds an ending.
    if not literal_version and (root / PIP_PACKAGE).is_dir():
        base_version = _string_constant("TF_VERSION", read_text(root / "tensorflow/tf_version.bzl"))
    features = read_features(
        root, project, recipe, texts, configs, has_python_locks=bool(locks), typed_versions=bool(base_version)
    )
    bazel_version = _bazel_version(root, texts.configure)
    return Tree(
        root=root,
        project=project,
        features=features,
        workspace_file=workspace_file,
        writable=os.access(root, os.W_OK),
        bazelrc=texts.bazelrc,
        rc_files=RcFiles(system=None, workspace=root / ".bazelrc", home=None, named=()),
        rc=rc,
        imports_generated_rc=rc_syntax.GENERATED in rc,
        rc_holds_secret=False,
        configs=configs,
        bazel_version=bazel_version,
        version=literal_version or base_version,
        recipe=recipe,
        sdist_identity=read_sdist_identity(root),
        build_packages=_build_packages(root, setup_script) if features.host_python else (),
        python_locks=locks,
        cuda_list=read_cuda_list(root, texts.workspace, texts.bazelrc) if features.hermetic_cuda else CudaList(),
        dependencies=Dependencies(),
    )


def _bazel_version(root: Path, configure_script: str) -> str | None:
    for line in read_text(root / ".bazelversion").splitlines():
        version = line.partition("#")[0].strip()
        if version == "*":
            return None
        if version and not re.fullmatch(r"\w[\w.*+-]{0,60}(/\w[\w.*+-]{0,60})?", version):
            raise BackendError(
                f".bazelversion starts with {version!r:.60}.", "Put only a version there, like 7.4.1, or *."
            )
        if version:
            return version
    return _string_constant("_TF_MAX_BAZEL_VERSION", configure_script)


def _python_locks(root: Path) -> dict[str, Path]:
    locks = {}
    paths = [*root.glob("build/requirements_lock_3_*.txt"), *root.glob("requirements_lock_3_*.txt")]  # JAX has build/.
    for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
        minor, _, variant = path.stem.removeprefix("requirements_lock_3_").partition("_")
        locks[f"3.{minor}-{variant}" if variant else f"3.{minor}"] = path
    return locks


def _build_packages(root: Path, setup_script: str) -> tuple[str, ...]:
    """The packages that a build with the host's Python imports, at the versions that the wheel itself requires."""
    imported = "numpy|six|packaging|opt_einsum|keras_preprocessing|keras_applications"
    pinned = re.findall(rf"""^\s*['"]((?:{imported})\b[^'"]*)['"]""", setup_script, re.MULTILINE)
    # None of these releases compiles against NumPy 2, and the oldest predate the `const` that 1.19 added.
    ufuncs = read_text(root / "tensorflow/python/lib/core/bfloat16.cc")
    predates_const = "npy_intp* dimensions" in ufuncs and "const npy_intp* dimensions" not in ufuncs
    numpy = "numpy<1.19" if predates_const else "numpy<2"
    # Generating the API imports requests, which the wheel gets only by way of TensorBoard.
    return (*dict.fromkeys(pinned), numpy, "requests", "setuptools", "wheel")


def _literal_version(setup_script: str) -> str | None:
    """The version in the setup script, unless that is a placeholder for the build to fill in."""
    version = _string_constant("_VERSION", setup_script)
    return version.replace("-", "") if version and version != "0.0.0" else None


def _string_constant(name: str, script: str) -> str | None:
    """The text that a Python or Starlark script assigns to a name at its top level."""
    found = re.search(rf"""^{name}\s*=\s*['"]([^'"]+)""", script, re.MULTILINE)
    return found[1] if found else None
