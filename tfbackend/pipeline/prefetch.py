"""Gathers everything that this configuration downloads into a folder that `offline` can use anywhere."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tfbackend import about
from tfbackend.artifacts.wheel import writing_wheel
from tfbackend.bazel import conda, server
from tfbackend.bazel.installed import PROGRAM, stored
from tfbackend.bundle import Bundle
from tfbackend.errors import BackendError
from tfbackend.files import atomically, remove, write_if_changed
from tfbackend.host.python import running_python
from tfbackend.machine_names import this_system
from tfbackend.pipeline.building import building, summarise
from tfbackend.pipeline.environments import pip, python_with_pip
from tfbackend.pipeline.job import Job
from tfbackend.pipeline.portable_bazel import portable_bazel
from tfbackend.pipeline.requirements import AUDITWHEEL, PATCHELF
from tfbackend.pipeline.runner import Runner
from tfbackend.plan.downloads import cache_in, offline_options, registry_block
from tfbackend.plan.python import hermetic_name


def prefetch(job: Job, folder: Path, targets: Sequence[str]) -> None:
    bundle = Bundle(folder.resolve())
    if job.settings.offline:
        raise BackendError("`offline` is on, and a prefetch has to download.", "Add -C offline=false.")
    if folder.exists() and any(folder.iterdir()) and not bundle.manifest.exists():
        raise BackendError(f"{folder} holds other files.", "Name a new folder, or one from an earlier prefetch.")
    with building(job, f"a prefetch into {bundle.root}") as runner:
        if not bundle.manifest.exists():
            bundle.mark(complete=False)
        facts = runner.plan.facts
        _analyse(runner, targets, [option.flag for option in cache_in(bundle, facts.bazel)])
        runner.progress.begin("gathering Bazel and Python packages")
        _copy_bazel(job, bundle)
        _download_packages(job, bundle)
        try:
            if rules := registry_block(facts):
                write_if_changed(*rules)
            _analyse(runner, targets, [option.flag for option in offline_options(facts, bundle)])
        except BackendError as error:
            raise BackendError(
                f"The prefetched folder is not enough to build offline.\n{error.problem}",
                "Bazel stores a download only if its rule gives a sha256. Add one, or use --override_repository.",
            ) from None
        bundle.mark(complete=True)
        summarise(runner, bundle.root)


def _analyse(runner: Runner, targets: Sequence[str], flags: Sequence[str]) -> None:
    """In a new output base, since a repository that is already unpacked would not be downloaded."""
    base = runner.plan.facts.state.outputs / "prefetch"
    try:
        runner.run(
            targets,
            "--nobuild",
            "--experimental_convenience_symlinks=ignore",
            *flags,
            startup=[f"--output_base={base}"],
        )
    finally:
        server.stop_server(base)
        remove(base)


def _copy_bazel(job: Job, bundle: Bundle) -> None:
    bazel, source = portable_bazel(job)
    destination = bundle.bazels / bazel.version
    if stored(destination):
        return
    if source.is_dir():
        conda.copy(source, destination)
    else:
        with atomically(destination / PROGRAM) as scratch:
            shutil.copy(source, scratch)


def _download_packages(job: Job, bundle: Bundle) -> None:
    python = job.plan.facts.host.python
    # An editable or vendored tfbackend has no wheel to download, so its own is written here.
    _write_own_wheel(bundle.packages)
    ours = [
        *about.REQUIREMENTS,
        "flit_core",
        *[PATCHELF] * (this_system() == "linux"),  # Completing a wheel may need it, and only a build can tell.
        *[AUDITWHEEL] * job.settings.repair,
    ]
    wanted = [(running_python().executable, ours)]
    if job.tree.host_python and not python.equipped:
        wanted.append((python.executable, list(job.tree.build_packages)))
    if lock := job.tree.python_locks.get(hermetic_name(job.plan.facts)):
        wanted.append((python.executable, ["--no-deps", "--requirement", str(lock)]))
    for interpreter, packages in wanted:
        downloader = python_with_pip(interpreter, job.settings, job.state)
        pip(
            downloader,
            ["download", "--dest", bundle.packages, *packages],
            job.settings,
            "pip could not gather the packages.",
        )


def _write_own_wheel(folder: Path) -> None:
    info = f"tfbackend-{about.VERSION}.dist-info"
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in about.REQUIREMENTS)
    files = {name: path.read_bytes() for name, path in about.package_files().items()}
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: tfbackend\nVersion: {about.VERSION}\n{requirements}".encode()
    )
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: tfbackend\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\ntfbackend = tfbackend.cli:main\n"
    with writing_wheel(folder / f"tfbackend-{about.VERSION}-py3-none-any.whl", info, compressed=False) as wheel:
        for name, content in files.items():
            wheel.add(name, content)
