"""What wheelweld tells the steps of one build."""

from __future__ import annotations

import json
import os
from functools import cache
from typing import NamedTuple

from . import SETTINGS_VARIABLE


class Settings(NamedTuple):
    store: str  # the folder of kept steps
    journal: str  # the file that lists what this build did
    busy: str  # the file that is locked while any process of this build lives
    shims: str  # the folder on PATH whose programs stand in front of the compilers
    tokens: list[str]  # a file to lock for each core of the budget
    own_folders: list[str] | None  # what is read outside these is traced; with None, nothing is
    cython_salt: str
    compiler_salt: str
    compile_flags: list[str]  # they go last, so that they win
    launcher: list[str]  # ccache or sccache
    home: str = ""  # the folder whose name is particular to this Python
    shared: str = ""  # the folder of the translations that all Pythons share, if they do
    precompiled: str = ""  # the folder for precompiled headers, if they are worth making
    copied_files: str = ""  # a file with the copy's folder and files, for debug information

    def as_variables(self) -> dict[str, str]:
        return {SETTINGS_VARIABLE: json.dumps(self)}


@cache
def current() -> Settings:
    return Settings(*json.loads(os.environ[SETTINGS_VARIABLE]))
