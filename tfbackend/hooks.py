"""The hooks of PEP 517 and PEP 660. Each runs in a new process, so each imports only what it needs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Optional, Union

if TYPE_CHECKING:
    from tfbackend.building.job import Job

_Config = Optional[Mapping[str, Union[str, Sequence[str]]]]


def get_requires_for_build_wheel(config_settings: _Config = None) -> list[str]:
    from tfbackend.products.wheel.build import build_requirements

    with _job(config_settings) as job:
        return build_requirements(job)


def get_requires_for_build_editable(config_settings: _Config = None) -> list[str]:
    from tfbackend.products.wheel.build import build_requirements

    with _job(config_settings) as job:
        return [] if job.settings.prebuilt else build_requirements(job)


def get_requires_for_build_sdist(config_settings: _Config = None) -> list[str]:
    with _job(config_settings):
        return []


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: _Config = None) -> str:
    from tfbackend.products.metadata import prepare_metadata

    with _job(config_settings) as job:
        return prepare_metadata(job, Path(metadata_directory))


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: _Config = None) -> str:
    from tfbackend.products.editable.hooks import prepare_editable_metadata

    with _job(config_settings) as job:
        return prepare_editable_metadata(job, Path(metadata_directory))


def build_wheel(wheel_directory: str, config_settings: _Config = None, metadata_directory: str | None = None) -> str:
    from tfbackend.products.goals import make_wheel
    from tfbackend.products.rivals import warn_of_rival
    from tfbackend.products.wheel.build import invalidate_uv_cache

    with _job(config_settings, metadata_directory) as job:
        name = make_wheel(job, Path(wheel_directory)).name
        invalidate_uv_cache(job.checkout)
        warn_of_rival(name)
        return name


def build_editable(wheel_directory: str, config_settings: _Config = None, metadata_directory: str | None = None) -> str:
    from tfbackend.products.editable.hooks import make_editable

    with _job(config_settings, metadata_directory) as job:
        return make_editable(job, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: _Config = None) -> str:
    from tfbackend.products.sdist import make_sdist

    with _job(config_settings) as job:
        return make_sdist(job, Path(sdist_directory)).name


@contextlib.contextmanager
def _job(config_settings: _Config, metadata_directory: str | None = None) -> Iterator[Job]:
    from tfbackend.boundary import reporting_failures, stopping_with_frontend
    from tfbackend.building.job import Job

    with reporting_failures(), stopping_with_frontend():
        prepared = Path(metadata_directory) if metadata_directory else None
        yield Job(Path.cwd(), config_settings or {}, for_frontend=True, prepared=prepared)
