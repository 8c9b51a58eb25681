"""Which packages get cuda-bindings, with which floor, and what they get of the toolkit."""

import json
import socket
import subprocess

import pytest
from uv import find_uv_bin

from merge_wheels import read_manifest
from support.cache import conda_env
from support.projects import edit, write
from wheelweld.config.project import find_project
from wheelweld.sources.bindings_use import follows_bindings
from wheelweld.sources.listing import source_files
from wheelweld.wheels import read_metadata

PYPROJECT = "[project]\nname = '{}'\nversion = '1'\n"
TEST_EXTRA = "optional-dependencies.test = ['cuda-bindings']\n"
NEWER_FUNCTION = "cuDevSmResourceSplit"  # of CUDA 13.1


def follows(root, name="demo"):
    project = find_project(root)
    package = project.package(name)
    sources = {p: source_files(p.path) for p in project.with_siblings([package])}
    return follows_bindings(package, sources)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.pyx", "from cuda.bindings cimport cydriver"),
        ("a.pxd", "cimport cuda.bindings.cyruntime as rt"),
        ("a.pxi.in", "from cuda.core._stream cimport Stream"),
        ("a.pyx", "from cuda cimport ccudart"),
        ("a.py", "def f():\n\timport os, cuda.bindings.driver"),
        ("a.py", "\ufefffrom cuda import (\r\n  pathfinder,\r\n  bindings,\r\n)"),
        ("a.py", "from cuda import cudart"),
        ("a.py", "driver = importlib.import_module('cuda.bindings.driver')"),
        ("a.py", "try: import cuda.bindings\nexcept ImportError: raise SystemExit('install it')"),
        ("a.py", "try: import newer\nexcept ImportError: from cuda import cudart"),
        ("a.c", 'PyImport_ImportModule("cuda.bindings.driver");'),
        ("setup.py", "setup(install_requires=['cuda_bindings>=12'])"),
        ("setup.cfg", "[options]\ninstall_requires =\n    CUDA-Python"),
        ("requirements.txt", "numpy\ncuda-bindings"),
        ("pyproject.toml", PYPROJECT.format("demo") + "dependencies = ['cuda-python']"),
        (
            "pyproject.toml",
            PYPROJECT.format("demo") + "optional-dependencies.a = ['cuda-bindings']",
        ),
        (
            "pyproject.toml",
            PYPROJECT.format("demo") + "[build-system]\nrequires = ['cuda.bindings']",
        ),
    ],
)
def test_what_counts_as_using_them(tmp_path, file, text):
    assert follows(write(tmp_path, {"pyproject.toml": PYPROJECT.format("demo"), file: text}))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.c", "#include <cuda.h>  /* unlike cuda.bindings */"),
        ("a.py", "# from cuda.bindings import driver\nfrom cuda import pathfinder"),
        ("a.py", "from numba import cuda\nimport torch.cuda\nfrom .cuda import bindings"),
        ("a.py", "has_them = 'cuda.bindings.driver' in sys.modules"),
        ("a.py", "HELP = 'first run: from cuda.bindings import driver'"),
        ("a.py", "if typing.TYPE_CHECKING:\n    from cuda.bindings import driver"),
        ("a.py", "try: import cuda.bindings\nexcept ImportError: pass"),
        ("a.pyx", 'def f():\n    """As in\n    from cuda.bindings import driver"""'),
        ("a.c", "/* callers import cuda.bindings */"),
        ("setup.py", "setup(description='cuda-python is not needed')"),
        ("a.pyx", "from demo.cuda cimport bindings"),
        ("tests/test_a.py", "import cuda.bindings"),
        ("README.md", "pip install cuda-bindings\nimport cuda.bindings"),
        ("requirements.txt", "cuda-python-tools"),
        ("pyproject.toml", PYPROJECT.format("demo") + TEST_EXTRA),
    ],
)
def test_what_does_not(tmp_path, file, text):
    assert not follows(write(tmp_path, {"pyproject.toml": PYPROJECT.format("demo"), file: text}))


@pytest.mark.parametrize(("file", "expected"), [("a.pyx", True), ("a.pxd", True), ("a.py", False)])
def test_a_package_follows_a_sibling_that_it_is_compiled_against(tmp_path, file, expected):
    files = {
        "ci/versions.yml": "cuda: {13: {toolkit: 13.5.1}}",
        "packages/base/pyproject.toml": PYPROJECT.format("base"),
        f"packages/base/{file}": "import cuda.bindings",
        "packages/demo/pyproject.toml": PYPROJECT.format("demo") + "dependencies = ['base']",
    }
    assert follows(write(tmp_path, files)) == expected


def test_a_package_that_does_not_use_them_gets_none(wheelweld, c_project):
    built = wheelweld.build(c_project)
    stamp = read_manifest(built.wheel).stamps[13]
    assert (stamp.bindings, stamp.bindings_floor) == (None, None)
    assert "cuda-bindings" not in stamp.built_with
    assert read_metadata(built.wheel).get_all("Requires-Dist") is None


