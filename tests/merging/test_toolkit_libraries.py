"""How the toolkit's libraries are required, found and loaded. All are stand-ins."""

import shutil

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support.machines import driver, install_torch
from support.merging import SIMPLE, make_inputs
from support.projects import write
from support.selecting import (
    WHICH,
    blas,
    installed,
    majors_and_warnings,
    other_wheel,
    requirements,
    stamped,
)
from support.tiny_c import SUFFIX, compile_library, extension, library, needs_compiler

pytestmark = needs_compiler

CALL = "import pkg._ext as e; print(e.MAJOR, e.call())"


def blas_library(major, value):
    source = f"int blas_value(void) {{ return {value}; }}"
    return compile_library(source, f"-Wl,-soname,{blas(major)}")


@pytest.fixture(scope="module")
def linking(tmp_path_factory):
    """`_ext` links a toolkit library, and `_deep` does through a library of the wheel."""
    folder = tmp_path_factory.mktemp("linking")

    def linked(major):
        (folder / blas(major)).write_bytes(blas_library(major, 0))
        return "-Wl,--no-as-needed", "-xnone", str(folder / blas(major))

    def own(major):
        source = "int blas_value(void); int own_value(void) { return blas_value(); }"
        return compile_library(source, f"-Wl,-soname,libown{major}.so", *linked(major))

    def deep(major):
        (folder / f"libown{major}.so").write_bytes(own(major))
        flags = "-DCALLS=own_value", "-xnone", str(folder / f"libown{major}.so")
        return extension("pkg._deep", major, *flags, rpath="$ORIGIN/../pkg.libs")

    files = SIMPLE | {
        f"pkg/_ext{SUFFIX}": lambda m: extension("pkg._ext", m, "-DCALLS=blas_value", *linked(m)),
        f"pkg/_deep{SUFFIX}": deep,
        **{f"pkg.libs/libown{major}.so": {major: own(major)} for major in (12, 13)},
    }
    return merge(stamped(folder, files, links=True), folder / "out").wheel


def provide(folder, major, value):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / blas(major)).write_bytes(blas_library(major, value))
    return str(folder)


def nvidias_wheel(site, major):
    provide(site.folder / "nvidia" / {12: "cublas", 13: "cu13"}[major] / "lib", major, 100 + major)


def test_a_wheel_follows_the_one_before_it_or_says_that_it_cannot(tmp_path, linking):
    site = installed(tmp_path, linking).install(other_wheel(tmp_path))
    nvidias_wheel(site, 12)
    assert majors_and_warnings(site, "pkg._ext", "other") == ("12 12", "")
    majors, said = majors_and_warnings(site, "other", "pkg._ext")
    assert majors == "13 12"
    assert "but other has loaded its CUDA 13 build" in said
    assert 'pip install "pkg[cu13]"' in said
    nvidias_wheel(site, 13)
    assert majors_and_warnings(site, "other", "pkg._ext") == ("13 13", "")


def test_linked_libraries_become_each_majors_extra(linking):
    assert requirements(linking)[0] == [
        'cuda-toolkit[cublas]==12.*; extra == "cu12"',
        'cuda-toolkit[cublas]==13.*; extra == "cu13"',
    ]


@pytest.mark.parametrize(("present", "major"), [([12], 12), ([13], 13), ([12, 13], 13)])
@pytest.mark.parametrize("module", ["_ext", "_deep"])
def test_the_libraries_pick_and_are_loaded(tmp_path, linking, present, major, module):
    site = installed(tmp_path, linking)
    for other in present:
        nvidias_wheel(site, other)
    code = CALL.replace("_ext", module) + "; print(open('/proc/self/maps').read())"
    printed = site.run(None, code, env=driver(tmp_path, "13.0"))
    assert printed.startswith(f"{major} 1{major}\n")
    assert blas(25 - major) not in printed


def test_the_systems_toolkit_serves_after_nvidias_wheels(tmp_path, linking):
    site = installed(tmp_path, linking)
    provide(tmp_path / "toolkit/lib64", 12, 1)
    env = driver(tmp_path, "13.0") | {"CUDA_PATH": str(tmp_path / "toolkit")}
    assert site.run(None, CALL, env=env) == "12 1"
    env["LD_LIBRARY_PATH"] += ":" + provide(tmp_path / "system", 12, 2)
    assert site.run(None, CALL, env=env) == "12 2"
    nvidias_wheel(site, 12)
    assert site.run(None, CALL, env=env) == "12 112"
    loaded = f"import ctypes; ctypes.CDLL({str(tmp_path / 'toolkit/lib64' / blas(12))!r}); {CALL}"
    assert site.run(None, loaded, env=env) == "12 1"


