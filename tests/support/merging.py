"""Small wheels made to order, and folders to run them in."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest

from merge_wheels import MergeError, merge
from support import wheels
from support.wheels import contents

MAJORS = (12, 13)
TAG = "py3-none-linux_x86_64"
# The least that makes two inputs differ.
SIMPLE = {"pkg/__init__.py": "", "pkg/mod.py": "MAJOR = @MAJOR@"}

make_wheel = partial(wheels.make_wheel, name="pkg", tag=TAG)


def make_inputs(folder, files=SIMPLE, majors=MAJORS, **options):
    """One wheel in `cuNN/` for each major.

    A file or an option may be a dict by major or a function of it, and text may hold `@MAJOR@`.
    """

    def pick(value, major):
        value = value(major) if callable(value) else value
        value = value.get(major) if isinstance(value, dict) else value
        return dedent(value).replace("@MAJOR@", str(major)) if isinstance(value, str) else value

    return [
        make_wheel(
            folder / f"cu{major}",
            {path: pick(value, major) for path, value in files.items()},
            **{key: pick(value, major) for key, value in options.items()},
        )
        for major in majors
    ]


def merged(folder, files=SIMPLE, majors=MAJORS, compact=False, **options):
    return merge(make_inputs(folder, files, majors, **options), folder / "out", compact=compact)


def refusal(inputs, folder, **options):
    """The message of a merge that must be refused with nothing written."""
    with pytest.raises(MergeError) as caught:
        merge(inputs, folder / "refused", **options)
    assert not (folder / "refused").exists()
    return str(caught.value)


@dataclass
class Site:
    """A site-packages folder. Its cuda.bindings is a stand-in that only has a version."""

    folder: Path
    python: str = sys.executable

    def install(self, *files):
        for wheel in files:
            for name, data in contents(wheel).items():
                parts = name.split("/")
                if parts[0].endswith(".data") and parts[1] in ("purelib", "platlib"):
                    parts = parts[2:]
                target = self.folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data)
        return self

    def environment(self, bindings):
        """`bindings` is a major, a version or None."""
        path = [self.folder]
        if bindings is not None:
            version = f"{bindings}.9.9" if isinstance(bindings, int) else bindings
            path.append(self.folder.parent / f"bindings-{version}")
            if not path[1].exists():
                (path[1] / "cuda/bindings").mkdir(parents=True)
                (path[1] / "cuda/bindings/__init__.py").write_text(f"__version__ = {version!r}")
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": "",
            "WHEELWELD_CUDA_MAJOR": "",
        }

    def command(self, bindings, *arguments, env=None):
        environment = self.environment(bindings) | (env or {})
        command = [self.python, "-S", "-W", "error::ImportWarning", *arguments]
        return subprocess.run(
            command,
            env=environment,
            cwd=self.folder.parent,
            text=True,
            capture_output=True,
            timeout=60,
        )

    def run(self, bindings, code, env=None):
        """What `code` prints. It must succeed."""
        done = self.command(bindings, "-c", dedent(code), env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


class Trial:
    """A project installed from each major's own wheel, and from the merged one."""

    def __init__(
        self, folder, files, majors=MAJORS, python=sys.executable, compact=False, **options
    ):
        self.inputs = make_inputs(folder, files, majors, **options)
        self.result = merge(self.inputs, folder / "out", compact=compact)
        self.names = set(contents(self.result.wheel))
        self.merged = Site(folder / "merged", python).install(self.result.wheel)
        other = merge(self.inputs, folder / "other-out", compact=not compact)
        self.other_layout = Site(folder / "other-layout", python).install(other.wheel)
        self.plain = {
            major: Site(folder / f"plain{major}", python).install(wheel)
            for major, wheel in zip(majors, self.inputs, strict=True)
        }

    def install(self, wheel, plain=None):
        """Another wheel, into every site. `plain` are its builds, for the unmerged sites."""
        for site in (self.merged, self.other_layout):
            site.install(wheel)
        for site, own in zip(self.plain.values(), plain or [wheel] * len(self.plain), strict=True):
            site.install(own)

    def check(self, code, expected):
        """`code` prints `expected` under each major, unmerged and in both layouts."""
        for major, plain in self.plain.items():
            wanted = expected[major] if isinstance(expected, dict) else expected
            wanted = wanted.replace("@MAJOR@", str(major))
            for site in (plain, self.merged, self.other_layout):
                printed = site.run(major, code)
                assert printed == wanted, f"{site.folder.name} under {major} printed {printed!r}"
