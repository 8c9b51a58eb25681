"""Real shared libraries are found as in each major's own wheel, or the merge is refused."""

import pytest

from merge_wheels import read_manifest
from support.merging import Trial, make_inputs, make_wheel, refusal
from support.tiny_c import SUFFIX, extension, library, needs_compiler, program

pytestmark = needs_compiler

CALL = "import pkg._ext as e; print(e.call())"
OLD_RPATH = "-Wl,--disable-new-dtags"


def project(rpath, *flags, differs=True, links="x"):
    def module(major):
        return extension("pkg._ext", major if differs else 0, *flags, links=links, rpath=rpath)

    return {
        "pkg/__init__.py": "",
        "pkg/m.py": "# @MAJOR@",
        "_other.so": other,
        f"pkg/_ext{SUFFIX}": module,
    }


def other(major):
    """Something compiled has to differ, or the inputs are refused as stale."""
    return extension("_other", major)


def own(major):
    return library("x", major)


@pytest.mark.parametrize("extension_differs", [True, False])
@pytest.mark.parametrize("library_differs", [True, False])
@pytest.mark.parametrize(
    ("rpath", "folder"),
    [
        ("$ORIGIN", "pkg"),
        ("${ORIGIN}/lib", "pkg/lib"),
        ("$ORIGIN/../pkg/lib", "pkg/lib"),
        ("/nowhere:$ORIGIN/../pkg.libs", "pkg.libs"),
    ],
)
def test_origin_paths(tmp_path, rpath, folder, library_differs, extension_differs):
    files = project(rpath, differs=extension_differs)
    files[f"{folder}/libx.so"] = own if library_differs else library("x", 7)
    trial = Trial(tmp_path, files, compact=True)
    trial.check(CALL, "@MAJOR@" if library_differs else "7")
    needs_help = library_differs and "../" in rpath
    assert bool(read_manifest(trial.result.wheel).preloads[12]) == needs_help
    assert (f"{folder}/libx.so" in trial.names) != library_differs


def test_an_identical_library_follows_its_package(tmp_path):
    files = project("$ORIGIN/../pkg") | {"pkg/libx.so": library("x", 7), "pkg/data": "@MAJOR@"}
    Trial(tmp_path, files).check(CALL, "7")


def test_hashed_libraries_stay_where_they_are(tmp_path):
    files = {
        "pkg/__init__.py": "",
        f"pkg/_ext{SUFFIX}": lambda m: extension(
            "pkg._ext", m, links=f"x{m}", rpath="$ORIGIN/../pkg.libs"
        ),
        "pkg.libs/libx12.so": {12: library("x12", 12)},
        "pkg.libs/libx13.so": {13: library("x13", 13)},
    }
    trial = Trial(tmp_path, files)
    trial.check(CALL, "@MAJOR@")
    assert {"pkg.libs/libx12.so", "pkg.libs/libx13.so"} < trial.names


@pytest.mark.parametrize(("flags", "rpath"), [((), "$ORIGIN"), ((OLD_RPATH,), None)])
def test_an_identical_library_that_needs_a_differing_one(tmp_path, flags, rpath):
    files = project("$ORIGIN/../pkg.libs", *flags, links="outer") | {
        "pkg.libs/libouter.so": library("outer", 100, links="x", rpath=rpath),
        "pkg.libs/libx.so": own,
    }
    trial = Trial(tmp_path, files)
    trial.check(CALL, "1@MAJOR@")
    assert read_manifest(trial.result.wheel).preloads[13] == ("pkg.libs/libx.cu13.so",)


def test_a_library_loaded_first_keeps_what_it_found_by_inheritance(tmp_path):
    files = project("$ORIGIN/../pkg.libs", OLD_RPATH, links="outer") | {
        "pkg.libs/libouter.so": lambda major: library("outer", major, links="x"),
        "pkg.libs/libx.so": library("x", 100),
    }
    Trial(tmp_path, files).check(CALL, "1@MAJOR@")


def test_a_top_level_extension_reaches_into_a_doubled_package(tmp_path):
    files = {
        f"_top{SUFFIX}": extension("_top", 0, links="x", rpath="$ORIGIN/pkg"),
        "pkg/__init__.py": "",
        "pkg/libx.so": own,
    }
    Trial(tmp_path, files).check("import _top; print(_top.call())", "@MAJOR@")


def test_nothing_is_loaded_before_it_is_needed(tmp_path):
    trial = Trial(tmp_path, project("$ORIGIN/../pkg.libs") | {"pkg.libs/libx.so": own})
    trial.check("import pkg.m; print('libx' in open('/proc/self/maps').read())", "False")


