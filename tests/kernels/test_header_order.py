"""A package's own copy of a header ranks above the toolkit's, and that above the system's."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.cache import conda_env
from support.projects import Wheelweld, edit, write
from support.tiny_c import needs_compiler
from wheelweld.cuda import layout
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables

pytestmark = needs_compiler

VERSIONS = """
cuda:
  12: { toolkit: 12.9.1, architectures: [sm_80] }
  13: { toolkit: 13.5.1, architectures: [sm_80] }
"""


@pytest.fixture(params=["gcc", pytest.param("clang", marks=pytest.mark.tier("slow"))])
def compiler(request):
    if request.param == "gcc":
        return "gcc"
    return conda_env("editor", "gdb", "clang-22", "clang-tools=22") / "bin/clang-22"


def preprocessed(compiler, toolkit, language, header, *flags):
    paths = toolkit_variables(toolkit, windows=False).search_paths
    variables = os.environ | {name: ":".join(folders) for name, folders in paths.items()}
    command = [compiler, "-E", "-P", "-x", language, *flags, "-"]
    return subprocess.check_output(command, input=f"#include <{header}>", env=variables, text=True)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_order_of_header_folders(tmp_path, monkeypatch, compiler, language):
    for place in ("toolkit", "other", "own"):
        headers = dict.fromkeys(("include/cuda.h", "include/cccl/x.h", "include/errno.h"), place)
        write(tmp_path / place, headers)
    ours, other, own = (tmp_path / place / "include" for place in ("toolkit", "other", "own"))

    def found(header, *flags):
        toolkit = Toolkit(ours.parent, "13.5")
        return preprocessed(compiler, toolkit, language, header, *flags).strip()

    assert found("errno.h") == "toolkit"
    assert found("cuda.h", "-I", own) == "own"
    assert found("x.h", "-isystem", own / "cccl") == "own"
    assert found("cuda.h", "-I", ours, "-isystem", own) == "own"  # as nvcc calls it
    monkeypatch.setenv("CPATH", f"{other}:{other}/cccl")
    assert (found("cuda.h"), found("x.h")) == ("toolkit", "toolkit")


def test_a_toolkit_in_usr_leaves_the_cpp_library_working():
    assert "malloc" in preprocessed("g++", Toolkit(Path("/usr"), "12.4"), "c++", "cstdlib")


@pytest.mark.parametrize("in_file", [False, True], ids=["ninja", "make"])
def test_nvcc_does_not_get_the_toolkits_folders_from_cmake(tmp_path, in_file):
    flags = '-isystem include -isystem=include/cccl -isystem "own copy" -I include'
    real = '#!/bin/sh\nprintf "%s\\n" "$@"'
    write(tmp_path, {"bin/nvcc.real": real, "include/cccl/x.h": "", "a/includes_CUDA.rsp": flags})
    (tmp_path / "bin/nvcc.real").chmod(0o755)
    layout.wrap_nvcc(tmp_path)
    given = ["--options-file", "a/includes_CUDA.rsp"] if in_file else shlex.split(flags)
    others = ["--options-file", "other.rsp", "", "*"]
    printed = subprocess.check_output(["bin/nvcc", *given, *others], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["-isystem", "own copy", "-I", "include", *others]


@pytest.mark.tier("slow")
@pytest.mark.parametrize("backend", ["setuptools", "cmake"])
def test_real_nvcc_takes_the_packages_copy_of_cccl(sample, tmp_path, backend):
    project = sample("kernel", "overlays/kernel-cmake") if backend == "cmake" else sample("kernel")
    pinned = "#define PINNED 7"
    files = {"vendor/thrust/version.h": pinned, "vendor/cuda_fp16.h": "#define HALF 70"}
    write(project, files | {"ci/versions.yml": VERSIONS})
    includes = "#include <thrust/version.h>\n#include <cuda_fp16.h>\n"
    edit(project / "kernel.cu", "__global__", f"{includes}__global__")
    edit(project / "kernel.cu", "__GNUC__", "PINNED + HALF")
    if backend == "cmake":
        lines = [
            "add_library(pinned INTERFACE)",
            "target_include_directories(pinned SYSTEM INTERFACE vendor)",
            "target_link_libraries(demo PRIVATE pinned)",  # after CUDA::cudart_static
            "install(",
        ]
        edit(project / "CMakeLists.txt", "install(", "\n".join(lines))
        edit(project / "demo.c", "int nvcc_major", f"{includes}int nvcc_major")
        edit(project / "demo.c", "host_gcc())", "host_gcc() == PINNED + HALF ? 77 : 0)")
    flags = {"KERNEL_FLAGS": "-isystem vendor"}
    built = Wheelweld(tmp_path).build(project, cuda=("12", "13"), env=flags)
    assert [built.evaluate("demo.gcc", major=major) for major in (12, 13)] == [77, 77]
