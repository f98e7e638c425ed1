"""Gathers everything that this configuration downloads into a folder that `offline` can use anywhere."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tfbackend import about
from tfbackend.bazel import conda, server
from tfbackend.bazel.find import PROGRAM, stored
from tfbackend.building.job import Job, PortableBazel, portable_bazel
from tfbackend.building.module_lock import keep_lock, supply_missing_lock
from tfbackend.building.recovery import Recovery
from tfbackend.building.runner import Runner
from tfbackend.building.session import build_session
from tfbackend.building.time_limit import stopping_at_limit
from tfbackend.errors import BackendError
from tfbackend.files import atomically, remove, write_if_changed
from tfbackend.host.programs import AUDITWHEEL, PATCHELF
from tfbackend.host.python import running_python
from tfbackend.plan.downloads import cache_in, offline_options, registry_block
from tfbackend.plan.model import Facts
from tfbackend.plan.python import hermetic_name
from tfbackend.products.wheelfile import writing_wheel
from tfbackend.progress.status import StatusLine
from tfbackend.state.bundle import Bundle
from tfbackend.state.venvs import pip, python_with_pip


def prefetch(job: Job, folder: Path, targets: Sequence[str]) -> None:
    bundle = Bundle(folder.resolve())
    if job.settings.offline:
        raise BackendError("`offline` is on, and a prefetch has to download.", "Add -C offline=false.")
    is_new = bundle.is_complete() is None
    if is_new and folder.exists() and any(folder.iterdir()):
        raise BackendError(f"{folder} holds other files.", "Name a new folder, or one from an earlier prefetch.")
    with (
        build_session(job, f"a prefetch into {bundle.root}", [StatusLine()], packs_wheel=False) as runner,
        stopping_at_limit(job.settings.time_limit, job.started),
    ):
        if is_new:
            bundle.mark(complete=False)
        facts = runner.plan.facts
        supply_missing_lock(facts, bundle.root)  # So that this prefetch adds to an earlier one's.
        _analyse(runner, targets, [option.flag for option in cache_in(bundle, facts.bazel)])
        keep_lock(facts, bundle.root)
        runner.begin("gathering Bazel and Python packages")
        _copy_bazel(portable_bazel(job), bundle)
        with bundle.our_packages.replaced(keep_earlier=True) as staging:
            _download_packages(facts, staging)
        try:
            if rules := registry_block(facts):
                write_if_changed(rules.path, rules.text)
            _analyse(runner, targets, [option.flag for option in offline_options(facts, bundle)])
        except BackendError as error:
            raise BackendError(
                f"The prefetched folder is not enough to build offline.\n{error.problem}",
                "Bazel stores a download only if its rule gives a sha256. Add one, or use --override_repository.",
            ) from None
        bundle.mark(complete=True)
        runner.finish(bundle.root)


def _analyse(runner: Runner, targets: Sequence[str], flags: Sequence[str]) -> None:
    """Have Bazel fetch and analyse, in a new output base, since what is unpacked already is not downloaded."""
    base = runner.plan.facts.state.outputs / "prefetch"
    try:
        all_flags = ["--nobuild", "--experimental_convenience_symlinks=ignore", *flags]
        runner.run(targets, all_flags, Recovery.after_checking_remote(runner.plan), startup=[f"--output_base={base}"])
    finally:
        server.stop_server(base)
        remove(base)


def _copy_bazel(portable: PortableBazel, bundle: Bundle) -> None:
    destination = bundle.bazels / portable.bazel.version
    if stored(destination):
        return
    if portable.home.is_dir():
        conda.copy(portable.home, destination)
    else:
        with atomically(destination / PROGRAM) as scratch:
            shutil.copy(portable.home, scratch)


def _download_packages(facts: Facts, folder: Path) -> None:
    settings, tree, python = facts.settings, facts.tree, facts.host.python

    def download(interpreter: str, packages: Sequence[str]) -> None:
        downloader = python_with_pip(interpreter, settings, facts.state)
        arguments = ["download", "--dest", str(folder), *packages]
        pip(downloader, arguments, settings, "pip could not gather the packages.")

    # An editable or vendored tfbackend has no wheel to download, so its own is written here.
    _write_own_wheel(folder)
    ours = [*about.REQUIREMENTS, "flit_core"]
    if facts.host.system == "linux":  # Completing a wheel may need it, and only a build can tell.
        ours.append(PATCHELF)
    if settings.repair:
        ours.append(AUDITWHEEL)
    download(running_python().executable, ours)
    if tree.features.host_python and not python.with_build_packages:
        download(python.executable, tree.build_packages)
    lock = tree.python_locks.get(hermetic_name(tree, python))
    if lock and not tree.dependencies.bazel_asks_pypi:
        download(python.executable, ["--no-deps", "--requirement", str(lock)])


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
