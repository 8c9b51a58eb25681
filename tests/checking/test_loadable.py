"""Each verdict is compared with what the real loader and the real import do."""

import subprocess
import sys
import zipfile

import pytest

from support.audits import PYD, SO, elf, findings, make_wheel, pe
from support.cache import conda_env
from support.tiny_c import SUFFIX, extension, library, needs_compiler
from wheelweld.checking import system
from wheelweld.checking.flow import check

pytestmark = needs_compiler

PYTHON = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
EXT, ABI3 = f"demo/m{SUFFIX}", "demo/m.abi3.so"


def import_error(wheel, python=sys.executable):
    site = wheel.with_suffix("")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    done = subprocess.run(
        [python, "-Sc", "import demo.m"], cwd=site, capture_output=True, text=True
    )
    return done.stderr


def linked(**options):
    return extension("demo.m", 1, links="k", rpath="$ORIGIN", **options)


def for_aarch64(binary):
    return binary[:18] + (183).to_bytes(2, "little") + binary[20:]


CASES = {
    "sound": (lambda: {EXT: linked(), "demo/libk.so": library("k", 1)}, None),
    "a library for another machine": (
        lambda: {EXT: linked(), "demo/libk.so": for_aarch64(library("k", 1))},
        ("bad-binary", "demo/libk.so"),
    ),
    "a renamed module": (lambda: {EXT: extension("demo.old", 1)}, ("missing-init", EXT)),
    "an init function under a mangled name": (
        lambda: {EXT: extension("demo.m", 1, "-DPyInit_m=f")},
        ("missing-init", EXT),
    ),
    "no module at all": (lambda: {EXT: library("k", 1)}, ("missing-init", EXT)),
    "a package that is a module": (
        lambda: {f"demo/m/__init__{SUFFIX}": extension("demo.m", 1)},
        None,
    ),
    "a symbol with no source": (
        lambda: {EXT: extension("demo.m", 1, "-DCALLS=forgotten")},
        ("missing-symbol", EXT),
    ),
    "a symbol that the bundled library lacks": (
        lambda: {EXT: linked(), "demo/libk.so": elf(exports="other", soname="libk.so")},
        ("missing-symbol", EXT),
    ),
    "a symbol of libm, which Python has loaded": (
        lambda: {EXT: extension("demo.m", 1, "-DCALLS=fegetround")},
        None,
    ),
    "a symbol of a library that is loaded for all": (
        lambda: {
            "demo/__init__.py": "import ctypes; ctypes.CDLL('demo/libk.so', ctypes.RTLD_GLOBAL)",
            "demo/libk.so": library("k", 1),
            EXT: extension("demo.m", 1, "-DCALLS=k_value"),
        },
        None,
    ),
    "a library for ctypes, named as a module": (
        lambda: {
            "demo/m.py": "import ctypes; ctypes.CDLL('demo/_k.abi3.so')",
            "demo/_k.abi3.so": library("k", 1),
        },
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_wheel_has_a_finding_if_and_only_if_it_fails_to_import(tmp_path, case):
    files, finding = CASES[case]
    wheel = make_wheel(tmp_path, files(), tag=f"{PYTHON}-linux_x86_64")
    assert findings(wheel) == ([finding] if finding else [])
    assert bool(import_error(wheel)) == bool(finding)


def test_the_driver_accounts_only_for_its_own_symbols(tmp_path):
    (report,) = check(
        [make_wheel(tmp_path, {f"_ext{SO}": elf("libcuda.so.1", imports="cuInit f")})]
    )
    assert [finding.message for finding in report.findings] == [
        "needs f, which nothing that it links exports"
    ]


@pytest.mark.parametrize(
    ("platform", "fits"),
    [
        ("manylinux_2_34_x86_64", True),
        ("manylinux_2_99_x86_64", True),
        ("linux_x86_64", True),
        ("manylinux_2_33_x86_64", False),
        ("manylinux2014_x86_64", False),
        ("manylinux_2_28_x86_64.manylinux_2_34_x86_64", False),
        ("musllinux_1_2_x86_64", False),
    ],
)
def test_a_library_that_needs_glibc_2_34(tmp_path, platform, fits):
    files = {"demo/libk.so": needing("libc.so.6", "GLIBC_2.34", tmp_path)}
    found = findings(make_wheel(tmp_path, files, tag=f"py3-none-{platform}"))
    assert found == ([] if fits else [("newer-system", "demo/libk.so")])


@pytest.mark.parametrize(
    ("version", "loads"), [("GLIBCXX_3.4.22", True), ("GLIBCXX_3.4.99", False)]
)
def test_the_loader_refuses_a_version_that_the_system_lacks(tmp_path, version, loads):
    files = {
        "demo/libk.so": needing("libstdc++.so.6", version, tmp_path),
        "demo/m.py": "import ctypes; ctypes.CDLL('demo/libk.so')",
    }
    wheel = make_wheel(tmp_path, files, tag="py3-none-manylinux_2_28_x86_64")
    assert (findings(wheel) == []) == loads
    assert (f"`{version}' not found" not in import_error(wheel)) == loads


def needing(soname, version, folder):
    """A library that was linked on a system whose `soname` has `version`."""
    (folder / "versions").write_text(f"{version} {{ global: f; }};")
    gcc = ["gcc", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-xnone", "-o"]
    stand_in = [*gcc, "system.so", f"-Wl,-soname,{soname},--version-script=versions"]
    subprocess.run(stand_in, input=b"void f(void) {}", cwd=folder, check=True)
    source = b"void f(void); void g(void) { f(); }"
    subprocess.run([*gcc, "k.so", "system.so"], input=source, cwd=folder, check=True)
    return (folder / "k.so").read_bytes()


def test_what_the_repair_tools_leave_to_the_system():
    assert all(map(system.is_system_library, ["libz.so.1", "WINSPOOL.DRV", "python313t.dll"]))
    assert not any(map(system.is_system_library, ["libgomp.so.1", "MSVCP140.dll", "zlib1.dll"]))


def calling(symbol):
    return {ABI3: extension("demo.m", 1, "-DPy_LIMITED_API=0x030a0000", f"-DCALLS={symbol}")}


@pytest.mark.parametrize(
    ("tag", "symbol", "metadata", "is_stable"),
    [
        ("cp310-abi3", "PyType_GetName", [], False),
        ("cp311-abi3", "PyType_GetName", [], True),
        ("cp310-abi3", "PyType_GetName", ["Requires-Python: >=3.11"], True),
        ("cp311-abi3", "_PyLong_Sign", [], False),
        ("cp311-cp311", "_PyLong_Sign", [], True),
    ],
)
def test_the_stable_abi(tmp_path, tag, symbol, metadata, is_stable):
    wheel = make_wheel(tmp_path, calling(symbol), tag=f"{tag}-linux_x86_64", metadata=metadata)
    assert findings(wheel) == ([] if is_stable else [("unstable-abi", ABI3)])


@pytest.mark.tier("slow")
@pytest.mark.parametrize(("symbol", "imports"), [("PyType_GetName", False), ("getpid", True)])
def test_the_python_of_the_tag_agrees(tmp_path, symbol, imports):
    wheel = make_wheel(tmp_path, calling(symbol), tag="cp310-abi3-linux_x86_64")
    assert (findings(wheel) == []) == imports
    assert (not import_error(wheel, conda_env("python", "python=3.10") / "bin/python")) == imports


def test_an_abi3_module_on_windows_links_the_dll_of_every_python(tmp_path):
    files = {
        "a/_ext.pyd": pe("python3.dll PyErr_Clear"),
        "b/_ext.pyd": pe("python311.dll PyErr_Clear"),
        "b/c/_ext.pyd": pe("python3.dll PyErr_GetRaisedException"),
        f"a/_ext{PYD}": pe("python311.dll _PyLong_Sign"),
    }
    found = findings(make_wheel(tmp_path, files, tag="cp311-abi3-win_amd64"))
    assert found == [("unstable-abi", "b/_ext.pyd"), ("unstable-abi", "b/c/_ext.pyd")]
