import subprocess
import sys
import zipfile

import pytest

from support.audits import PYD, SO, WINDOWS, elf, findings, make_wheel, pe
from wheelweld.checking.flow import check

EXT, WIN_EXT = f"demo/_ext{SO}", f"demo/_ext{PYD}"
INIT = {"demo/__init__.py": ""}


def library(*needed, **options):
    return elf(*needed, exports="", **options)


def test_search_paths_that_do_not_start_at_origin(tmp_path):
    files = {
        f"demo/a/_ext{SO}": elf(rpath="/opt/conda/lib"),
        f"demo/b/_ext{SO}": elf(runpath="$ORIGIN:/usr/local/cuda/lib64"),
        f"demo/c/_ext{SO}": elf(runpath="build/lib"),
        f"demo/d/_ext{SO}": elf(runpath="${ORIGIN}"),
    }
    assert findings(make_wheel(tmp_path, files)) == [("absolute-rpath", f) for f in [*files][:3]]


def test_origin_paths_that_lead_nowhere(tmp_path):
    dead = ["lib", "../demo.libs", "../nowhere/lib", "../../../lib"]
    alive = ["..", "../../..", "data", "../nvidia/cu13/lib", "../torch/lib", "../libfriend/lib64"]
    files = {EXT: elf(runpath=":".join(f"$ORIGIN/{path}" for path in dead + alive))}
    files |= {**INIT, "demo/data/file": ""}
    (report,) = check([make_wheel(tmp_path, files, metadata=["Requires-Dist: libfriend-cu13"])])
    assert {finding.code for finding in report.findings} == {"dead-rpath"}
    folders = {finding.message.split()[7] for finding in report.findings}
    assert folders == {"demo/lib/,", "demo.libs/,", "nowhere/lib/,", "../../lib/,"}


LAYOUTS = {
    "reached": (
        lambda: {
            EXT: elf("liba.so", runpath="$ORIGIN/../demo.libs"),
            "demo.libs/liba.so": library(),
        },
        None,
    ),
    "no path": (lambda: {EXT: elf("liba.so"), "demo/liba.so": library()}, EXT),
    "not bundled": (lambda: {EXT: elf("liba.so", runpath="$ORIGIN")}, EXT),
    "renamed and lost": (lambda: {EXT: elf("libcudart-1a2b3c4d.so.13")}, EXT),
    "an RPATH is inherited": (
        lambda: {
            EXT: elf("liba.so", rpath="$ORIGIN"),
            "demo/liba.so": library("libb.so"),
            "demo/libb.so": library(),
        },
        None,
    ),
    "a RUNPATH is not": (
        lambda: {
            EXT: elf("liba.so", runpath="$ORIGIN"),
            "demo/liba.so": library("libb.so"),
            "demo/libb.so": library(),
        },
        "demo/liba.so",
    ),
    "already loaded": (
        lambda: {
            EXT: elf("liba.so", "libb.so", runpath="$ORIGIN"),
            "demo/liba.so": library("libb.so"),
            "demo/libb.so": library(),
        },
        None,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_verdict_is_that_of_the_real_loader(tmp_path, layout):
    files, culprit = LAYOUTS[layout]
    wheel = make_wheel(tmp_path, files())
    assert findings(wheel) == ([("missing-library", culprit)] if culprit else [])

    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    load = f"import _ctypes; _ctypes.dlopen({str(tmp_path / EXT)!r})"
    loaded = subprocess.run([sys.executable, "-S", "-c", load], capture_output=True)
    assert (loaded.returncode == 0) == (culprit is None)


def test_what_the_machine_or_the_package_itself_supplies(tmp_path):
    files = {
        "demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/liba.so')",
        "demo-1.0.data/platlib/demo/lib/liba.so": library(),
        EXT: elf("liba.so", "libc.so.6", "libcuda.so.1", "libnvrtc.so.13", "libtorch_cpu.so"),
    }
    assert findings(make_wheel(tmp_path, files)) == []


def test_an_unrepaired_wheel_may_need_anything_of_the_machine(tmp_path):
    assert (
        findings(make_wheel(tmp_path, {EXT: elf("liba.so")}, tag="cp311-cp311-linux_x86_64")) == []
    )


def test_a_path_into_a_sibling_is_trusted_until_the_sibling_is_there(tmp_path):
    files = {f"ns/user/_ext{SO}": elf("liba.so", runpath="$ORIGIN/../base/lib")}
    user = make_wheel(tmp_path, files, name="ns-user", metadata=["Requires-Dist: ns-base"])

    def codes_beside(*files):
        contents = {"ns/base/__init__.py": "", **dict.fromkeys(files, library())}
        report, _ = check([user, make_wheel(tmp_path, contents, name="ns-base")])
        return [finding.code for finding in report.findings]

    assert findings(user) == []
    assert codes_beside("ns/base/lib/liba.so") == []
    assert codes_beside("ns/base/lib/libb.so") == ["missing-library"]
    assert codes_beside() == ["dead-rpath", "missing-library"]


@pytest.mark.parametrize(
    ("requirement", "init", "missing"),
    [
        ("numpy", "", {"librmm.so", "liblogger.so"}),
        ("librmm-cu12", "", {"liblogger.so"}),
        ("librmm-cu12; extra == 'test'", "", {"librmm.so", "liblogger.so"}),
        ("librmm-cu12", "import librmm; librmm.load_library()", set()),
    ],
)
def test_a_library_of_a_requirement(tmp_path, requirement, init, missing):
    files = {f"demo/{n}/_ext{SO}": elf("librmm.so", "liblogger.so") for n in "abc"}
    wheel = make_wheel(tmp_path, files | {"demo/__init__.py": init}, requires=[requirement])
    (report,) = check([wheel])
    named = {found.message.split()[1].rstrip(","): found.files for found in report.findings}
    assert named == dict.fromkeys(missing, tuple(files))


def test_dll_imports_that_lead_nowhere(tmp_path):
    supplied = ["KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll", "nvcuda.dll", "torch_cpu.dll"]
    files = {
        WIN_EXT: pe("HELPER.dll f", *supplied),
        "demo/helper.dll": pe("libwinpthread-1.dll", exports="f"),
    }
    wheel = make_wheel(tmp_path, files, tag=WINDOWS)
    assert findings(wheel) == [("missing-library", "demo/helper.dll")]


def test_a_dll_that_the_package_preloads_under_another_case(tmp_path):
    files = {WIN_EXT: pe("VCOMP140.DLL f"), "demo/.libs/vcomp140.dll": pe(exports="f")}
    assert findings(make_wheel(tmp_path, files, tag=WINDOWS)) == [("missing-library", WIN_EXT)]
    files["demo/__init__.py"] = "WinDLL(join(here, '.libs', 'vcomp140.dll'))"
    assert findings(make_wheel(tmp_path, files, tag=WINDOWS)) == []


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("os.add_dll_directory(os.path.join(here, os.pardir, 'demo.libs'))", []),
        ("os.add_dll_directory(os.environ['CUDA_PATH'])", [("missing-library", WIN_EXT)]),
    ],
)
def test_a_bundled_dll_needs_its_folder_added(tmp_path, init, expected):
    files = {"demo/__init__.py": init, WIN_EXT: pe("a.dll f"), "demo.libs/a.dll": pe(exports="f")}
    assert findings(make_wheel(tmp_path, files, tag=WINDOWS)) == expected
