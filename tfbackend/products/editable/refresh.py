"""Brings an editable install up to date where it lies, by writing only the files that differ.

An installer would pack and unpack every file. The install's RECORD stays true, so that it can still be uninstalled.
"""

from __future__ import annotations

import io
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from packaging.tags import parse_tag, sys_tags

from tfbackend import console
from tfbackend.building.job import Job
from tfbackend.errors import BackendError, raise_all
from tfbackend.files import (
    atomically,
    check_writable,
    is_partial,
    read_text,
    remove_ours,
    stays_inside,
    write_if_changed,
)
from tfbackend.products.editable import trial
from tfbackend.products.editable.hooks import editable_contents
from tfbackend.products.editable.installed import Install, find_install
from tfbackend.products.editable.packing import Contents
from tfbackend.products.wheelfile import parse_record, record_hash, record_text
from tfbackend.settings.sources import canonical
from tfbackend.state.locks import lock

_INSTALL = "Run `pip install -e .` in its environment, with `-C prebuilt=auto` if you want no compile."
_OF_THE_INSTALLER = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_build.json", "uv_cache.json")
_Record = dict[str, list[str]]  # The hash and the size of each file.


def refresh(job: Job) -> None:
    install = find_install(job.tree.root, job.settings)
    if install is None:
        raise BackendError("This checkout has no editable install here.", _INSTALL)
    if install.is_prebuilt is None:
        raise BackendError("This install was made by an earlier tfbackend, which kept no note of how.", _INSTALL)
    site = Path(install.finder).parent
    check_writable(site)
    job = _as_installed(job, install)
    with lock(Path(install.finder).parent, "that is refreshing this install"):
        dist_info = _dist_info_of(Path(install.finder))
        _check_python(dist_info, install)
        installed = parse_record(read_text(dist_info / "RECORD"))
        files = {digest: site / name for name, (digest, _) in installed.items() if digest}
        with editable_contents(job, trial.Earlier(install.python, files)) as contents:
            if contents.finder_file != Path(install.finder).name:
                raise BackendError("The install would now have another name.", f"Uninstall it. {_INSTALL}")
            written = _update(site, dist_info, installed, contents)
            unmet = trial.unmet_requirements(contents.renaming.wheel, install.python)
    console.say(f"Refreshed the install in {site}: {console.plural(written, 'file')} written.")
    if unmet:
        console.warn(f"It now needs other packages. Run: pip install {shlex.join(map(str, unmet))}")


def _as_installed(job: Job, install: Install) -> Job:
    """The job with the -C settings of the install, below any that are given now."""
    given = {canonical(key): value for key, value in job.config_settings.items()}
    job = Job(job.checkout, {**install.config, **given}, for_frontend=True)
    raise_all(
        BackendError(
            f"This install had `{name}` from {origin}, which is not set now.", f"Give it again, or `-C {name}=`."
        )
        for name, origin in install.not_kept.items()
        if name not in job.settings.origins and name not in given
    )
    if install.is_prebuilt != bool(job.settings.prebuilt) and "prebuilt" not in given:
        raise BackendError(
            f"This install was made {'with' if install.is_prebuilt else 'without'} `prebuilt`, and that has changed.",
            "To go on all the same, give it with -C, as `-C prebuilt=auto` or as `-C prebuilt=` for a build.",
        )
    return job


def _dist_info_of(finder: Path) -> Path:
    for record in finder.parent.glob("*.dist-info/RECORD"):
        if f"{finder.name},".encode() in record.read_bytes():
            return record.parent
    raise BackendError(f"No installed distribution lists {finder}.", _INSTALL)


def _check_python(dist_info: Path, install: Install) -> None:
    """A wheel is chosen or built for the Python that runs us."""
    lines = read_text(dist_info / "WHEEL").splitlines()
    tags = {tag for line in lines if line.startswith("Tag:") for tag in parse_tag(line.partition(":")[2].strip())}
    if tags.isdisjoint(sys_tags()):
        raise BackendError(
            f"The install is in {install.python}, which is another version of Python than runs tfbackend.",
            "Run `pip install PATH` there, with the path of your clone of tfbackend, and use that copy.",
        )


def _update(site: Path, old_dist_info: Path, old_record: _Record, contents: Contents) -> int:
    """Make the installed files those of `contents`, and return how many were written."""
    wheel, dist_info = contents.renaming.wheel, site / contents.renaming.dist_info
    in_wheel = parse_record(wheel.text("RECORD"))
    copied = contents.copied()
    if any(name.partition("/")[0].endswith(".data") for name in copied):
        raise BackendError("This wheel has scripts or data, which only an installer can place.", _INSTALL)
    wanted = {name: in_wheel.get(member.filename, ["", ""]) for name, member in copied.items()}
    wanted |= {name: [record_hash(io.BytesIO(data)), str(len(data))] for name, data in contents.added.items()}

    installed = {
        name.replace(f"{old_dist_info.name}/", f"{dist_info.name}/", 1): fields for name, fields in old_record.items()
    }
    others = {name: installed[name] for name in installed if _is_the_installers(name, dist_info.name, wanted)}
    gone = installed.keys() - wanted.keys() - others.keys()
    differing = [
        name
        for name, (digest, _) in wanted.items()
        if not digest or installed.get(name, [""])[0] != digest or not (site / name).exists()
    ]
    # These two say what the install is, so they change only once the rest has.
    differing.sort(key=lambda name: name in (contents.finder_file, contents.freshness_file))

    old_dist_info.rename(dist_info)
    _write_record(dist_info, installed | {name: ["", ""] for name in differing})  # In case we are killed meanwhile.
    # Python dates bytecode to the second, and so might not notice that its source has been replaced.
    bytecode = _bytecode_of(site, [*gone, *differing])
    left_by_a_kill = [
        path for name in differing for path in (site / name).parent.glob(f".{Path(name).name}.*") if is_partial(path)
    ]
    remove_ours(site, [*(site / name for name in gone), *bytecode, *left_by_a_kill])
    for name in differing:
        with atomically(site / name) as scratch:  # Never in place: uv links its files to those of its cache.
            if name in contents.added:
                scratch.write_bytes(contents.added[name])
            else:
                with wheel.archive.open(copied[name]) as source, scratch.open("wb") as target:
                    shutil.copyfileobj(source, target)
                scratch.chmod(0o755 if copied[name].external_attr >> 16 & 0o100 else 0o644)
    _write_record(dist_info, others | wanted)
    return len(differing)


def _is_the_installers(name: str, dist_info: str, wanted: _Record) -> bool:
    """Whether a line of RECORD is for what the installer added: a script, its own notes, or bytecode still in use."""
    folder, _, file = name.rpartition("/")
    if folder.endswith("__pycache__"):
        return f"{folder.removesuffix('__pycache__')}{file.partition('.')[0]}.py" in wanted
    return not stays_inside(name) or (folder == dist_info and file in (*_OF_THE_INSTALLER, "RECORD"))


def _bytecode_of(site: Path, names: Iterable[str]) -> list[Path]:
    sources = (site / name for name in names if name.endswith(".py"))
    return [path for source in sources for path in source.with_name("__pycache__").glob(f"{source.stem}.*.pyc")]


def _write_record(dist_info: Path, record: _Record) -> None:
    write_if_changed(dist_info / "RECORD", record_text([name, *fields] for name, fields in record.items()))
