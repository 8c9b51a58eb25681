"""The copied backend, called as frontends call it, with real toolkits and bindings."""

import json
import os
import subprocess
import tarfile
import venv
import zipfile
from email import message_from_bytes

import pytest
from pyproject_hooks import BuildBackendHookCaller
from wheel.wheelfile import WheelFile

from support import wine
from support.adopted import init
from support.cache import environment
from support.projects import Wheelweld, copy_project, edit, why_the_backend_ran, write
from wheelweld.config.settings import read_pyproject
from wheelweld.wheels import read_metadata

TOOLKITS = {12: ("12.9", "12.9.1", "cuda_runtime"), 13: ("13.5", "13.5.1", "cu13")}


def python_for(major, *more):
    bindings, toolkit, _ = TOOLKITS[major]
    cuda = f"cuda-bindings=={bindings}.*", f"cuda-toolkit[cudart]=={toolkit}"
    return environment("setuptools", "wheel", "cython", *cuda, *more)


def toolkit(major):
    return str(next(python_for(major).parents[1].glob(f"**/nvidia/{TOOLKITS[major][2]}")))


def call(package, hook, *args, python, **variables):
    """The hook's result. A failure raises RuntimeError with all that the hook printed."""

    def runner(command, cwd, extra_environ):
        inherited = {k: v for k, v in os.environ.items() if k not in ("CUDA_PATH", "CUDA_HOME")}
        env = inherited | extra_environ | {"CFLAGS": "-O0 -g0"} | variables
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)

    system = read_pyproject(package / "pyproject.toml")["build-system"]
    hooks = BuildBackendHookCaller(
        package, system["build-backend"], system["backend-path"], runner, str(python)
    )
    return getattr(hooks, hook)(*args)


def asked_for(package, kind="wheel", **options):
    """The build requirements, less the one that setuptools adds for itself before 70.1."""
    asked = call(package, f"get_requires_for_build_{kind}", **options)
    return [requirement for requirement in asked if requirement != "wheel"]


def build(package, major, kind="wheel", *, local=True, python=None, **variables):
    output = package.parent / f"{kind}-{major}"
    variables |= {"CUDA_PATH": toolkit(major)} if local else {}
    python = python or python_for(major)
    return output / call(package, f"build_{kind}", str(output), python=python, **variables)


def version_in(location):
    """What `probe` was compiled against, in a wheel or a folder."""
    if location.is_file():
        with WheelFile(location) as wheel:  # which verifies RECORD
            wheel.extractall(location := location.with_suffix(""))
    script = "import probe; print(probe.VERSION)"
    return subprocess.check_output([python_for(13), "-c", script], cwd=location, text=True).strip()


def editable(package, major, **options):
    """Installs it, and gives a function that runs code there and returns all that was printed."""
    site = package.parent / f"site-{major}"
    with WheelFile(build(package, major, "editable", **options)) as wheel:
        wheel.extractall(site)

    def run(code, *flags):
        script = f"import site; site.addsitedir({str(site)!r}); {code}"
        command = [environment(), *flags, "-c", script]
        done = subprocess.run(command, cwd=package, capture_output=True, text=True)
        return (done.stdout + done.stderr).strip()

    return run


def requirements_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read("probe-1.0.dist-info/METADATA"))
    return set(metadata.get_all("Requires-Dist"))


def adopted(tmp_path, *projects):
    package = copy_project(tmp_path / "100% a package", *projects)
    assert init(package) == 0
    return package


@pytest.fixture
def package(tmp_path):
    return adopted(tmp_path, "probe", "overlays/probe-setuptools")


@pytest.fixture
def cython_package(tmp_path):
    return adopted(tmp_path, "probe-cython")


@pytest.mark.parametrize("kind", ["wheel", "editable", "sdist"])
def test_with_no_toolkit_it_asks_for_the_newest_without_running_setup_py(package, kind):
    asked = asked_for(package, kind, python=environment("setuptools"))
    assert asked == ["cuda-bindings==13.5.*", "cuda-toolkit[cudart]==13.5.1"]


