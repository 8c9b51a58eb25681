"""The steps on their own, with no back end around them, which makes a case take a moment."""

import os
import subprocess
import sys
import time
from pathlib import Path

from wheelweld.building import steps
from wheelweld.building.cache.journal import Journal
from wheelweld.building.steps import shims
from wheelweld.building.steps.dependencies import Dependencies
from wheelweld.building.steps.settings import Settings


class Steps:
    """Runs commands in `source`, which stands for the copy of a package."""

    def __init__(self, home):
        self.home, self.source = home, home / "source"
        self.source.mkdir(parents=True)
        shims.write_shims(str(home / "shims"), os.environ["PATH"], shims.launch_command())
        settings = Settings(
            store=str(home / "store"),
            journal=str(home / "journal"),
            busy=str(home / "busy"),
            shims=str(home / "shims"),
            tokens=[str(home / "core")],
            own_folders=[str(home), str(Path(steps.__file__).parent.parent)],
            cython_salt="",
            compiler_salt="",
            compile_flags=[],
            launcher=[],
            precompiled=str(home / "precompiled"),
        )
        path = f"{home / 'shims'}:{os.environ['PATH']}"
        self.variables = os.environ | settings.as_variables() | {"PATH": path}

    def shell(self, line, **variables):
        return self._journal_of(["sh", "-c", line], variables)

    def python(self, code):
        """Run a build script's line, with the hooks that the .pth file would attach."""
        imports = "import ctypes, glob, os, pathlib, socket, subprocess, sys"
        attach = f"sys.path.append({str(Path(steps.__file__).parent.parent)!r}); import steps"
        program = f"{imports}; {attach}; steps.attach()\n{code}"
        return self._journal_of([sys.executable, "-I", "-S", "-c", program], {})

    def outside(self, journal):
        return journal.outside([self.home], Dependencies({}, [], [], []), time.time_ns())

    def _journal_of(self, command, variables):
        (self.home / "journal").unlink(missing_ok=True)
        subprocess.run(command, cwd=self.source, env=self.variables | variables, check=True)
        return Journal.read(self.home / "journal", self.home / "store")