@pytest.mark.tier("slow")
def test_the_shared_runtime_with_no_bindings_on_python_3_10(wheelweld, sample, tmp_path):
    project, python = sample("links-runtime"), conda_env("python", "python=3.10") / "bin/python"
    options = {"cuda": ("12", "13"), "env": {"LDSHARED": "cc -shared"}}  # conda's adds an RPATH
    built = wheelweld.build(project, "--python", python, "--import-all", **options)
    wheelweld.run("check", built.wheel)
    uv, env = [find_uv_bin(), "-q", "--no-config"], tmp_path / "env"
    subprocess.run([*uv, "venv", "-p", python, env], check=True)
    for major in (12, 13):
        wanted = f"demo[cu{major}] @ {built.wheel.as_uri()}"
        subprocess.run([*uv, "pip", "install", "--exact", "-p", env, wanted], check=True)
        code = "import demo.runtime; print(demo.runtime.version // 1000)"
        assert int(subprocess.check_output([env / "bin/python", "-I", "-c", code])) == major
    assert not list(env.glob("lib/*/site-packages/cuda_bindings*"))


@pytest.mark.tier("slow")
def test_tests_that_import_them_get_them(wheelweld, c_project):
    test = "import cuda.bindings as b, demo\ndef test_it(): assert b.__version__[:2] == '12'"
    write(c_project, {"tests/test_it.py": test})
    edit(c_project / "pyproject.toml", "version =", TEST_EXTRA + "version =")
    done = wheelweld.run("test", c_project, "--cuda", "12", "--json")
    assert json.loads(done.stdout)["results"][0]["tests"] == "passed"
    assert read_manifest(wheelweld.build(c_project, cuda=["12"]).wheel).floors == {12: None}


def using(project, function):
    """c-module, with a Python module that imports `function` from the bindings."""
    edit(project / "setup.py", "setup(ext", 'setup(py_modules=["uses"], ext')
    return write(project, {"uses.py": f"from cuda.bindings.driver import {function}\n"})


def floor_notes(built):
    return [note for note in built.entry["notes"] if "floor" in note]


@pytest.mark.tier("slow")
def test_the_floor_is_torchs_pin_while_all_its_uses_work_beside_it(wheelweld, c_project):
    built = wheelweld.build(using(c_project, "cuInit"), cuda=("12", "13"))
    assert read_manifest(built.wheel).floors == {12: "12.9.4", 13: "13.0.3"}
    assert "13.0.3, which torch pins, as the build works beside it" in floor_notes(built)[1]
    again = wheelweld.run("build", c_project, "--cuda", "13", "-o", c_project / "dist").stderr
    assert "try beside" not in again

    late = f"from cuda.bindings import driver\ndef split(): return driver.{NEWER_FUNCTION}()"
    built = wheelweld.build(write(c_project, {"uses.py": late}))
    assert read_manifest(built.wheel).floors == {13: "13.5.0"}
    assert f"its code uses driver.{NEWER_FUNCTION}, which is newer" in str(floor_notes(built))


@pytest.mark.tier("slow")
def test_a_failed_import_moves_the_floor_only_if_the_bindings_are_its_cause(wheelweld, c_project):
    write(using(c_project, ""), {"uses.py": "import cuda.bindings, an_absent_package"})
    assert read_manifest(wheelweld.build(c_project).wheel).floors == {13: "13.0.3"}

    check = "import cuda.bindings\nassert cuda.bindings.__version__ > '13.1', 'too old'"
    built = wheelweld.build(write(c_project, {"uses.py": check}))
    assert read_manifest(built.wheel).floors == {13: "13.5.0"}
    assert "uses does not import: AssertionError: too old" in str(floor_notes(built))


@pytest.mark.tier("slow")
def test_a_pin_of_the_toolkits_own_minor_is_tried_too(wheelweld, c_project):
    write(using(c_project, ""), {"uses.py": "def watch():\n    from cuda.bindings import nvml"})
    stamp = read_manifest(wheelweld.build(c_project, cuda=["12"]).wheel).stamps[12]
    assert stamp.bindings_floor == stamp.bindings != "12.9.4"

    said = wheelweld.refusal(
        write(c_project, {"uses.py": "import cuda.bindings.nvml"}), cuda=["12"]
    )
    assert "fix: add the project that has numpy to the dependencies" in said


@pytest.mark.tier("slow")
def test_a_fault_of_the_network_stops_the_build_and_moves_no_floor(wheelweld, c_project):
    wheelweld.build(using(c_project, "cuInit"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/helper-1-py3-none-any.whl"
        edit(
            c_project / "pyproject.toml",
            "version =",
            f'dependencies = ["helper @ {url}"]\nversion =',
        )
        said = wheelweld.refusal(c_project, env={"UV_HTTP_RETRIES": "0"})
    assert "cannot find the bindings floor of demo cu13" in said


@pytest.mark.tier("slow")
def test_the_floor_of_a_package_that_requires_newer_bindings(wheelweld, c_project):
    edit(
        c_project / "pyproject.toml",
        "version =",
        'dependencies = ["cuda-bindings>=13.2"]\nversion =',
    )
    assert read_manifest(wheelweld.build(c_project).wheel).floors == {13: "13.5.0"}


@pytest.mark.tier("slow")
def test_a_floor_that_no_release_meets(wheelweld, c_project):
    versions = "cuda: {13: {toolkit: 13.5.1, bindings-floor: 13.5.77}}"
    write(using(c_project, "cuInit"), {"ci/versions.yml": versions})
    said = wheelweld.refusal(c_project)
    assert "meets the floor 13.5.77" in said
    assert "fix: lower the bindings-floor of CUDA 13" in said