@pytest.mark.parametrize("variable", ["CUDA_PATH", "CUDA_HOME"])
def test_with_a_toolkit_it_asks_for_the_bindings_of_its_minor(package, tmp_path, variable):
    older = write(tmp_path / "cuda", {"include/cuda.h": "#define CUDA_VERSION 12080\n"})
    python = environment("setuptools")
    asked = asked_for(package, python=python, **{variable: str(older)})
    assert asked == ["cuda-bindings==12.8.*"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("cuda_bindings-12.9.4.dist-info/METADATA", ""),
        ("torch/version.py", "cuda: Optional[str] = '12.6'"),
        ("cuda_toolkit-12.8.1.dist-info/METADATA", ""),
    ],
)
def test_an_editable_install_keeps_the_environments_major(package, tmp_path, file, text):
    venv.create(tmp_path / "env")
    write(next(tmp_path.glob("env/**/site-packages")), {file: text})
    python, active = environment("setuptools"), str(tmp_path / "env/bin")
    asked = asked_for(package, "editable", python=python, PATH=active)
    assert asked == ["cuda-bindings==12.9.*", "cuda-toolkit[cudart]==12.9.1"]


@pytest.mark.parametrize(
    ("own", "to_build", "to_run"),
    [
        ("", set(), set()),
        (
            'optional-dependencies.gpu = ["cuda-bindings"]',
            {"cuda-bindings==13.5.*"},
            {'cuda-bindings; extra == "gpu"', 'cuda-bindings>=13.0.3,<14; extra == "gpu"'},
        ),
    ],
)
def test_the_bindings_are_no_more_required_than_they_were(tmp_path, own, to_build, to_run):
    package = copy_project(tmp_path / "package", "probe", "overlays/probe-setuptools")
    edit(package / "pyproject.toml", ', "cuda-bindings"]', "]")
    edit(package / "pyproject.toml", "dependencies =", f"{own}\ndependencies =")
    assert init(package) == 0
    assert set(asked_for(package, python=python_for(13), CUDA_PATH=toolkit(13))) == to_build
    assert requirements_of(build(package, 13)) == {"packaging", *to_run}


@pytest.mark.tier("slow")
def test_switching_majors_in_one_tree_is_never_stale(package):
    newest = build(package, 13, local=False)
    assert version_in(newest) == "13050"
    assert requirements_of(newest) == {"packaging", "cuda-bindings>=13.0.3,<14"}

    older = build(package, 12)
    assert version_in(older) == "12090"
    assert requirements_of(older) == {"packaging", "cuda-bindings>=12.9.4,<13"}
    assert not any("only13" in name for name in zipfile.ZipFile(older).namelist())


@pytest.mark.filterwarnings("ignore:Editable installation")
@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_editable_installs_for_two_majors_share_one_tree(package):
    bystander = write(package, {"vendored.abi3.so": "not ours"}) / "vendored.abi3.so"
    newest = editable(package, 13, local=False)
    assert newest("import probe, only13; print(probe.VERSION)") == "13050"
    (binary,) = package.glob("probe.*.so")
    by_path = f"import ctypes; ctypes.CDLL({str(binary)!r}); print('loaded')"
    assert newest(by_path) == "loaded"

    older = editable(package, 12)
    assert "cuda-bindings>=12.9.4,<13" in requirements_of(next(package.parent.glob("*-12/*.whl")))
    where = "import probe; print(probe.VERSION, probe.__file__)"
    assert (older(where), newest(where)) == (f"12090 {binary}", f"13050 {binary}")
    assert newest("import only13; print(only13.VERSION)") == "13050"
    assert "ModuleNotFoundError" in older("import only13")
    assert older(by_path) == "loaded"
    assert "is now that of another CUDA major: install probe again" in newest(by_path)

    binary.touch()  # as by `build_ext --inplace`, for a major that nothing tells
    assert "may be for another CUDA major" in older(where)
    assert newest(where, "-Wignore") == f"13050 {binary}"

    edit(package / "setup.py", '["only13"]', "[]")
    build(package, 13, "editable")
    assert not list(package.glob("only13.*.so"))
    assert bystander.exists()


@pytest.mark.filterwarnings("ignore:Editable installation")
@pytest.mark.tier("slow")
def test_an_editable_install_refuses_the_bindings_of_another_major(package):
    run = editable(package, 13)
    (package.parent / "site-13/cuda_bindings-12.9.4.dist-info").mkdir()
    assert "for CUDA 13, and is installed beside cuda_bindings-12.9.4:" in run("import probe")


@pytest.mark.filterwarnings("ignore:Editable installation")
@pytest.mark.tier("slow")
def test_an_editable_install_refuses_an_environment_of_another_major_unless_asked_for(package):
    run, site = editable(package, 13, local=False), package.parent / "site-13"
    write(site, {"torch/version.py": "cuda = '12.8'"})
    assert "for CUDA 13, and is installed beside a torch for CUDA 12:" in run("import probe")
    (site / "cuda_toolkit-13.5.1.dist-info").mkdir()
    assert run("import probe") == ""
    (site / "cuda_toolkit-13.5.1.dist-info").rmdir()
    assert editable(package, 13)("import probe") == ""


