"""The observer and the steps with no backend around them, which makes a case take a moment."""

import os
import subprocess
import sys
from pathlib import Path

import wheelweld
from wheelweld import memos
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.observed_inputs import ObservedInputs
from wheelweld.buildcache.step_store import stored_steps
from wheelweld.buildhooks.compiler import shims
from wheelweld.buildhooks.mirror import Layout
from wheelweld.buildhooks.settings import CacheSettings, Settings
from wheelweld.building.journal import Journal
from wheelweld.config.project import load_package
from wheelweld.sources.snapshot import Snapshot, take_snapshot

TOOLS = str(Path(wheelweld.__file__).parents[1])


class Steps:
    """Runs commands in `source`, which stands for the copy of a package."""

    def __init__(self, home):
        self.home, self.source = home, home / "source"
        self.source.mkdir(parents=True)
        self.snapshot = Snapshot(load_package(self.source), self.source, {})
        no_checkout = Layout(str(self.source), str(home / "absent"), 0)
        memos.save(home / "mirror.json", [no_checkout, self.snapshot.mirror_rules()])
        shims.write_shims(str(home / "shims"), os.environ["PATH"], shims.launch_command())
        self.settings = Settings(
            journal=str(home / "journal"),
            busy=str(home / "busy"),
            shims=str(home / "shims"),
            job_slots=[str(home / "job")],
            compile_flags=[],
            own_folder=str(home),
            copy=f"{self.source}/",
            mirror=str(home / "mirror.json"),
            cache=CacheSettings(
                store=str(home / "steps"),
                cython_salt="",
                compiler_salt="",
                precompiled=str(home / "precompiled"),
            ),
        )
        self.variables = os.environ | {"PATH": f"{home / 'shims'}:{os.environ['PATH']}"}

    def copy(self, package):
        """From now on, run in a copy of this package that a mirror fills."""
        self.snapshot, top = take_snapshot(load_package(package)), self.home / "source"
        self.source, rules = self.snapshot.copy_to(top), self.home / "mirror.json"
        memos.save(rules, [self.snapshot.layout(top), self.snapshot.mirror_rules()])
        return self

    def shell(self, line, **variables):
        return self.python(f"os.execvp('sh', ['sh', '-c', {line!r}])", **variables)

    def python(self, code, **variables):
        """Run a build script's line, with the hooks that the .pth file would attach."""
        imports = "import ctypes, glob, os, pathlib, socket, subprocess, sys, threading"
        attach = f"sys.path.append({TOOLS!r}); from wheelweld.buildhooks import startup"
        program = f"{imports}; {attach}; startup.start_observer(); startup.attach()\n{code}"
        (self.home / "journal").unlink(missing_ok=True)
        self.printed = subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", program],
            cwd=self.source,
            env=self.variables | self.settings.as_variables() | variables,
            text=True,
            timeout=100,
        )
        return Journal.read(self.home / "journal")

    def observed(self, journal):
        build_dir = CachedBuildDir(self.home, self.home)
        steps = stored_steps(journal, build_dir.steps)
        return ObservedInputs.of(journal, steps, self.snapshot, build_dir, [TOOLS])

    def outside(self, journal):
        return self.observed(journal).outside
