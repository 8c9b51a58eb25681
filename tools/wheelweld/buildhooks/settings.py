"""What wheelweld tells the hooks of one build."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

VARIABLE = "_WHEELWELD_HOOKS"
JOB_VARIABLES = ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS")  # CMake's and torch's `-j`


class CacheSettings(NamedTuple):
    store: str  # the folder of cached steps
    cython_salt: str  # part of the cache key of each Cython step
    compiler_salt: str  # and of each compiler step
    home: str = ""  # the folder whose name is particular to this Python
    shared: str = ""  # the folder of the steps that all Pythons share, if they do
    precompiled: str = ""  # the folder for precompiled headers, if they are worth making


class Settings(NamedTuple):
    journal: str  # the file that lists what this build did
    busy: str  # the file that is locked while any process of this build lives
    shims: str  # the folder on PATH whose programs stand in front of the compilers
    job_slots: list[str]  # a file to lock for each job that may run at once
    compile_flags: list[str]  # they go last, so that they win
    copied_files: str = ""  # a file with the copy's folder and files, for debug information
    folders: Sequence[str] = ()  # those whose paths differ between machines, inner ones first
    is_dev: bool = False
    has_many_modules: bool = False  # of Cython's, so that an edit changes little of the wheel
    observe: bool = False  # whether a backend's process is to start the observer
    is_observed: bool = False  # set by the process that has started it, for its descendants
    is_worker: bool = False  # then each task that it forks is a run, and the worker itself is none
    own_folder: str = ""  # the build's folder, which holds the copy
    copy: str = ""  # the copy's outermost folder, if a mirror fills it
    mirror: str = ""  # the file with that mirror's layout and rules
    confined_to: Sequence[str] = ()  # if any, the only folders that a compiler may take files from
    cache: CacheSettings | None = None
    patch_cython_and_setuptools: bool = False  # whether to hook into them, for the cache

    @classmethod
    def parse(cls, serialized: str) -> Settings:
        settings = cls(*json.loads(serialized))
        return settings._replace(cache=CacheSettings(*settings.cache) if settings.cache else None)

    def as_variables(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self)}


@cache
def current() -> Settings:
    return Settings.parse(os.environ[VARIABLE])


def replace(new: Settings) -> None:
    """For this process, and those that it starts."""
    os.environ.update(new.as_variables())
    current.cache_clear()


def of_cache() -> CacheSettings:
    """For the code that only a cached build runs."""
    found = current().cache
    assert found
    return found