def test_the_metadata_has_the_bindings_and_compiles_nothing(package, tmp_path):
    edit(package / "probe.c", "#include <cuda.h>", "#error compiled")
    (tmp_path / "out").mkdir()
    hook = "prepare_metadata_for_build_wheel", str(tmp_path / "out")
    name = call(package, *hook, python=python_for(12), CUDA_PATH=toolkit(12))
    metadata = message_from_bytes((tmp_path / "out" / name / "METADATA").read_bytes())
    assert set(metadata.get_all("Requires-Dist")) == {"packaging", "cuda-bindings>=12.9.4,<13"}


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_cython_runs_again_for_another_major_and_its_output_stays_out_of_the_sdist(cython_package):
    with tarfile.open(build(cython_package, 13, "sdist", local=False)) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
        metadata = message_from_bytes(sdist.extractfile("probe-1.0/PKG-INFO").read())
    assert {"probe.pyx", ".wheelweld/wheelweld_backend.py"} <= names
    assert "probe.c" not in names
    assert metadata.get_all("Requires-Dist") == ["packaging"]
    # Before 2.2, every field of an sdist is dynamic.
    assert metadata["Metadata-Version"] < "2.2" or "Requires-Dist" in metadata.get_all("Dynamic")

    assert (cython_package / "probe.c").exists()
    assert version_in(build(cython_package, 12)) == "(12, 12090)"


def test_the_wheels_of_12_are_joined_into_a_toolkit_that_links(package):
    edit(package / "setup.py", '[name + ".c"]', '[name + ".c"], libraries=["cudart"]')
    wheel = build(package, 12, local=False, WHEELWELD_BUILD_CUDA_MAJOR="12")
    assert "cuda-bindings>=12.9.4,<13" in requirements_of(wheel)


@pytest.fixture
def in_tree(tmp_path):
    return adopted(tmp_path, "probe", "overlays/probe-in-tree")


def seen_by(package):
    return json.loads((package / "seen.json").read_text())


def test_an_in_tree_backend_keeps_its_own_requirements(in_tree):
    asked = asked_for(in_tree, python=python_for(12), CUDA_PATH=toolkit(12))
    assert asked == ["for-cuda-12", "cuda-bindings==12.9.*"]


def test_a_backend_with_no_metadata_hook_builds_only_once(in_tree, tmp_path):
    options = {"python": python_for(12), "CUDA_PATH": toolkit(12)}
    name = call(in_tree, "prepare_metadata_for_build_wheel", str(tmp_path), **options)
    assert "cuda-bindings>=12.9.4,<13" in (tmp_path / name / "METADATA").read_text()
    (in_tree / "seen.json").unlink()
    arguments = str(tmp_path / "dist"), None, str(tmp_path / name)
    wheel = tmp_path / "dist" / call(in_tree, "build_wheel", *arguments, **options)
    assert requirements_of(wheel) == {"cuda-bindings>=12.9.4,<13"}
    assert not (in_tree / "seen.json").exists()


def test_an_in_tree_backend_may_ask_setuptools_before_there_is_a_toolkit(in_tree):
    copy_project(in_tree, "overlays/probe-setuptools", "overlays/probe-asks-setuptools")
    asked = asked_for(in_tree, python=environment("setuptools"))
    assert asked == ["extra", "cuda-bindings==13.5.*", "cuda-toolkit[cudart]==13.5.1"]


def test_a_build_that_wheelweld_prepared_is_left_alone(in_tree):
    variables = {"WHEELWELD_BUILD_CUDA_MAJOR": "12", "DIST_EXTRA_CONFIG": "extra.cfg"}
    wheel = build(in_tree, 12, **variables)
    changed = {k: v for k, v in seen_by(in_tree).items() if os.environ.get(k) != v and k.isupper()}
    for name in (
        "CFLAGS",
        "LC_CTYPE",
        *(name for name in changed if name.startswith("_PYPROJECT")),
    ):
        changed.pop(name, None)
    assert changed == variables | {"CUDA_PATH": toolkit(12)}
    assert requirements_of(wheel) == {"cuda-bindings>=12.9.4,<13"}


def test_setting_wheelwelds_variable_by_hand_in_a_used_tree_is_not_stale(package):
    for major, expected in ((13, "13050"), (12, "12090")):
        variables = {"WHEELWELD_BUILD_CUDA_MAJOR": str(major), "CPATH": f"{toolkit(major)}/include"}
        assert version_in(build(package, major, **variables)) == expected


