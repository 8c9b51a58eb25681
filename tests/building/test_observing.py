"""Whole builds: what was not observed is not reused, and every compile meets the guards."""

import shutil
import socket

import pytest

from merge_wheels import read_manifest
from support.git import commit_all, git
from support.projects import c_module, edit, write
from support.tiny_c import library
from support.wheels import make_wheel

pytestmark = pytest.mark.tier("slow")

OTHER_TOOLKIT = {"cuda.h": "#define CUDA_VERSION 12040"}


def test_meson_gets_the_steps_the_guards_and_a_true_stamp(wheelweld, sample, tmp_path):
    project = sample("c-module", "overlays/meson")
    (project / "setup.py").unlink()
    first = wheelweld.build(project)
    again = wheelweld.build(project)
    assert (first.compiled, again.compiled) == (1, 0)
    assert again.reason is None
    assert again.wheel.read_bytes() == first.wheel.read_bytes()
    assert read_manifest(again.wheel).stamps[13].built_with["compiler"].startswith("cc ")
    other = write(tmp_path / "other", OTHER_TOOLKIT)
    said = wheelweld.refusal(project, env={"CFLAGS": f"-I{other}"})
    assert f"the CUDA 13.5 build used {other}/cuda.h, of CUDA 12.4" in said


def test_a_compiler_that_no_shim_stands_in_front_of(wheelweld, sample, tmp_path):
    project = sample("c-module", "overlays/shell-compile")
    assert wheelweld.build(project, env={"SHELL_CC": "cc"}).compiled == 1
    env = {"SHELL_CC": shutil.which("gcc")}
    assert (
        "no compiler was seen" not in wheelweld.run("build", project, "--cuda=13", env=env).stderr
    )
    assert wheelweld.build(project, env=env).reason is None
    env["SHELL_CC"] += f" -MMD -I{write(tmp_path / 'other', OTHER_TOOLKIT)}"
    assert "cuda.h, of CUDA 12.4" in wheelweld.refusal(project, env=env)


@pytest.mark.parametrize("kind", ["folder", "wheel"])
def test_a_build_requirement_that_is_given_by_path(wheelweld, sample, tmp_path, kind):
    project = sample("c-module", "overlays/requirement-by-path")
    write(project, {"demo.c": c_module("NUMBER")})
    pyproject = "[build-system]\nrequires = ['flit-core']\nbuild-backend = 'flit_core.buildapi'\n"
    pyproject += "[project]\nname = 'helper'\nversion = '1'\ndescription = ''\n"
    folder = write(tmp_path / "helper", {"pyproject.toml": pyproject})
    for number in (1, 2):
        files = {"helper.py": f"NUMBER = '{number}'"}
        source = (
            write(folder, files) if kind == "folder" else make_wheel(folder, files, name="helper")
        )
        if number == 1:
            edit(
                project / "pyproject.toml",
                '"setuptools"]',
                f'"setuptools", "helper @ {source.as_uri()}"]',
            )
        assert wheelweld.build(project).evaluate("demo.value") == number


def test_a_version_follows_a_clone_that_is_deepened(wheelweld, sample, tmp_path):
    origin = sample("c-module", "overlays/setuptools-scm")
    edit(origin / "pyproject.toml", 'root = ".."', "")
    commit_all(origin)
    git(origin, "tag", "v2.0")
    git(origin, "commit", "-qm", "Later", "--allow-empty")
    git(tmp_path, "clone", "-q", "--depth=1", origin.as_uri(), "clone")
    git(tmp_path / "clone", "fetch", "-q", "--depth=1", "--tags")
    assert not wheelweld.build(tmp_path / "clone").wheel.name.startswith("demo-2")
    assert wheelweld.build(tmp_path / "clone").reason is None
    git(tmp_path / "clone", "fetch", "-q", "--unshallow")
    assert wheelweld.build(tmp_path / "clone").wheel.name.startswith("demo-2.1.dev1+")


