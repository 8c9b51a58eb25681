"""After any sequence of changes and accidents, a build gives the bytes that a clean one gives."""

import contextlib
import os
import random
import re
import shutil
import signal
import time

import pytest

from support.cache import conda_env
from support.projects import PROJECTS, Wheelweld, copy_project, write
from support.watching import watching

MODULE = "demo/m0.pyx"
# With the floors stated, no build spends time on finding them.
VERSIONS = """
    cuda:
      12: {toolkit: 12.9.1, bindings-floor: 12.9.0}
      13: {toolkit: 13.5.1, bindings-floor: 13.5.0}
    """


def with_number(name, number):
    """A file of the project, with another number in place of the 1000 that each one holds."""
    text = (PROJECTS / "every-input" / name).read_text()
    assert "1000" in text
    return text.replace("1000", str(number))


class Contributor:
    """Each method is one thing that may happen between two builds."""

    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.wheelweld = Wheelweld(folder / "incremental")
        self.project = copy_project(folder / "project", "every-input")
        write(self.project, {"ci/versions.yml": VERSIONS})
        self.earlier = []
        self.outside = write(folder / "outside", {"number": "0"})
        self.cuda, self.python, self.env = ["13"], [], {"OUTSIDE": str(self.outside)}
        self.point_link_elsewhere()

    def build(self, wheelweld):
        return wheelweld.build(self.project, *self.python, cuda=self.cuda, env=self.env)

    def edit_pyx(self):
        self._edit(f"demo/{self._some_module().name}", MODULE)

    def edit_pxd(self):
        self._edit("demo/shared.pxd")

    def edit_pxi(self):
        self._edit("demo/text.pxi")

    def edit_header(self):
        self._edit("demo/numbers.h")

    def edit_setup(self):
        self._edit("setup.py")

    def edit_precompiled_header(self):
        self._edit("demo/precompiled_part.h")

    def shadow_header_above_its_folder(self):
        write(self.project, {"climbed.h": with_number("defaults/climbed.h", self._number())})

    def point_link_elsewhere(self):
        number, link = self._number(), self.outside / "current-headers"
        write(self.outside, {f"{number}/linked.h": f"#define LINKED {number}"})
        link.unlink(missing_ok=True)
        link.symlink_to(str(number))

    def edit_file_that_setup_reads(self):
        write(self.outside, {"number": str(self._number())})

    def upgrade_generator(self):
        for _ in range(2):
            self.build(self.wheelweld)
            write(self.outside, {"generator": f"#!/bin/sh\necho {self._number()}"})
            (self.outside / "generator").chmod(0o755)

    def save_outside_header_during_a_build(self):
        self.edit_header()
        build = self._start()
        while build.poll() is None:
            write(self.outside, {"next.h": f"#define LINKED {time.monotonic_ns() % 10**6}"})
            os.replace(self.outside / "next.h", self.outside / "current-headers/linked.h")
            time.sleep(0.3)
        build.communicate()

    def add_module(self):
        write(self.project, {f"demo/m{self._number()}.pyx": with_number(MODULE, self._number())})

    def delete_module(self):
        doomed = self._some_module()
        if len(list(self.project.glob("demo/m*.pyx"))) == 1:
            self.add_module()
        doomed.unlink()

    def rename_module(self):
        self._some_module().rename(self.project / f"demo/m{self._number()}.pyx")

    def restore_older_file(self):
        if not self.earlier:
            self.edit_header()
            self.build(self.wheelweld)
        path, text = self.random.choice(self.earlier)
        path.write_text(text)
        os.utime(path, (10**9, 10**9))

    def change_flags(self):
        flags = f"-O0 -DFROM_FLAGS={self._number()}"
        self.env |= {"CFLAGS": flags, "CXXFLAGS": flags}

    def change_bindings(self):
        pins = {"13.5": "13.5.0", "12.9": "12.9.4"}
        constraints = self.project.parent / "constraints.txt"
        self.cuda = [self.random.choice(sorted(pins))]
        self.build(self.wheelweld)
        constraints.write_text(f"cuda-bindings=={pins[self.cuda[0]]}")
        self.env["UV_CONSTRAINT"] = str(constraints)

    def go_12_13_12(self):
        self.env.pop("UV_CONSTRAINT", None)
        for self.cuda in (["12"], ["13"]):
            self.build(self.wheelweld)
        self.cuda = ["12"]

    def switch_python(self):
        other = ["--python", conda_env("python-3.13", "python=3.13") / "bin/python"]
        self.python = [] if self.python else other
        self.env |= {"CC": "gcc", "CXX": "g++"}

    def kill_everything_half_way(self):
        self._kill(os.killpg)

    def kill_wheelweld_and_leave_its_backend(self):
        self._kill(os.kill)
        self.edit_pxd()

    def build_twice_at_once(self):
        self.edit_pxi()
        builds = [self._start(), self._start()]
        outputs = [build.communicate() for build in builds]
        assert [build.returncode for build in builds] == [0, 0], outputs

    def _kill(self, kill):
        self.edit_pxd()
        build = self._start(start_new_session=True)
        while not (line := build.stderr.readline()).startswith("demo"):
            assert line, "the build ended before it began"
        time.sleep(self.random.uniform(0.1, 2))
        with contextlib.suppress(ProcessLookupError):
            kill(build.pid, signal.SIGKILL)
        build.communicate()

    def _start(self, **options):
        arguments = ["-o", self.project.parent / "dist", *self.python, "--cuda", *self.cuda]
        return self.wheelweld.start("build", self.project, *arguments, env=self.env, **options)

    def _edit(self, name, template=None):
        self.earlier.append((self.project / name, (self.project / name).read_text()))
        write(self.project, {name: with_number(template or name, self._number())})

    def _some_module(self):
        return self.random.choice(sorted(self.project.glob("demo/m*.pyx")))

    def _number(self):
        return self.random.randrange(1, 10**6)