@pytest.mark.parametrize("name", ["libx.so", "libx.so.1", f"libx{SUFFIX}"])
def test_a_library_loaded_by_its_path(tmp_path, name):
    loader = (
        f"import ctypes, os\nx = ctypes.CDLL(os.path.join(os.path.dirname(__file__), {name!r}))"
    )
    trial = Trial(tmp_path, {"pkg/__init__.py": loader, f"pkg/{name}": own})
    trial.check("import pkg; print(pkg.x.x_value())", "@MAJOR@")


def test_a_library_loaded_by_its_path_finds_a_differing_one(tmp_path):
    files = {
        "pkg/__init__.py": "import ctypes\nouter = ctypes.CDLL(__path__[0] + '/libouter.so')",
        "pkg/libouter.so": library("outer", 100, links="x", rpath="$ORIGIN/../pkg.libs"),
        "pkg.libs/libx.so": own,
    }
    Trial(tmp_path, files).check("import pkg; print(pkg.outer.outer_value())", "1@MAJOR@")


def test_an_extension_that_another_links_to(tmp_path):
    def both(major):
        return library("x", major, "-Wl,--defsym=PyInit_libx=x_value")

    trial = Trial(tmp_path, project("$ORIGIN") | {"pkg/libx.so": both})
    trial.check(CALL, "@MAJOR@")


@pytest.mark.parametrize("extension_differs", [True, False])
@pytest.mark.parametrize("kind", ["same", "same in a doubled package", "differs"])
def test_a_sibling_wheel(tmp_path, kind, extension_differs):
    files = {
        "sib/__init__.py": "",
        "sib/_other.so": other,
        "sib/lib/libx.so": own if kind == "differs" else library("x", 7),
        "sib/data": "@MAJOR@" if "doubled" in kind else "",
    }
    sibling = Trial(tmp_path / "sibling", files, name="sib", compact=True)
    trial = Trial(tmp_path, project("$ORIGIN/../sib/lib", differs=extension_differs))
    trial.install(sibling.result.wheel, sibling.inputs)
    trial.check(CALL, "@MAJOR@" if kind == "differs" else "7")


def test_a_library_that_cannot_load_is_an_import_error(tmp_path):
    files = project("$ORIGIN/../pkg.libs")
    files["pkg.libs/libx.so"] = lambda major: library("x", major, links="absent")
    error = Trial(tmp_path, files).merged.command(12, "-c", CALL).stderr.splitlines()[-1]
    assert error.startswith("ImportError: pkg._ext needs")
    assert "libabsent.so" in error


def test_tables_beyond_the_first_chunk_are_read(tmp_path):
    def far_apart(major):
        flags = "-Wl,-z,max-page-size=0x200000", "-Wl,-z,separate-code"
        return extension("pkg._ext", major, *flags, links="x", rpath="$ORIGIN/../pkg.libs")

    assert len(far_apart(12)) > 2**21
    files = {"pkg/__init__.py": "", f"pkg/_ext{SUFFIX}": far_apart, "pkg.libs/libx.so": own}
    Trial(tmp_path, files).check(CALL, "@MAJOR@")


def test_refuses_a_library_with_no_soname(tmp_path):
    files = project("$ORIGIN/../pkg.libs")
    files["pkg.libs/libx.so"] = lambda major: library("x", major, soname=False)
    inputs = make_inputs(tmp_path, files)
    message = refusal(inputs, tmp_path)
    assert "-Wl,-soname,libx.so" in message
    assert all(f"{wheel}: pkg.libs/libx.so" in message for wheel in inputs)


def test_refuses_a_library_that_nothing_links_to(tmp_path):
    inputs = make_inputs(tmp_path, {"pkg/__init__.py": "", "pkg.libs/libx.so": own})
    assert "linked to by nothing" in refusal(inputs, tmp_path)


