"""A build backend that wraps a package's own, and names a `none-any` wheel for this platform.

cibuildwheel would refuse that wheel, whatever binaries it holds. This file is copied into the
source, and needs only the standard library. The WHEEL file is put right afterwards.
"""

from __future__ import annotations

import os
import pkgutil
import sysconfig
from pathlib import Path
from typing import Any

WRAPPED_FILE = "wrapped.txt"  # beside the copy, with the name of the package's own backend


def __getattr__(name: str) -> Any:
    if not name.startswith(("get_requires_for_", "prepare_metadata_for_", "build_")):
        raise AttributeError(name)
    return getattr(_wrapped(), name)


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    built: str = _wrapped().build_wheel(wheel_directory, config_settings, metadata_directory)
    platform = sysconfig.get_platform().replace("-", "_")
    name = built.replace("-any.whl", f"-{platform}.whl")
    os.replace(Path(wheel_directory, built), Path(wheel_directory, name))
    return name


def _wrapped() -> Any:
    return pkgutil.resolve_name(Path(__file__).with_name(WRAPPED_FILE).read_text("utf-8"))