def test_a_build_that_is_a_tracer_itself_runs_unobserved_in_a_whole_copy(wheelweld, c_project):
    script = """
        import ctypes, os, pathlib
        from setuptools import Extension, setup

        if os.fork() == 0:  # as a debugger or LeakSanitizer does
            os._exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))
        assert os.wait()[1] == 0
        macros = [("NUMBER", pathlib.Path("../deps/number").read_text())]
        setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=macros)])
        """
    left = {"build/lib.linux-x86_64-cpython-311/deleted.py": ""}
    write(c_project, {"setup.py": script, "demo.c": c_module("NUMBER"), **left})
    commit_all(write(c_project.parent, {".gitignore": "deps\nbuild"}))
    for number in (1, 2):
        built = wheelweld.build(write(c_project, {"../deps/number": str(number)}))
        assert built.evaluate("demo.value") == number
        assert "deleted.py" not in built.members()
    assert wheelweld.build(c_project).reason == "the last build could not be observed"


def test_a_build_that_used_the_network_runs_again(wheelweld, c_project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket\nsocket.create_connection({server.getsockname()}).close()\nsetup("
        edit(c_project / "setup.py", "setup(", connect)
        wheelweld.build(c_project)
        again = wheelweld.build(c_project)
    assert (again.reason, again.compiled) == ("the last build used the network", 0)


def test_a_package_that_compiles_outside_sources_gets_each_major_and_its_components(
    wheelweld, sample
):
    project = sample("pure")
    script = """
        import subprocess
        from setuptools import setup

        subprocess.run("cc -shared -fPIC ../csrc/n.c -o native/libn.so", shell=True, check=True)
        setup(packages=["native"], package_data={"native": ["*.so"]}, py_modules=[])
        """
    source = "#include <cuda.h>\n#include <nvrtc.h>\nint n(void) { return CUDA_VERSION; }"
    pyproject = "[project]\nname = 'native'\nversion = '1'"
    files = {"setup.py": script, "pyproject.toml": pyproject, "native/__init__.py": ""}
    write(project, files | {"../csrc/n.c": source})
    built = wheelweld.build(project, cuda=["12", "13"])
    assert read_manifest(built.wheel).stamps.keys() == {12, 13}
    assert "-none-any" not in built.wheel.name
    assert wheelweld.build(project, cuda=["12", "13"]).reasons == [None, None]


def test_a_build_that_looks_for_nvcc_gets_its_majors(wheelweld, c_project):
    script = """
        import re, shutil, subprocess
        from setuptools import Extension, setup

        program = shutil.which("".join("nvcc"))
        said = subprocess.getoutput(f"'{program}' --version") if program else "release 0"
        macros = [("NUMBER", re.search(r"release (\\d+)", said)[1])]
        setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=macros)])
        """
    write(c_project, {"setup.py": script, "demo.c": c_module("NUMBER")})
    built = wheelweld.build(c_project, cuda=["12", "13"])
    assert [built.evaluate("demo.value", major=major) for major in (12, 13)] == [12, 13]


def test_a_build_that_fails_for_want_of_nvcc_is_not_called_unfinished(wheelweld, c_project):
    asking = 'import subprocess\nsubprocess.run(["".join("nvcc"), "--version"])\nfrom setuptools'
    edit(c_project / "setup.py", "from setuptools", asking)
    assert wheelweld.build(c_project).reason == "another attempt"


def test_an_untracked_library_is_shipped_only_if_the_build_does_not_make_it(wheelweld, c_project):
    script = """
        from setuptools import Extension, setup

        extensions = [Extension("pkg.demo", ["demo.c"])]
        setup(packages=["pkg"], package_data={"pkg": ["*.so"]}, ext_modules=extensions)
        """
    commit_all(write(c_project, {"setup.py": script, "pkg/__init__.py": "", ".gitignore": "*.so"}))
    old = "pkg/demo.cpython-39-x86_64-linux-gnu.so"
    write(c_project, {"pkg/libready.so": library("n", 1), old: library("n", 2)})
    members = wheelweld.build(c_project).members()
    assert members["pkg.cu13/libready.so"] == library("n", 1)
    assert library("n", 2) not in members.values()


def test_refresh_reuses_no_step(wheelweld, c_project):
    wheelweld.build(c_project)
    assert wheelweld.build(c_project, "--refresh").compiled == 1
