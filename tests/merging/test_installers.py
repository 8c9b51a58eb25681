"""Real installers and checkers accept a merged wheel."""

import hashlib
import io
import os
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin
from wheel.wheelfile import WheelFile

from merge_wheels import merge
from merge_wheels._read.verification import digest_text
from merge_wheels._write import archive as zip_writer
from support.cache import environment
from support.merging import SIMPLE, make_inputs, make_wheel, merged
from support.wheels import Executable, contents

needs_posix = pytest.mark.skipif(os.name != "posix", reason="checks POSIX modes and scripts")

FILES = {
    "pkg/__init__.py": "",
    "pkg/mod.py": "def main(): print(@MAJOR@)",
    "pkg/mod.pxd": "# @MAJOR@",
    "pkg/tool": Executable(b"#!/bin/sh\n"),
    "whole/__init__.py": "",
    "whole/data.txt": "@MAJOR@",
    "@DATA@/platlib/extra.py": "MAJOR = @MAJOR@",
    "@DATA@/scripts/script": Executable(b"#!python\nimport extra, whole; print(extra.MAJOR)"),
    "@DATA@/data/share/pkg/notes.txt": "same",
    "@INFO@/entry_points.txt": "[console_scripts]\nentry = pkg.mod:main\n",
}
METADATA = ["Description-Content-Type: text/markdown", "Requires-Dist: cuda-bindings>=12"]


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def tools():
    return environment("pip", "installer", "twine")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return merged(folder, FILES, tag="py3-none-any", metadata=METADATA).wheel


@pytest.fixture
def venv(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv"


def pip(venv, *arguments):
    return run(tools(), "-m", "pip", "--python", venv / "bin/python", *arguments)


def uv(venv, verb, *arguments):
    return run(find_uv_bin(), "--no-config", "pip", verb, "-p", venv / "bin/python", *arguments)


def use(venv):
    env = os.environ | {"WHEELWELD_CUDA_MAJOR": "12"}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": ""}
    assert run(venv / "bin/entry", env=env) == run(venv / "bin/script", env=env) == "12"
    assert (venv / "share/pkg/notes.txt").read_text() == "same"
    (package,) = venv.glob("lib/*/site-packages/pkg")
    assert os.access(package.with_suffix(".cu12") / "tool", os.X_OK)
    assert not os.access(package / "mod.py", os.X_OK)
    assert list(package.parent.glob("pkg.cu12/__pycache__/mod.*.pyc"))


@needs_posix
@pytest.mark.parametrize("installer", [pip, uv])
def test_installs_runs_and_uninstalls_leaving_nothing(wheel, venv, installer, monkeypatch):
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    installer(venv, "install", "--no-deps", "--no-index", wheel)
    use(venv)
    installer(venv, "uninstall", *(["-y"] if installer is pip else []), "pkg")
    left = {path.name for path in venv.glob("lib/*/site-packages/*")}
    # uv leaves the bytecode of top-level modules behind, whatever the wheel.
    assert left <= ({"__pycache__"} if installer is uv else set())
    assert not list(venv.glob("bin/entry")) + list(venv.glob("bin/script"))


@needs_posix
def test_pypa_installer(wheel, venv):
    (library,) = tools().parents[1].glob("lib/*/site-packages")
    command = venv / "bin/python", "-m", "installer", "--validate-record", "all", wheel
    run(*command, env=os.environ | {"PYTHONPATH": str(library)})
    use(venv)


@needs_posix
def test_twine_check(wheel):
    assert "PASSED" in run(tools(), "-m", "twine", "check", "--strict", wheel)


def test_wheel_unpack(wheel, tmp_path):
    run(sys.executable, "-m", "wheel", "unpack", wheel, "-d", tmp_path)
    assert (tmp_path / "pkg-1.0/whole.cu13/data.txt").read_text() == "13"


@needs_posix
@pytest.mark.parametrize(("wanted", "chosen"), [("pkg", "13.1.0"), ("pkg[cu12]", "12.9.4")])
def test_a_plain_install_brings_bindings_that_work(tmp_path, venv, wanted, chosen):
    """The bindings here are stand-ins, so that some can be too old and some too new."""
    for version in ("12.9.4", "13.0.0", "13.1.0", "14.0.0"):
        files = {"cuda/bindings/__init__.py": f"__version__ = {version!r}"}
        make_wheel(
            tmp_path / "out", files, name="cuda-bindings", version=version, tag="py3-none-any"
        )
    needs = {m: [f"Requires-Dist: cuda-bindings>={m}.0.3,<{m + 1}"] for m in (12, 13)}
    merged(tmp_path, tag="py3-none-any", metadata=needs)
    uv(venv, "install", "--no-index", "--no-cache", "-f", tmp_path / "out", wanted)
    code = "import pkg.mod, cuda.bindings as b; print(pkg.mod.MAJOR, b.__version__)"
    assert run(venv / "bin/python", "-c", code) == f"{chosen[:2]} {chosen}"


def test_zip64_records_are_read_and_written(tmp_path, monkeypatch):
    """With the thresholds lowered, small wheels use every Zip64 field."""
    expected = contents(merged(tmp_path / "plain").wheel)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 5)
        inputs = make_inputs(tmp_path)
    monkeypatch.setattr(zip_writer, "_ZIP64_FROM", 5)
    wheel = merge(inputs, tmp_path / "out").wheel
    assert all(b"PK\6\6" in path.read_bytes() for path in (*inputs, wheel))
    assert contents(wheel) == expected


@pytest.mark.tier("slow")
def test_zip64_at_full_size(tmp_path):
    """More than 65,535 members, and a member and offsets past 4 GiB."""
    block, count = bytes(2**24), 257
    hasher = hashlib.sha256()
    for _ in range(count):
        hasher.update(block)
    row = f"big.bin,{digest_text(hasher)},{count * len(block)}\n".encode()
    many = {f"pkg/many/{at}.txt": {12: ""} for at in range(66_000)}

    def list_big(members):
        return [*members[:-1], (members[-1][0], row + members[-1][1])]

    inputs = make_inputs(tmp_path, SIMPLE | many, tag="py3-none-any", entries={12: list_big})

    class Sparse(io.FileIO):
        def write(self, data):
            if data is not block:
                return super().write(data)
            self.truncate()  # the old directory lay here
            return self.seek(len(data), os.SEEK_CUR)

    with (
        Sparse(inputs[0], "r+") as file,
        zipfile.ZipFile(file, "a") as archive,
        archive.open("big.bin", "w", force_zip64=True) as big,
    ):
        for _ in range(count):
            big.write(block)
    wheel = merge(inputs, tmp_path / "out", compact=True).wheel
    inputs[0].unlink()
    with WheelFile(wheel) as result:
        assert len(result.namelist()) > 66_000
        assert result.getinfo("pkg/mod.cu13.py").header_offset > 2**32
        assert result.read("pkg/mod.cu13.py") == b"MAJOR = 13"
        assert result.getinfo("big.bin").file_size == count * len(block)
        assert result.testzip() is None
    wheel.unlink()
