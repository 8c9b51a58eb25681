"""The steps on their own, with no backend around them, which makes a case take a moment."""

import os
import subprocess
import sys
import time
from pathlib import Path

from wheelweld.buildcache.step_records import outside_inputs
from wheelweld.buildhooks.store.dependencies import Dependencies

import wheelweld
from wheelweld.buildhooks.compiler import shims
from wheelweld.buildhooks.settings import CacheSettings, Settings
from wheelweld.building.journal import Journal

TOOLS = str(Path(wheelweld.__file__).parents[1])


class Steps:
    """Runs commands in `source`, which stands for the copy of a package."""

    def __init__(self, home):
        self.home, self.source = home, home / "source"
        self.source.mkdir(parents=True)
        shims.write_shims(str(home / "shims"), os.environ["PATH"], shims.launch_command())
        settings = Settings(
            journal=str(home / "journal"),
            busy=str(home / "busy"),
            shims=str(home / "shims"),
            job_slots=[str(home / "job")],
            compile_flags=[],
            cache=CacheSettings(
                store=str(home / "store"),
                cython_salt="",
                compiler_salt="",
                own_folders=[str(home), TOOLS],
                precompiled=str(home / "precompiled"),
            ),
        )
        path = f"{home / 'shims'}:{os.environ['PATH']}"
        self.variables = os.environ | settings.as_variables() | {"PATH": path}

    def shell(self, line, **variables):
        return self._journal_of(["sh", "-c", line], variables)

    def python(self, code):
        """Run a build script's line, with the hooks that the .pth file would attach."""
        imports = "import ctypes, glob, os, pathlib, socket, subprocess, sys"
        attach = f"sys.path.append({TOOLS!r}); from wheelweld.buildhooks import startup"
        program = f"{imports}; {attach}; startup.attach()\n{code}"
        return self._journal_of([sys.executable, "-I", "-S", "-c", program], {})

    def outside(self, journal):
        nothing = Dependencies({}, [], [], [])
        return outside_inputs(journal, self.home / "store", [self.home], nothing, time.time_ns())

    def _journal_of(self, command, variables):
        (self.home / "journal").unlink(missing_ok=True)
        subprocess.run(command, cwd=self.source, env=self.variables | variables, check=True)
        return Journal.read(self.home / "journal")
