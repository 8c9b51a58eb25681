"""A library that another wheel has is of use only if something leads the loader to it."""

import subprocess
import sys
import zipfile

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support.audits import PYD, SO, WINDOWS, elf, findings, make_wheel, pe
from support.tiny_c import SUFFIX, extension, library, needs_compiler
from wheelweld.checking.flow import check

pytestmark = needs_compiler

EXT, WIN_EXT = f"demo/_ext{SO}", f"demo/_ext{PYD}"
HERE = "cp{0}{1}-cp{0}{1}-linux_x86_64".format(*sys.version_info)
LOAD = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/{}/libk.so')"


@pytest.mark.parametrize(
    ("rpath", "own_init", "their_init", "is_found"),
    [
        (None, "", "", False),
        ("$ORIGIN/../base", "", "", False),
        ("$ORIGIN/../base/lib", "", "", True),
        (None, "import base", "", False),
        (None, "", LOAD.format("lib"), False),
        (None, "import base", LOAD.format("lib"), True),
        (None, LOAD.format("../base/lib"), "", True),
    ],
)
def test_the_verdict_is_that_of_the_real_loader(tmp_path, rpath, own_init, their_init, is_found):
    module = extension("demo.m", 13, links="k", rpath=rpath)
    ours = {"demo/__init__.py": own_init, f"demo/m{SUFFIX}": module}
    theirs = {"base/__init__.py": their_init, "base/lib/libk.so": library("k", 1)}
    wheel = make_wheel(tmp_path, ours, requires=["base"], tag=HERE)
    provider = make_wheel(tmp_path, theirs, name="base", tag=HERE)
    (report,) = check([wheel], against=[provider])
    said = f"needs libk.so, but no search path leads to base/lib/libk.so of {provider.name}"
    assert [finding.message for finding in report.findings] == ([] if is_found else [said])

    for path in (wheel, provider):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path)
    command = [sys.executable, "-S", "-c", "import demo.m"]
    assert (subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0) == is_found


def test_a_release_that_has_moved_its_library(tmp_path):
    wheel = make_wheel(tmp_path, {EXT: elf("libk.so", runpath="$ORIGIN/../base/lib")})
    old, new = (
        make_wheel(tmp_path, {f"base/{lib}/libk.so": elf(exports="")}, name="base", version=version)
        for lib, version in (("lib", "1"), ("lib64", "2"))
    )
    assert findings(wheel, against=[old]) == []
    assert findings(wheel, against=[old, new]) == [("missing-library", EXT)]


def test_a_requirement_that_loads_its_libraries_loads_what_they_need(tmp_path):
    files = {"demo/__init__.py": "import libraft; libraft.load_library()", EXT: elf("libk.so")}
    provider = make_wheel(tmp_path, {"base/libk.so": elf(exports="")}, name="base")
    assert findings(make_wheel(tmp_path, files, requires=["libraft"]), against=[provider]) == []


def test_nvidia_s_libraries_are_loaded_by_the_selector_torch_or_pathfinder(tmp_path):
    files = {"nvidia/cu13/lib/libnvrtc.so.13": elf(exports="")}
    against = [make_wheel(tmp_path, files, name="nvidia-cuda-nvrtc")]

    def wheel_with(init):
        return make_wheel(tmp_path, {"demo/__init__.py": init, EXT: elf("libnvrtc.so.13")})

    assert findings(wheel_with(""), against=against) == [("missing-library", EXT)]
    for init in ("import torch", "pathfinder.load_nvidia_dynamic_lib('nvrtc')"):
        assert findings(wheel_with(init), against=against) == []
    stamp = Stamp(13, "13.0", "13.0.0", "13.0.0", False, {}, {"libnvrtc.so.13": "nvrtc"})
    merged = merge([stamp_wheel(wheel_with(""), stamp, tmp_path / "stamped")], tmp_path / "dist")
    assert "missing-library" not in dict(findings(merged.wheel, against=against))


@pytest.mark.parametrize(
    ("own_init", "their_init", "is_found"),
    [
        ("import base", "", False),
        ("os.add_dll_directory(libs_dir)  # demo.libs", "", False),
        ("os.add_dll_directory(here / '../base/bin')", "", True),
        ("from base import f", "os.add_dll_directory(here / 'bin')", True),
    ],
)
def test_a_provider_s_dll_needs_its_folder_added(tmp_path, own_init, their_init, is_found):
    ours = {"demo/__init__.py": own_init, WIN_EXT: pe("k.dll f")}
    theirs = {"base/__init__.py": their_init, "base/bin/k.dll": pe(exports="f")}
    provider = make_wheel(tmp_path, theirs, name="base", tag=WINDOWS)
    found = findings(make_wheel(tmp_path, ours, tag=WINDOWS), against=[provider])
    assert found == ([] if is_found else [("missing-library", WIN_EXT)])