EVENTS = [name for name in vars(Contributor) if not name.startswith("_") and name != "build"]


def play(folder, seed, events, with_cython=True):
    contributor = Contributor(folder, seed)
    for module in [] if with_cython else [*contributor.project.glob("demo/*.pyx")]:
        module.unlink()
    contributor.build(contributor.wheelweld)
    for done, event in enumerate(events, 1):
        getattr(contributor, event)()
        incremental = contributor.build(contributor.wheelweld)
        clean = contributor.build(Wheelweld(folder / "clean"))
        assert clean.reason == "first build"
        assert incremental.members() == clean.members(), events[:done]
        assert incremental.wheel.read_bytes() == clean.wheel.read_bytes(), events[:done]
        shutil.rmtree(folder / "clean")


@pytest.mark.tier("slow")
@pytest.mark.seeded
def test_every_event_in_a_random_order(tmp_path, seed):
    play(tmp_path, seed, random.Random(seed).sample(EVENTS, len(EVENTS)))


def test_a_short_random_sequence(tmp_path):
    # These need neither Cython nor another Python, which keeps the builds short.
    events = [event for event in EVENTS if "header" in event or "link" in event or "setup" in event]
    play(tmp_path, 7, random.Random(7).sample(events, 2), with_cython=False)


@pytest.mark.tier("slow")
@pytest.mark.seeded
def test_random_edits_that_are_watched_or_patched(tmp_path, seed):
    """With four modules Python.h is precompiled. A new module needs the backend, from a worker."""
    chance, project = random.Random(seed), copy_project(tmp_path / "project", "edit-loop")
    write(project, {"demo/third.pyx": "value = 1000", "demo/fourth.pyx": "value = 1000"})
    watched, patched = Wheelweld(tmp_path / "watched"), Wheelweld(tmp_path / "patched")
    names = ["first.pyx", "second.pyx", "shared.pxd", "numbers.h", "__init__.py"]
    saves = [[name] for name in (*names, "read_by_setup.txt", "new.pyx")] + [names[:3]]
    chance.shuffle(saves)
    command = ["build", project, "--dev", "--json", "--cuda", "13", "-o", tmp_path / "dist"]
    with watching(watched, *command) as rounds:
        rounds.built()
        for done, saved in enumerate(saves, 1):
            for file in (project / "demo" / name for name in saved):
                text = file.read_text() if file.exists() else "value = 1000"
                file.write_text(re.sub(r"\d{4}", str(chance.randrange(1000, 9999)), text))
            wheels = [rounds.built().wheel, patched.build(project, "--dev").wheel]
            if done % 4 == 0:  # a clean build costs as much as all the rounds before it
                wheels.append(Wheelweld(tmp_path / f"clean{done}").build(project, "--dev").wheel)
            assert len({wheel.read_bytes() for wheel in wheels}) == 1, saves[:done]
