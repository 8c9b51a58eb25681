"""PyInstaller's `hook-dirs` entry point. Added by wheelweld."""

import os
from importlib.metadata import EntryPoint

# A distribution has room for one such entry point, so this one also answers for its own.
OWN_ENTRY_POINT = ""


def hook_dirs() -> list[str]:
    own = EntryPoint("", OWN_ENTRY_POINT, "").load()() if OWN_ENTRY_POINT else []
    return [*own, os.path.dirname(__file__)]
