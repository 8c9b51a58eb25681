"""Real delvewheel, on DLLs that have tables and a linker's version but no code."""

import os

import pefile
import pytest

from support.audits import PYD, WINDOWS, make_wheel, pe
from support.wheels import contents
from wheelweld.building.repair import repair_wheel
from wheelweld.errors import WheelweldError


def linked_by(minor, content):
    image = pefile.PE(data=content)
    image.OPTIONAL_HEADER.MajorLinkerVersion, image.OPTIONAL_HEADER.MinorLinkerVersion = 14, minor
    return bytes(image.write())


@pytest.fixture
def repair(tmp_path, monkeypatch):
    """Repairs an extension of MSVC 14.44, with runtimes of these versions on PATH."""

    def repair(*minors):
        folders = [tmp_path / str(minor) for minor in minors]
        for minor, folder in zip(minors, folders, strict=True):
            folder.mkdir()
            (folder / "msvcp140.dll").write_bytes(linked_by(minor, pe(exports="something")))
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
        files = {"demo/__init__.py": "", f"demo/_ext{PYD}": linked_by(44, pe("MSVCP140.dll"))}
        return contents(repair_wheel(make_wheel(tmp_path, files, tag=WINDOWS), tmp_path / "out"))

    return repair


def test_the_newest_is_bundled_and_not_the_first(repair):
    (bundled,) = (data for name, data in repair(16, 40, 29).items() if "msvcp140" in name)
    assert pefile.PE(data=bundled).OPTIONAL_HEADER.MinorLinkerVersion == 40


def test_one_that_is_too_old_is_refused(repair):
    with pytest.raises(WheelweldError, match=r"of MSVC 14\.39, too old for demo/_ext.* 14\.44"):
        repair(39)