def test_refuses_a_program_that_would_lose_its_library(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/tool": program("x", "$ORIGIN/../pkg"), "pkg/libx.so": own}
    assert "pkg/tool would not find" in refusal(make_inputs(tmp_path, files), tmp_path)


@pytest.mark.parametrize("path", ["$ORIGIN/libx.so", "$ORIGIN/../pkg/libx.so"])
def test_a_dependency_that_is_named_by_its_path(tmp_path, path):
    placeholder = "x" * (len(path) - len("lib.so"))

    def module(major):
        data = extension("pkg._ext", major, links=placeholder)
        return data.replace(f"lib{placeholder}.so".encode(), path.encode())

    files = {"pkg/__init__.py": "", f"pkg/_ext{SUFFIX}": module}
    files["pkg/libx.so"] = lambda major: library(placeholder, major)
    if ".." in path:
        assert "must be loaded ahead of" in refusal(make_inputs(tmp_path, files), tmp_path)
    else:
        Trial(tmp_path, files).check(CALL, "@MAJOR@")


@pytest.mark.parametrize("folder", ["pkg", "pkg.libs"])
@pytest.mark.parametrize("own_copy", [None, "pkg/lib"])
def test_refuses_an_rpath_that_meets_another_majors_library_first(tmp_path, folder, own_copy):
    files = project(f"$ORIGIN/../{folder}:$ORIGIN/lib:$ORIGIN/../dep/lib")
    files[f"{folder}/libx.so"] = {13: own(13)}
    files |= {f"{own_copy}/libx.so": {12: own(12)}} if own_copy else {}
    old, new = make_inputs(tmp_path, files)
    wanted = f"{old}: pkg/_ext{SUFFIX} would load another major's library, {new}: {folder}/libx.so"
    assert wanted in refusal([old, new], tmp_path, compact=True)
    if folder == "pkg.libs":
        assert wanted in refusal([old, new], tmp_path)


@pytest.mark.parametrize("doubled", [False, True])
def test_another_majors_library_out_of_the_way(tmp_path, doubled):
    files = project("$ORIGIN:$ORIGIN/lib" if doubled else "$ORIGIN/lib:$ORIGIN")
    files |= {"pkg/libx.so": {13: own(13)}, "pkg/data": "@MAJOR@" if doubled else ""}
    files["pkg/lib/libx.so"] = own(12)
    Trial(tmp_path, files).check(CALL, "@MAJOR@" if doubled else "12")


@pytest.mark.parametrize("outside", ["$ORIGIN/../nvidia/lib", "/opt/cuda/lib"])
def test_refuses_a_library_that_would_lose_an_inherited_folder(tmp_path, outside):
    files = project(f"$ORIGIN/../pkg.libs:{outside}", OLD_RPATH)
    files["pkg.libs/libx.so"] = lambda major: library("x", major, links="rt12")
    message = refusal(make_inputs(tmp_path, files), tmp_path)
    assert f"look for librt12.so in {outside.removeprefix('$ORIGIN/../')}/" in message


def test_a_library_loaded_first_reaches_another_wheel_by_its_own_rpath(tmp_path):
    outside = "$ORIGIN/../nvidia/lib"
    files = project(f"$ORIGIN/../pkg.libs:{outside}", OLD_RPATH)
    files["pkg.libs/libx.so"] = lambda m: library("x", m, OLD_RPATH, links="rt12", rpath=outside)
    trial = Trial(tmp_path, files)
    runtime = make_wheel(tmp_path, {"nvidia/lib/librt12.so": library("rt12", 100)}, name="nv")
    trial.install(runtime)
    trial.check(CALL, "1@MAJOR@")


def test_a_siblings_library_finds_a_differing_one_once_its_package_is_imported(tmp_path):
    files = {
        "sib/__init__.py": "",
        "sib/libouter.so": library("outer", 100, links="x", rpath="$ORIGIN/../sib.libs"),
        "sib.libs/libx.so": own,
    }
    sibling = Trial(tmp_path / "sibling", files, name="sib")
    site = Trial(tmp_path, project("$ORIGIN/../sib", links="outer")).merged
    site.install(sibling.result.wheel)
    assert "libx.so: cannot open shared object" in site.command(12, "-c", CALL).stderr
    assert site.run(12, f"import sib; {CALL}") == "112"


def test_a_library_that_may_never_be_opened_does_not_stop_the_import(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/libouter.so": library("outer", 100, links="x", rpath="$ORIGIN/../pkg.libs"),
        "pkg.libs/libx.so": lambda major: library("x", major, links="driver"),
    }
    trial = Trial(tmp_path, files)
    code = """
        import ctypes, pkg
        try: ctypes.CDLL(pkg.__path__[0] + "/libouter.so")
        except OSError: print("libx" in open("/proc/self/maps").read())
    """
    trial.check(code, "False")

    (tmp_path / "libx.so").write_bytes(own(13))
    done = trial.merged.command(12, "-c", "import pkg", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "ImportError: pkg needs" in done.stderr
    assert "libdriver.so" in done.stderr
