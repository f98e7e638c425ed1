"""Warns before a second distribution of TensorFlow is installed over the first."""

from __future__ import annotations

import sysconfig

from tfbackend import console
from tfbackend.products.editable.freshness import rival_notice


def warn_of_rival(wheel_name: str) -> None:
    """pip runs us with the Python that it installs into. uv does not, so an editable install also looks at import."""
    if notice := rival_notice(sysconfig.get_path("platlib"), wheel_name.partition("-")[0].lower()):
        console.warn(f"Once this is installed here, {notice}")
