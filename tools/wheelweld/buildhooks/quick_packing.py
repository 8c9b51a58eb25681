"""Having the build backend compress a --dev wheel lightly, which takes a third of the time."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import wraps
from typing import Any

from .import_hooks import after_import

_QUICKEST = 1


def attach() -> None:
    after_import("zipfile", _hook_zipfile)


def _hook_zipfile() -> None:
    zip_file = sys.modules["zipfile"].ZipFile
    open_member = zip_file.open

    @wraps(open_member)
    def quick_open(archive: Any, name: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        if mode == "w" and str(archive.filename).endswith(".whl"):
            with suppress(AttributeError):  # a name, and not a ZipInfo
                name._compresslevel = _QUICKEST
        return open_member(archive, name, mode, *more, **named)

    zip_file.open = quick_open
