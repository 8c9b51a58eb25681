"""A release builds from the sdist, and says so when that lacks what the build needs."""

import pytest

from support.projects import write
from support.wheels import make_sdist
from wheelweld.building.flow import Flow
from wheelweld.building.results import BuiltWheel
from wheelweld.cli import main
from wheelweld.config.project import load_package
from wheelweld.errors import WheelweldError
from wheelweld.releasing import sdists

WITHOUT_AN_SDIST = "or set sdist = false in [tool.wheelweld]"


@pytest.mark.parametrize(
    ("folder", "backend", "file"),
    [
        ("_build", "mine", "_build/mine.py"),
        (".", "mine:hooks", "mine.py"),
        ("./tools/", "mine.api", "tools/mine/api/__init__.py"),
    ],
)
def test_an_sdist_must_hold_its_own_build_backend(tmp_path, folder, backend, file):
    system = f"[build-system]\nbuild-backend = '{backend}'\nbackend-path = ['{folder}']"
    package = load_package(write(tmp_path / "demo", {"pyproject.toml": system, file: ""}))
    with pytest.raises(WheelweldError, match=f"the sdist, .* lacks {file}, which is") as raised:
        sdists.require_backend(package, tmp_path / "sdist")
    assert f"`include {file}`" in raised.value.fix
    assert WITHOUT_AN_SDIST in raised.value.fix
    sdists.require_backend(package, write(tmp_path / "sdist", {file: ""}))


@pytest.mark.parametrize(
    ("said", "lacked"),
    [
        ("No module named 'helper'", "_build/helper.py"),
        ("No module named 'tools.flags'", "tools/flags/__init__.py"),
        ("`backend-path` entry '_build' does not exist", "_build/helper.py"),
        ("No module named 'numpy'", None),
    ],
)
def test_a_module_or_folder_that_it_lacks_is_blamed(tmp_path, said, lacked):
    error = WheelweldError(said)
    sdists.blame(error, load_package(tmp_path), ["_build/helper.py", "tools/flags/__init__.py"])
    assert error.cause == (f"{said}\n  {sdists.lacking([lacked])}" if lacked else said)
    assert (WITHOUT_AN_SDIST in error.fix) == bool(lacked)


def test_a_name_that_only_the_sdist_tells_is_asked_for(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(root := write(tmp_path / "folder", {"setup.py": ""}))
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    built = BuiltWheel(load_package(root), make_sdist(tmp_path, name="demo"), ())
    monkeypatch.setattr(Flow, "run", lambda *_: [built])
    assert main(["release"]) == 1
    said, _, lines = capsys.readouterr().err.partition("beside its setup.py:\n")
    assert "builds demo, and a release must know that name beforehand" in said
    assert load_package(write(root, {"pyproject.toml": lines})).name == "demo"
