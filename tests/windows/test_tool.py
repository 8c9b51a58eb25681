"""wheelweld itself, run by a Windows Python."""

import json
import zipfile

import pytest

from merge_wheels import merge
from support import wine
from support.audits import PYD, make_wheel, pe
from wheelweld.cli import main

pytestmark = pytest.mark.tier("wine")

PYPROJECT = """
[build-system]
requires = ["flit-core>=3.12"]
build-backend = "flit_core.buildapi"

[project]
name = "demo"
version = "1.0"
description = "Pure Python"
requires-python = ">=3.11"
"""


def test_merge_gives_the_same_bytes_as_on_linux(wheelweld, tmp_path):
    inputs = [
        make_wheel(
            tmp_path / "in püt" / f"cu{major}",
            {"demo/__init__.py": "", f"demo/_ext{PYD}": pe(f"nvrtc64_{major}0_0.dll")},
            tag=wine.TAG,
        )
        for major in (12, 13)
    ]
    wheelweld("merge", *inputs, "-o", "out")
    on_linux = merge(inputs, tmp_path / "linux").wheel
    assert (tmp_path / "out" / on_linux.name).read_bytes() == on_linux.read_bytes()
    assert f"{on_linux.name} (CUDA 12, 13): ok" in wheelweld("check", "out\\*.whl").stdout


def test_check_reports_what_it_does_on_linux(wheelweld, tmp_path, monkeypatch, capsys):
    files = {f"demo/模块{PYD}": pe("MSVCP140.dll"), f"demo/_cut{PYD}": pe()[:600], "demo/a.py": "1"}
    wheel = make_wheel(tmp_path, files, tag=wine.TAG, edit=lambda m: m.update({"demo/a.py": b"2"}))
    done = wheelweld("check", wheel.name, check=False)
    monkeypatch.chdir(tmp_path)
    assert done.returncode == main(["check", wheel.name]) == 1
    assert done.stdout == capsys.readouterr().out
    assert all(code in done.stdout for code in ("bad-record", "bad-binary", "bare-msvcp"))


def test_matrix_lists_the_same_jobs_as_on_linux(wheelweld, pytestconfig, monkeypatch, capsys):
    command = ["matrix", "--workflow", "nightly", "--format", "json"]
    jobs = json.loads(wheelweld(*command, cwd=pytestconfig.rootpath).stdout)
    monkeypatch.chdir(pytestconfig.rootpath)
    assert main(command) == 0
    assert jobs["include"]
    assert jobs == json.loads(capsys.readouterr().out)


def test_a_pure_package_is_built_each_time_as_nothing_can_observe(wheelweld, tmp_path):
    package = tmp_path / "my package"
    package.mkdir()
    (package / "pyproject.toml").write_text(PYPROJECT)

    def build(source):
        (package / "demo.py").write_text(source)
        progress = wheelweld("build", package, "-o", "out").stderr
        with zipfile.ZipFile(tmp_path / "out/demo-1.0-py3-none-any.whl") as archive:
            assert archive.read("demo.py").decode() == source
        return progress

    assert "first build" in build("a = 1")
    assert "the last build could not be observed" in build("a = 1")
    assert "demo.py changed" in build("a = 2")
    assert {len(folder.name) for folder in tmp_path.glob("cache/*/builds/*/")} == {8}  # for MSVC
    assert ": ok" in wheelweld("check", "out").stdout
    wheelweld("clean")
    assert not list((tmp_path / "cache").rglob("demo.py"))
