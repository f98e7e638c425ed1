"""The facts that a plan needs about a checkout, and how each is read."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from tfbackend import rcfile
from tfbackend.errors import BackendError
from tfbackend.files import read_text
from tfbackend.tree.frozen import Identity, read_frozen
from tfbackend.tree.recipe import PIP_PACKAGE, Recipe, find_recipe
from tfbackend.versions import Numbers, numbers

VENDORED_XLA = "third_party/xla"
_WORKSPACE_FILES = ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel")
_GPU_WRAPPERS = "third_party/gpus/crosstool/clang/bin/*.tpl"
_PYTHON_RULES = ("third_party/xla/third_party/py/python_repo.bzl", "third_party/py/python_repo.bzl")


class Tree(NamedTuple):
    root: Path
    kind: Literal["tensorflow", "xla", "other"]
    workspace_file: str  # Its name.
    generated_rc: Path
    home_rc: Path
    rc_text: str
    rc: tuple[rcfile.Line, ...]  # The tree's and the user's, with a marker where ours is imported.
    configs: frozenset[str]
    writable: bool
    full_size: bool  # TensorFlow or XLA itself, rather than something shaped like it.
    bazel_version: str | None
    version: str | None
    recipe: Recipe | None
    frozen: Identity | None  # Set in an unpacked sdist.
    configure_script: str  # Its text says what this release expects to be told.
    hermetic_python: bool
    build_packages: tuple[str, ...]  # What the host's Python must have, where the tree uses it.
    python_locks: dict[str, Path]  # By version: "3.12" or "3.14-freethreaded".
    hermetic_cuda: bool
    hermetic_compilers: frozenset[str]  # The Linux architectures for which it downloads a Clang.
    gpu_wrapper_runs_python: bool  # Its script for nvcc or hipcc starts with `env python`.
    typed_versions: bool  # It has ML_WHEEL_TYPE.
    wheel_feed: Path | None  # A folder whose wheels the WORKSPACE installs into the build.
    takes_lock_override: bool

    @property
    def release(self) -> Numbers:
        return numbers(self.version or "")[:2]

    @property
    def host_python(self) -> bool:
        return self.kind == "tensorflow" and not self.hermetic_python and bool(self.recipe and self.recipe.by_script)

    @property
    def prefers_clang(self) -> bool:
        """Releases from before `./configure` offered Clang were only ever built with GCC."""
        return self.kind != "other" and (not self.configure_script or "TF_NEED_CLANG" in self.configure_script)

    def rc_with(self, ours: list[rcfile.Line]) -> list[rcfile.Line]:
        """All rc lines in the order that Bazel will read them."""
        place = self.rc.index(rcfile.GENERATED) if rcfile.GENERATED in self.rc else len(self.rc)
        return [*self.rc[:place], *ours, *self.rc[place:]]


def workspace_file_in(folder: Path) -> str | None:
    return next((name for name in _WORKSPACE_FILES if (folder / name).is_file()), None)


def read_tree(root: Path) -> Tree:
    root = root.resolve()
    workspace_file = workspace_file_in(root)
    if workspace_file is None:
        raise BackendError(
            f"{root} is not the top of a Bazel workspace: it has no WORKSPACE or MODULE.bazel.",
            "Change to the root of the TensorFlow checkout.",
        )
    workspace = read_text(root / workspace_file)
    rc_text = read_text(root / ".bazelrc")
    recipe = find_recipe(root)
    is_xla = recipe is None and (root / "xla").is_dir() and "xla_configure.bazelrc" in rc_text
    generated_rc = root / ("xla_configure.bazelrc" if is_xla else ".tf_configure.bazelrc")
    home_rc = Path(os.path.expanduser("~/.bazelrc"))
    rc_files = (root / ".bazelrc", home_rc)
    rc = tuple(line for file in rc_files if os.access(file, os.R_OK) for line in rcfile.read(file, root, generated_rc))
    configs = rcfile.configs(rc)
    configure_script = read_text(root / "configure.py") if recipe else ""
    locks = _python_locks(root)
    feed = re.search(r"""local_wheel_dist_folder\s*=\s*["']([^"']+)""", workspace)
    version, typed_versions = _version(root, recipe)
    return Tree(
        root=root,
        kind="tensorflow" if recipe else "xla" if is_xla else "other",
        workspace_file=workspace_file,
        generated_rc=generated_rc,
        home_rc=home_rc,
        rc_text=rc_text,
        rc=rc,
        configs=configs,
        writable=os.access(root, os.W_OK),
        full_size=(root / "tensorflow/core/kernels").is_dir() or (root / "xla/service").is_dir(),
        bazel_version=_bazel_version(root, configure_script),
        version=version,
        recipe=recipe,
        frozen=read_frozen(root),
        configure_script=configure_script,
        hermetic_python=bool(locks or re.search("python_version_repo|python_init_repositories", workspace)),
        build_packages=_build_packages(root, recipe),
        python_locks=locks,
        hermetic_cuda="cuda_wheel" in configs or "HERMETIC_CUDA" in rc_text or "cuda_redist" in workspace,
        hermetic_compilers=frozenset(
            ["x86_64", *re.findall("linux_(aarch64)", workspace)] if "clang_local" in configs else []
        ),
        gpu_wrapper_runs_python=any(
            read_text(path).startswith("#!/usr/bin/env python\n") for path in root.glob(_GPU_WRAPPERS)
        ),
        typed_versions=typed_versions,
        wheel_feed=root / (feed[1] if feed else "dist") if feed or "local_wheel_" in workspace else None,
        takes_lock_override="HERMETIC_REQUIREMENTS_LOCK" in next(filter(None, _texts(root, _PYTHON_RULES)), ""),
    )


def _texts(root: Path, names: tuple[str, ...]) -> list[str]:
    return [read_text(root / name) for name in names]


def _bazel_version(root: Path, configure_script: str) -> str | None:
    for line in read_text(root / ".bazelversion").splitlines():
        version = line.partition("#")[0].strip()
        if version and not re.fullmatch(r"\w[\w.*+-]{0,60}(/\w[\w.*+-]{0,60})?", version):
            raise BackendError(f".bazelversion starts with {version!r:.60}.", "Put only a version there, like 7.4.1.")
        if version:
            return version
    newest = re.search(r"""^_TF_MAX_BAZEL_VERSION = ['"]([\d.]+)""", configure_script, re.MULTILINE)
    return newest[1] if newest else None


def _python_locks(root: Path) -> dict[str, Path]:
    locks = {}
    paths = [*root.glob("build/requirements_lock_3_*.txt"), *root.glob("requirements_lock_3_*.txt")]  # JAX has build/.
    for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
        minor, _, variant = path.stem.removeprefix("requirements_lock_3_").partition("_")
        locks[f"3.{minor}-{variant}" if variant else f"3.{minor}"] = path
    return locks


def _build_packages(root: Path, recipe: Recipe | None) -> tuple[str, ...]:
    """The packages that such a build imports, at the versions that the wheel itself will require."""
    setup = read_text(recipe.setup_script) if recipe and recipe.by_script and recipe.setup_script else ""
    imported = "numpy|six|packaging|opt_einsum|keras_preprocessing|keras_applications"
    pinned = re.findall(rf"""^\s*['"]((?:{imported})\b[^'"]*)['"]""", setup, re.MULTILINE)
    # None of these releases compiles against NumPy 2, and the oldest predate the `const` that 1.19 added.
    ufuncs = read_text(root / "tensorflow/python/lib/core/bfloat16.cc")
    numpy = (
        "numpy<1.19" if "npy_intp* dimensions" in ufuncs and "const npy_intp* dimensions" not in ufuncs else "numpy<2"
    )
    # Generating the API imports requests, which the wheel gets only by way of TensorBoard.
    return (*dict.fromkeys(pinned), numpy, "requests", "setuptools", "wheel")


def _version(root: Path, recipe: Recipe | None) -> tuple[str | None, bool]:
    """The version before any suffix, and whether the build adds one."""
    setup = read_text(recipe.setup_script) if recipe and recipe.setup_script else ""
    literal = re.search(r"""^_VERSION\s*=\s*['"]([^'"]+)""", setup, re.MULTILINE)
    if literal and literal[1] != "0.0.0":
        return literal[1].replace("-", ""), False
    versions = read_text(root / "tensorflow/tf_version.bzl") if (root / PIP_PACKAGE).is_dir() else ""
    base = re.search(r"""^TF_VERSION\s*=\s*['"]([^'"]+)""", versions, re.MULTILINE)
    return (base[1], True) if base else (None, False)
