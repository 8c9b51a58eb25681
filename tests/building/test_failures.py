"""Each failure gets one clear message, and delivers nothing."""

import re
import socket
from pathlib import Path

import pytest

from support.projects import c_module, edit, write
from wheelweld.building.diagnosis import first_error


def test_a_compile_error_shows_the_first_error_and_the_log(wheelweld, c_project):
    write(c_project, {"demo.c": c_module("first_mistake + 1", "#warning harmless") + "second"})
    said = wheelweld.refusal(c_project)
    assert re.search(r"demo\.c:\d+:\d+: error: .first_mistake. undeclared", said)
    assert "harmless" not in said
    assert "harmless" in Path(re.search("full log: (.*)", said)[1]).read_text()


@pytest.mark.tier("slow")
def test_a_project_with_only_a_setup_py_is_told_what_to_add(wheelweld, c_project):
    (c_project / "pyproject.toml").unlink()
    edit(c_project / "setup.py", "setup(", 'import six\nsetup(name="demo", ')
    write(c_project, {"pyproject.toml": wheelweld.refusal(c_project).rpartition(":\n")[2]})
    assert wheelweld.build(c_project).wheel.name.startswith("demo-")


def test_a_cython_error(wheelweld, sample):
    said = wheelweld.refusal(sample("cython-error"))
    assert "bad.pyx:2:5: 'nonsense' is not a type identifier" in said


def test_another_toolkit_on_the_include_path(wheelweld, c_project, tmp_path):
    other = write(tmp_path / "other", {"cuda.h": "#define CUDA_VERSION 12090"})
    said = wheelweld.refusal(c_project, env={"CFLAGS": f"-I{other}"})
    assert f"the CUDA 13.5 build used {other}/cuda.h, of CUDA 12.9" in said


def test_another_toolkit_on_the_library_path(wheelweld, c_project, tmp_path):
    other = write(tmp_path, {"include/cuda.h": "#define CUDA_VERSION 12090"})
    write(other, {"lib/libcudart_static.a": "!<arch>\n"})
    said = wheelweld.refusal(c_project, env={"LDFLAGS": f"-L{other}/lib -lcudart_static"})
    assert f"build used {other}/lib/libcudart_static.a, of CUDA 12.9" in said


def test_an_nvcc_of_another_major(wheelweld, c_project, tmp_path):
    nvcc = write(tmp_path, {"nvcc": "#!/bin/sh\necho 'compilation tools, release 12.9'"}) / "nvcc"
    nvcc.chmod(0o755)
    write(c_project, {"kernel.cu": ""})
    assert f"{nvcc} is of CUDA 12" in wheelweld.refusal(c_project, env={"CUDACXX": str(nvcc)})


def test_an_empty_wheel(wheelweld, c_project):
    write(c_project, {"setup.py": "from setuptools import setup\nsetup(packages=[])"})
    assert "built a wheel with nothing in it" in wheelweld.refusal(c_project)


def test_bindings_that_disagree_with_the_headers(wheelweld, c_project, tmp_path):
    edit(c_project / "pyproject.toml", '"setuptools"', '"setuptools", "cuda-bindings==12.*"')
    edit(c_project / "pyproject.toml", "demo", "pin")
    assert "must allow cuda-bindings==13.5.*" in wheelweld.refusal(c_project)
    override = write(tmp_path, {"override.txt": "cuda-bindings==12.9.4"}) / "override.txt"
    said = wheelweld.refusal(c_project, env={"UV_OVERRIDE": str(override)})
    assert "cuda-bindings 12.9.4 does not go with the headers of CUDA 13.5" in said


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"CXX": "no-such-c++"}, "no C++ compiler: CXX names 'no-such-c++'"),
        ({"PATH": "/nowhere"}, "no C++ compiler: this Python builds extensions with"),
        ({"CUDA_PATH": "/nowhere"}, "CUDA_PATH is /nowhere, which has no include/cuda.h"),
    ],
)
def test_a_machine_that_cannot_build(wheelweld, c_project, env, message):
    assert wheelweld.refusal(c_project, cuda=["12", "13"], env=env).count(message) == 1


@pytest.mark.parametrize(
    ("cuda", "status", "message"),
    [
        (["13.99"], 1, "unknown CUDA version 13.99"),
        (["latest"], 2, "unknown CUDA version 'latest'"),
        (["13.0", "13.5"], 2, "are the same major"),
    ],
)
def test_unknown_cuda_versions(wheelweld, c_project, cuda, status, message):
    assert message in wheelweld.refusal(c_project, cuda=cuda, status=status)


def test_an_unreachable_index(wheelweld, c_project, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "UV_DEFAULT_INDEX": f"http://127.0.0.1:{closed.getsockname()[1]}/simple",
            "UV_HTTP_RETRIES": "0",
            "WHEELWELD_CACHE_DIR": str(tmp_path / "cache"),
        }
        said = wheelweld.refusal(c_project, cuda=["12", "13"], env=env)
    assert said.count("the package index cannot be reached") == 1


def test_an_unknown_python(wheelweld, c_project):
    assert "Python 3.99 is not installed" in wheelweld.refusal(c_project, "--python", "3.99")


@pytest.mark.parametrize("where", ["a.cpp:7:1", "g++", "cc1plus"])
def test_a_crash_of_the_compiler_is_the_first_error(where):
    crash = f"{where}: internal compiler error: Bus error"
    assert first_error(["building 'a'", crash, *["g++ -c b.cpp"] * 20]) == [crash]