def test_a_library_that_needs_another_of_nvidias_wheels(tmp_path, linking):
    site = installed(tmp_path, linking)
    other = site.folder / "nvidia/nvjitlink/lib/libx.so"
    other.parent.mkdir(parents=True)
    other.write_bytes(library("x", 7))
    source = "int x_value(void); int blas_value(void) { return x_value(); }"
    needy = compile_library(source, f"-Wl,-soname,{blas(12)}", "-xnone", str(other))
    nvidias_wheel(site, 12)
    (site.folder / "nvidia/cublas/lib" / blas(12)).write_bytes(needy)
    assert site.run(None, CALL, env=driver(tmp_path, None)) == "12 7"


def test_an_older_toolkit_on_the_search_path_does_not_mix_with_nvidias_wheel(tmp_path, linking):
    site, folder = installed(tmp_path, linking), tmp_path / "site/nvidia/cublas/lib"
    write(tmp_path, {folder / "libx.so": library("x", 7), "old/libx.so": library("x", 1)})
    source = "int x_value(void); int blas_value(void) { return x_value(); }"
    flags = f"-Wl,-soname,{blas(12)},--enable-new-dtags,-rpath,$ORIGIN", "-xnone"
    (folder / blas(12)).write_bytes(compile_library(source, *flags, str(folder / "libx.so")))
    assert site.run(None, CALL, env={"LD_LIBRARY_PATH": str(tmp_path / "old")}) == "12 7"


def test_a_library_that_ties_a_binary_to_its_minor_is_required_from_it(tmp_path):
    libraries = {"libnvJitLink.so.12": "nvjitlink", "libcublas.so.12": "cublas"}
    (wheel,) = make_inputs(tmp_path, majors=[12])
    wheel = stamp_wheel(wheel, Stamp(12, "12.9", None, None, libraries=libraries), tmp_path)
    assert requirements(merge([wheel], tmp_path / "out").wheel)[0] == [
        'cuda-toolkit[cublas]==12.*; extra == "cu12"',
        'cuda-toolkit[nvjitlink]<13,>=12.9; extra == "cu12"',
    ]


@pytest.mark.parametrize("module", ["_ext", "_deep"])
def test_only_the_modules_that_miss_a_library_fail(tmp_path, linking, module):
    site, env = installed(tmp_path, linking), driver(tmp_path, "12.8")
    nvidias_wheel(site, 13)
    assert site.run(None, WHICH, env=env) == "12"
    error = site.command(None, "-c", f"import pkg.{module}", env=env).stderr
    assert f"pkg.{module} needs libblas.so.12 of CUDA 12" in error
    assert 'pip install "pkg[cu12]"' in error


def test_the_report(tmp_path, linking):
    site = installed(tmp_path, linking)
    install_torch(site.folder, "12.6")
    nvidias_wheel(site, 12)
    report = site.command(13, "-m", "_wheelweld_pkg", env=driver(tmp_path, "13.0"))
    lines = [" ".join(line.split()) for line in report.stdout.splitlines()]
    assert lines[0] == f"pkg 1.0 in {site.folder}"
    assert lines[3:] == [
        "Builds",
        "CUDA 12: built against CUDA 12.5; needs no cuda-bindings; links libblas.so.12",
        "CUDA 13: built against CUDA 13.5; needs no cuda-bindings; links libblas.so.13",
        "",
        "Found",
        "driver supports CUDA 13.0",
        "cuda-bindings 13.9.9",
        "torch installed, for CUDA 12.6",
        "WHEELWELD_CUDA_MAJOR not set",
        f"libblas.so.12 {site.folder}/nvidia/cublas/lib/libblas.so.12",
        "libblas.so.13 not found",
        "",
        "Picks the CUDA 12 build, because torch is built for CUDA 12.6.",
    ]
    shutil.rmtree(site.folder / "nvidia")
    assert 'pip install "pkg[cu12]"' in site.command(13, "-m", "_wheelweld_pkg").stdout
