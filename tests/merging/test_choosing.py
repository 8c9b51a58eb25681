"""Which build loads beside which driver, torch, bindings and libraries. All are stand-ins."""

import shutil

import pytest
from packaging.metadata import Metadata

from merge_wheels import Stamp, merge, read_manifest, stamp_wheel
from support.machines import driver, install_torch
from support.merging import SIMPLE, Site, make_inputs, refusal
from support.projects import write
from support.tiny_c import SUFFIX, compile_library, extension, library, needs_compiler
from support.wheels import contents

pytestmark = needs_compiler

WHICH = "import pkg.mod; print(pkg.mod.MAJOR)"
CALL = "import pkg._ext as e; print(e.MAJOR, e.call())"
WARNINGS = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import pkg.mod, top
    for warning in caught: print(warning.category.__name__, warning.message)
"""


def blas(major):
    return f"libblas.so.{major}"


def blas_library(major, value):
    source = f"int blas_value(void) {{ return {value}; }}"
    return compile_library(source, f"-Wl,-soname,{blas(major)}")


def stamped(folder, files, *, bindings=False, links=False, **options):
    def stamp(major):
        floor = f"{major}.0.1" if bindings else None
        libraries = {blas(major): "cublas"} if links else {}
        return Stamp(major, f"{major}.5", floor, floor, libraries=libraries)

    wheels = zip((12, 13), make_inputs(folder, files, **options), strict=True)
    return [stamp_wheel(wheel, stamp(major), folder / f"stamped{major}") for major, wheel in wheels]


def installed(folder, wheel):
    return Site(folder / "site").install(wheel)


def requirements(wheel):
    metadata = Metadata.from_email(contents(wheel)["pkg-1.0.dist-info/METADATA"])
    return list(map(str, metadata.requires_dist or ())), metadata.provides_extra


@pytest.fixture(scope="module")
def free(tmp_path_factory):
    """A wheel that needs no bindings."""
    folder = tmp_path_factory.mktemp("free")
    return merge(stamped(folder, SIMPLE | {"top.py": "# @MAJOR@"}), folder / "out").wheel


@pytest.fixture(scope="module")
def bound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bound")
    files = SIMPLE | {"top.py": "# @MAJOR@"}
    return merge(stamped(folder, files, bindings=True), folder / "out").wheel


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


def test_a_wheel_without_bindings_requires_none(free):
    assert requirements(free) == ([], ["cu12", "cu13"])
    assert read_manifest(free).floors == {12: None, 13: None}


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings", "expected"),
    [
        (None, None, None, "13"),
        ("12.2", None, None, "12"),
        ("13.0", None, None, "13"),
        ("14.1", None, None, "13"),
        ("13.0", "12.6", None, "12"),
        (None, "12.6", None, "12"),
        ("13.0", None, 12, "12"),
        ("13.0", "12.6", 13, "12"),
        ("13.0", "11.8", 12, "12"),
        ("12.8", "13.0", 13, "12"),
        ("13.0", None, "14.0.0", "13"),
    ],
)
def test_the_machine_picks(tmp_path, free, cuda, torch, bindings, expected):
    site = installed(tmp_path, free)
    install_torch(site.folder, torch)
    code = f"import sys, warnings; warnings.simplefilter('error'); {WHICH}\n"
    code += "assert 'torch' not in sys.modules"
    assert site.run(bindings, code, env=driver(tmp_path, cuda)) == expected


def test_installed_bindings_are_not_imported(tmp_path, free):
    site = installed(tmp_path, free)
    (site.folder / "cuda/bindings").mkdir(parents=True)
    (site.folder / "cuda/bindings/__init__.py").write_text("raise SystemExit(1)")
    (site.folder / "cuda_bindings-12.9.4.dist-info").mkdir()
    assert site.run(None, WHICH, env=driver(tmp_path, "13.0")) == "12"


def test_the_toolkit_that_an_extra_installed_ranks_above_the_newest_build(tmp_path, free):
    site = installed(tmp_path, free)
    (site.folder / "nvidia").mkdir()
    assert site.run(None, WHICH) == "13"
    (site.folder / "cuda_toolkit-12.9.2.0.dist-info").mkdir()
    assert site.run(None, WHICH) == "12"
    install_torch(site.folder, "13.0")
    assert site.run(None, WHICH) == "13"


def test_the_toolkits_stub_is_no_driver(tmp_path, free):
    assert installed(tmp_path, free).run(None, WHICH, env=driver(tmp_path, "12.0", 34)) == "13"


def test_the_variable_overrides_everything(tmp_path, free):
    site = installed(tmp_path, free)
    install_torch(site.folder, "12.6")
    env = driver(tmp_path, "12.8") | {"WHEELWELD_CUDA_MAJOR": "13"}
    assert site.run(12, WHICH, env=env) == "13"


def test_a_driver_too_old_for_any_build(tmp_path, free):
    printed = installed(tmp_path, free).run(None, WARNINGS, env=driver(tmp_path, "11.8"))
    assert "supports only CUDA 11.8" in printed
    assert "Update the driver to one for CUDA 12" in printed


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings", "trouble", "cure"),
    [
        ("12.8", None, 13, "error 35", 'pip install "cuda-bindings>=12.0.1,<13"'),
        ("12.8", "12.6", 13, "error 35", 'pip install "cuda-bindings>=12.0.1,<13"'),
        ("13.0", "12.6", 13, "torch is built for CUDA 12.6", '"cuda-bindings>=12.0.1,<13"'),
        (None, "13.0", 12, "torch is built for CUDA 13.0", '"cuda-bindings>=13.0.1,<14"'),
        ("13.0", "11.8", 12, "torch is built for CUDA 11.8", "Install a torch for CUDA 12"),
    ],
)
def test_contradicted_bindings_warn_once(tmp_path, bound, cuda, torch, bindings, trouble, cure):
    site = installed(tmp_path, bound)
    install_torch(site.folder, torch)
    printed = site.run(bindings, f"    import torch{WARNINGS}", env=driver(tmp_path, cuda))
    assert printed.count("CudaMismatchWarning") == 1
    assert printed.count("pip install") <= 1
    for part in (f"its CUDA {bindings} build", trouble, cure, "python -m _wheelweld_pkg"):
        assert part in printed


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings"),
    [(None, None, 13), ("13.0", None, 12), ("13.0", "13.0", 13), ("12.8", "13.0", 12)],
)
def test_no_warning_where_other_bindings_would_not_help(tmp_path, bound, cuda, torch, bindings):
    site = installed(tmp_path, bound)
    install_torch(site.folder, torch)
    assert site.run(bindings, f"    import torch{WARNINGS}", env=driver(tmp_path, cuda)) == ""


def test_the_warning_comes_when_torch_is_imported_second_and_not_before(tmp_path, bound):
    site = installed(tmp_path, bound)
    install_torch(site.folder, "12.6")
    code = WARNINGS.replace("top", "importlib.util; importlib.util.find_spec('torch')")
    assert site.run(13, code) == ""
    printed = site.run(13, WARNINGS.replace("top", "torch, top"))
    assert printed.count("CudaMismatchWarning") == 1
    assert "torch is built for CUDA 12.6" in printed


@pytest.mark.parametrize(
    ("gpus", "torch", "expected"),
    [
        ("70", None, "12"),
        ("70", "13.0", "12"),
        ("75", None, "13"),
        ("61,90", None, "12"),
        ("61,90", "13.0", "13"),
    ],
)
def test_a_build_is_picked_that_has_code_for_the_gpus(tmp_path, free, gpus, torch, expected):
    site = installed(tmp_path, free)
    install_torch(site.folder, torch)
    code = f"import warnings; warnings.simplefilter('error'); {WHICH}"
    assert site.run(None, code, env=driver(tmp_path, "13.0", gpus=gpus)) == expected


def test_bindings_with_no_code_for_the_gpu_warn(tmp_path, bound):
    printed = installed(tmp_path, bound).run(13, WARNINGS, env=driver(tmp_path, "13.0", gpus="70"))
    assert "no code for this machine's GPU, of compute capability 7.0" in printed
    assert '"cuda-bindings>=12.0.1,<13"' in printed


@pytest.mark.parametrize(("cuda", "bindings"), [("13.0", 12), ("13.1", 13), ("12.8", 12)])
def test_the_gpus_are_not_asked_where_that_cannot_matter(tmp_path, free, bound, cuda, bindings):
    for name, wheel in {"free": free, "bound": bound}.items():
        site = Site(tmp_path / name).install(wheel)
        assert site.run(bindings, WHICH, env=driver(tmp_path, cuda, gpus="0")) == str(bindings)


def other_wheel(tmp_path, majors=(12, 13), *, floor=False, files=()):
    inputs = make_inputs(
        tmp_path / "o", {"other.py": "MAJOR = @MAJOR@", **dict(files)}, majors, name="other"
    )
    bindings = [f"{major}.0.1" if floor else None for major in majors]
    stamps = (Stamp(m, f"{m}.5", b, b) for m, b in zip(majors, bindings, strict=True))
    wheels = [stamp_wheel(w, s, tmp_path / s.toolkit) for w, s in zip(inputs, stamps, strict=True)]
    return merge(wheels, tmp_path / "o/out").wheel


def majors_and_warnings(site, first, second, bindings=None):
    code = f"import {first} as a, {second} as b; print(a.MAJOR, b.MAJOR)"
    done = site.command(bindings, "-c", code)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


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


def test_a_wheel_with_no_build_of_that_major_says_so(tmp_path, free):
    only_12 = other_wheel(
        tmp_path, [12], files={"other.py": None, "other.so": extension("other", 12)}
    )
    site = installed(tmp_path, free).install(only_12)
    assert majors_and_warnings(site, "other", "pkg.mod") == ("12 12", "")
    assert "Set WHEELWELD_CUDA_MAJOR=12" in majors_and_warnings(site, "pkg.mod", "other")[1]


def test_bindings_that_are_in_use_rank_above_a_torch_of_another_major(tmp_path, free):
    site = installed(tmp_path, free)
    install_torch(site.folder, "13.0")
    (site.folder / "cuda/bindings").mkdir(parents=True)
    (site.folder / "cuda/bindings/__init__.py").write_text("__version__ = '12.9.4'")
    (site.folder / "cuda_bindings-12.9.4.dist-info").mkdir()
    assert site.run(None, WHICH) == "13"
    assert site.run(None, f"import cuda.bindings; {WHICH}") == "12"
    site.install(other_wheel(tmp_path, floor=True))
    assert majors_and_warnings(site, "pkg.mod", "other") == ("12 12", "")


def test_a_torch_extension_keeps_to_torchs_major(tmp_path, bound):
    linked = {"other.libs/libuser.so": library("user", 0, "-Wl,--no-as-needed", links="c10")}
    site = installed(tmp_path, bound).install(other_wheel(tmp_path, files=linked))
    install_torch(site.folder, "13.0")
    majors, said = majors_and_warnings(site, "pkg.mod", "other", bindings=12)
    assert majors == "12 13"
    assert '"cuda-bindings==13.*"' in said


def test_the_warning_can_be_filtered(tmp_path, bound):
    site, env = installed(tmp_path, bound), driver(tmp_path, "12.8")
    assert "driver" in site.command(13, "-c", WHICH, env=env).stderr
    quiet = "import warnings, _wheelweld_pkg as w; warnings.simplefilter('ignore', w.{}); " + WHICH
    done = site.command(13, "-c", quiet.format("CudaMismatchWarning"), env=env)
    assert (done.stdout, done.stderr) == ("13\n", "")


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


def test_builds_must_agree_on_the_bindings(tmp_path):
    wheels = stamped(tmp_path / "a", SIMPLE)[0], stamped(tmp_path / "b", SIMPLE, bindings=True)[1]
    assert "is stamped as needing no cuda-bindings" in refusal(wheels, tmp_path)


@pytest.mark.parametrize(
    "own",
    [
        ['cuda-bindings==12.*; extra == "cu12"', 'cuda-bindings==13.*; extra == "cu13"'],
        ['cuda-bindings; extra == "cu12"', 'cuda-python[all]>=13; extra == "cu13"'],
        ['cuda-bindings; extra == "gpu"', 'numpy; extra == "cu13"'],
    ],
)
def test_no_extra_admits_bindings_that_the_selector_refuses(tmp_path, own):
    lines = [f"Requires-Dist: {line}" for line in own]
    wheel = merge(stamped(tmp_path, SIMPLE, bindings=True, metadata=lines), tmp_path / "out").wheel
    needs = Metadata.from_email(contents(wheel)["pkg-1.0.dist-info/METADATA"]).requires_dist

    def admitted(extra):
        applying = [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
        ranges = [need.specifier for need in applying if need.name == "cuda-bindings"]
        versions = ["11.8.0", "12.0.0", "12.0.1", "13.0.0", "13.0.1", "14.0.0"]
        return [v for v in versions if all(v in range_ for range_ in ranges)] if ranges else None

    assert admitted("") is None
    assert (admitted("cu12"), admitted("cu13")) == (["12.0.1"], ["13.0.1"])
    assert admitted("gpu") in (None, ["12.0.1", "13.0.1"])