def test_the_users_own_setuptools_configuration_still_applies(in_tree):
    build(in_tree, 13, DIST_EXTRA_CONFIG="extra.cfg")
    assert "parallel = 7" in (in_tree / "seen.cfg").read_text()
    assert "force = 1" in (in_tree / "seen.cfg").read_text()


def test_wheelweld_may_build_a_major_that_the_table_lacks(in_tree):
    write(in_tree, {"ci/versions.yml": "cuda: {12: {toolkit: 12.9.1}}"})
    assert init(in_tree, "--refresh") == 0
    wheel = build(in_tree, 13, WHEELWELD_BUILD_CUDA_MAJOR="13")
    assert requirements_of(wheel) == {"cuda-bindings>=13,<14"}  # the stamp has the floor


@pytest.mark.parametrize(
    ("header", "variables", "message"),
    [
        ("#define CUDA_VERSION 11080", {}, "builds for CUDA 12 or 13, not 11.8"),
        ("", {}, "has no include/cuda.h that declares CUDA_VERSION"),
        ("#define CUDA_VERSION 12090", {}, "needs cuda-bindings==12.9.*; the build has 13.5"),
        ("#define CUDA_VERSION 13000", {}, "needs cuda-bindings==13.0.*; the build has 13.5"),
        (
            "#define CUDA_VERSION 13050",
            {"WHEELWELD_BUILD_CUDA_MAJOR": "12"},
            "WHEELWELD_BUILD_CUDA_MAJOR is 12, but",
        ),
    ],
)
def test_a_toolkit_that_does_not_fit_is_refused(in_tree, tmp_path, header, variables, message):
    root = write(tmp_path / "cuda", {"include/cuda.h": header})
    with pytest.raises(RuntimeError) as refusal:
        build(in_tree, 13, local=False, CUDA_PATH=str(root), **variables)
    assert message in str(refusal.value)
    assert "Traceback" not in str(refusal.value)
    assert not list(tmp_path.glob("**/*.whl"))


def test_with_no_isolation_and_no_toolkit_it_says_what_to_install(in_tree):
    with pytest.raises(RuntimeError, match=r'pip install "cuda-toolkit\[cudart\]==13.5.1"'):
        build(in_tree, 13, local=False, python=environment("cuda-bindings==13.5.*"))


def test_a_table_of_another_format_is_refused(in_tree):
    edit(in_tree / "pyproject.toml", "format = 1", "format = 2")
    with pytest.raises(RuntimeError, match="not of format 1"):
        build(in_tree, 13)


@pytest.mark.tier("slow")
def test_scikit_build_core_with_a_kept_build_folder_is_never_stale(tmp_path):
    package = adopted(tmp_path, "probe", "overlays/probe-cmake")
    # One copy for both builds, as with no isolation: it clears CMake's cache if its path changes.
    tools = environment("scikit-build-core", "cmake", "ninja").parent
    variables = {
        "PYTHONPATH": str(next(tools.parent.glob("**/site-packages"))),
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
    }
    for major, expected in ((12, "12090"), (13, "13050")):
        wheel = build(package, major, **variables)
        assert version_in(wheel) == expected
        assert any(line.endswith(f"<{major + 1}") for line in requirements_of(wheel))


@pytest.mark.tier("wine")
def test_on_windows_the_toolkits_wheels_reach_the_compilers_search_paths(package):
    copy_project(package, "overlays/probe-windows-paths")
    python = wine.environment("setuptools", "cuda-bindings==13.5.*", "cuda-toolkit[cudart]==13.5.1")
    hooks = "import wheelweld_backend as b; b.build_wheel('dist')"
    python.run("-c", hooks, cwd=package, env={"PYTHONPATH": ".wheelweld"})
    (wheel,) = package.glob("dist/*.whl")
    assert requirements_of(wheel) == {"packaging", "cuda-bindings>=13.0.3,<14"}
    with WheelFile(wheel) as archive:
        archive.extractall(package / "verified")


@pytest.mark.filterwarnings("ignore:Editable installation")
@pytest.mark.tier("slow")
def test_an_edit_under_wheelweld_runs_no_backend_and_the_merge_adds_the_bindings(
    cython_package, tmp_path
):
    package, wheelweld = cython_package, Wheelweld(tmp_path)
    build(package, 12, "editable")  # whose module then lies beside the source
    wheelweld.build(package, "--dev")
    edit(package / "probe.pyx", "CUDA_VERSION)", "CUDA_VERSION + 1)")
    built = wheelweld.build(package, "--dev")
    assert built.evaluate("probe.VERSION", "probe") == [13, 13051]
    assert not why_the_backend_ran(wheelweld)
    assert "cuda-bindings>=13.0.3,<14" in read_metadata(built.wheel).get_all("Requires-Dist")
