"""A package that looks at its own folder sees what its major's own wheel had there."""

import random
import zipfile

import pytest

from merge_wheels import merge
from support.merging import Site, Trial, make_inputs, make_wheel, refusal
from support.tiny_c import SUFFIX, extension, library, needs_compiler, program

FOLDER = "os.path.dirname(pkg.__file__)"
EXTENSIONS = "(m.ExtensionFileLoader, m.EXTENSION_SUFFIXES)"
IMPORTS = "import ctypes, glob, importlib.machinery as m, importlib.util, os, pkg"


def binary(major):
    return extension("pkg._C", major, "-DCALLS=x_value", links="x", rpath="$ORIGIN")


FILES = {
    "pkg/__init__.py": "",
    f"pkg/_C{SUFFIX}": binary,
    "pkg/libx.so": lambda major: library("x", major),
    "pkg/k12.cubin": {12: ""},
    "pkg/k13.cubin": {13: ""},
}


def same_as_unmerged(trial, code):
    """What `code` prints under each major."""
    printed = {major: trial.merged.run(major, code) for major in trial.plain}
    assert printed == {major: site.run(major, code) for major, site in trial.plain.items()}
    return printed


@needs_compiler
@pytest.mark.parametrize("majors", [(12, 13), (13,)])
@pytest.mark.parametrize(
    "path",
    [
        f"glob.glob({FOLDER} + '/_C*.so')[-1]",
        "importlib.util.find_spec('pkg._C').origin",
        f"m.FileFinder({FOLDER}, {EXTENSIONS}).find_spec('_C').origin",
    ],
    ids=["glob", "find_spec", "FileFinder"],
)
def test_a_binary_that_is_loaded_by_its_path(tmp_path, path, majors):
    files = {
        "pkg/__init__.py": "",
        f"pkg/_C{SUFFIX}": lambda m: library("x", m, "-Wl,--defsym=PyInit__C=x_value"),
    }
    code = f"{IMPORTS}; print(ctypes.CDLL({path}).x_value())"
    assert same_as_unmerged(Trial(tmp_path, files, majors), code) == {m: str(m) for m in majors}


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(FILES, marks=needs_compiler),
        {"pkg/__init__.py": "", "pkg/only.txt": {13: ""}, "top.py": "# @MAJOR@"},
        pytest.param(
            {
                "pkg/__init__.py": "",
                f"pkg/_C{SUFFIX}": lambda _: extension(
                    "pkg._C", 0, links="x", rpath="$ORIGIN/../pkg.libs"
                ),
                "pkg.libs/libx.so": lambda major: library("x", major),
            },
            marks=needs_compiler,
        ),
    ],
    ids=["binaries", "a file of one major", "a library beside the package"],
)
def test_the_names_in_the_folder(tmp_path, files):
    code = f"{IMPORTS}; print(sorted(set(os.listdir({FOLDER})) - {{'__pycache__'}}))"
    same_as_unmerged(Trial(tmp_path, files), code)


@pytest.fixture(scope="module")
def unchosen(tmp_path_factory):
    files = FILES | {
        "pkg/__init__.py": "import os\nTEXT = open(os.path.dirname(__file__) + '/same.txt').read()",
        "pkg/same.txt": "same",
        "pkg/sub/__init__.py": "",
        "pkg/sub/same.py": "from pkg import TEXT",
        "pkg/differs.py": "MAJOR = @MAJOR@",
        "pkg/only.py": {12: ""},
        "pkg/_same.so": extension("pkg._same", 0),
        "pkg/_links.so": extension("pkg._links", 0, links="x", rpath="$ORIGIN"),
    }
    return Trial(tmp_path_factory.mktemp("trial"), files).merged


def test_a_data_file_needs_a_choice_only_if_it_differs(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/same.txt": "same", "pkg/own.txt": "@MAJOR@"}
    site = Trial(tmp_path, files).merged
    read = f"{IMPORTS}; print(open({FOLDER} + '/%s.txt').read())"
    assert (site.run("14.0", read % "same"), site.run(12, read % "own")) == ("same", "12")
    assert "ImportError: pkg has builds" in site.command("14.0", "-c", read % "own").stderr


@needs_compiler
def test_what_is_the_same_imports_where_no_build_can_be_chosen(unchosen):
    code = "import pkg._same, pkg.sub.same; print(pkg.sub.same.TEXT, pkg._same.MAJOR)"
    assert unchosen.run(None, code) == "same 0"


@needs_compiler
@pytest.mark.parametrize(
    "code",
    [
        "import pkg.differs",
        "import pkg.only",
        "import pkg._C",
        "import pkg._links",
        f"ctypes.CDLL({FOLDER} + '/libx.so')",
        f"open({FOLDER} + '/k13.cubin')",
    ],
)
def test_and_nothing_of_one_major_is_used_there(unchosen, code):
    said = unchosen.command("14.0", "-c", f"{IMPORTS}; {code}").stderr
    assert "ImportError: pkg has builds for CUDA 12 and 13, but the installed" in said


@needs_compiler
def test_a_build_that_can_be_chosen_later_is_used(unchosen):
    later = f"{IMPORTS}; os.environ['WHEELWELD_CUDA_MAJOR'] = '12'"
    assert unchosen.run(None, f"{later}; from pkg import _C; print(_C.call())") == "12"
    said = unchosen.command(None, "-c", f"{later}; ctypes.CDLL({FOLDER} + '/libx.so')").stderr
    assert "was imported before its CUDA 12 build could be chosen" in said


@needs_compiler
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("name", ["pkg._m", "_m", "ns._m"])
def test_a_file_of_the_older_distribution_does_not_outrank_ours(tmp_path, name, compact):
    path = name.replace(".", "/") + SUFFIX
    old = make_wheel(tmp_path, {"pkg/__init__.py": "", path: extension(name, 1)}, name="pkg_cu12")
    files = {"pkg/__init__.py": "", path: lambda major: extension(name, major)}
    inputs = make_inputs(tmp_path, files, name=lambda major: f"pkg_cu{major}", version="2.0")
    result = merge(inputs, tmp_path / "out", name="pkg", compact=compact)
    site = Site(tmp_path / "site").install(old, result.wheel)
    assert site.run(13, f"import {name} as m; print(m.MAJOR, hasattr(m, '__path__'))") == "13 False"
    assert any("should uninstall pkg" in note for note in result.notes)


@needs_compiler
def test_what_only_the_compact_layout_can_hold_is_refused_with_that_fix(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/m.py": "# @MAJOR@", "pkg/libx.so": library("x", 1)}
    files |= {"pkg/tool": program("x", "$ORIGIN/../pkg"), "_v.abi3.so": "@MAJOR@"}
    inputs = make_inputs(tmp_path, files)
    assert "`compact = true`" in refusal(inputs, tmp_path)
    assert merge(inputs, tmp_path / "out", compact=True).wheel.exists()


def test_neither_headers_nor_a_large_module_make_it_much_larger_than_its_inputs(tmp_path):
    noise = random.Random(0).randbytes(10**6)
    table = "".join(f"def generated_{n}(a):\n    return a + {n}\n" for n in range(10_000))
    files = {"pkg/__init__.py": "", "pkg/include/a.h": noise, "pkg/t.py": f"{table}M = @MAJOR@"}
    inputs = make_inputs(tmp_path, files)
    assert all(zipfile.ZipFile(wheel).getinfo("pkg/t.py").compress_type for wheel in inputs)
    size = merge(inputs, tmp_path / "out").wheel.stat().st_size
    assert size < 1.1 * sum(wheel.stat().st_size for wheel in inputs)
