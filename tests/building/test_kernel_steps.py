"""The real nvcc's calls are steps like any other, whoever makes them."""

import os
import re

import pytest

from support.cache import conda_env
from support.projects import edit, write
from support.steps import Steps
from wheelweld.buildhooks.compiler.shims import launcher_variables
from wheelweld.config.versions import Cuda
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("slow")

VERSIONS = "cuda:\n  13: { toolkit: 13.5.1, architectures: [sm_80] }"
# Only one of nvcc's passes reads the header.
KERNEL = """
#if __CUDA_ARCH__ == 800
#include <value.cuh>
#else
#define VALUE 0
#endif
__global__ void kernel(int *out) { *out = VALUE; }
"""


@pytest.fixture
def steps(tmp_path):
    steps = Steps(tmp_path / "slot")
    write(steps.source, {"kernel.cu": KERNEL, "late/value.cuh": "#define VALUE 1"})
    return steps


@pytest.fixture
def cuda():
    return Cuda(13, "13.5.1")


@pytest.fixture
def nvcc(wheelweld, steps, cuda, monkeypatch):
    """Compiles kernel.cu from a shell. Gives how many steps really ran, and the object."""
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(wheelweld.cache))
    steps.variables |= launcher_variables(str(steps.home / "shims"))
    steps.variables["NVCC"] = str(provide_toolkit(cuda, ["nvcc"]).nvcc)

    def nvcc(flags, **variables):
        (steps.source / "kernel.o").unlink(missing_ok=True)
        journal = steps.shell(f'"$NVCC" -Iearly -Ilate {flags} -c kernel.cu', **variables)
        assert not journal.why_uncacheable
        return journal.steps_run().total(), (steps.source / "kernel.o").read_bytes()

    return nvcc


@pytest.mark.parametrize("cuda", [Cuda(12, "12.9.1"), Cuda(13, "13.5.1")], ids=["12", "13"])
def test_a_header_that_only_one_pass_reads(steps, nvcc):
    flags = "--generate-code arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    flags += " -x cu --threads 2 -std c++17 --default-stream per-thread"
    flags += """ --compiler-options "'-fPIC'" """  # as torch spells it
    ran, first = nvcc(flags)
    write(steps.source, {"late/value.cuh": "#define VALUE 2"})
    ran_again, edited = nvcc(flags)
    assert (ran, ran_again) == (1, 1)
    assert edited != first
    write(steps.source, {"late/value.cuh": "#define VALUE 1"})
    assert nvcc(flags) == (0, first)


@pytest.mark.parametrize("cuda", [Cuda(12, "12.9.1"), Cuda(13, "13.5.1")], ids=["12", "13"])
def test_internal_names_are_the_same_from_any_folder_and_differ_between_objects(
    steps, nvcc, tmp_path
):
    # With no external name in a file, nvcc would draw a random one.
    kernel = "namespace { template <int> __global__ void k() {} template __global__ void k<1>(); }"
    other, objects = Steps(tmp_path / "another/slot"), []
    for place, output in ((steps, "a.o"), (other, "a.o"), (other, "b.o")):
        write(place.source, {"k.cu": kernel})
        place.settings = place.settings._replace(folders=[str(place.home)])
        variables = launcher_variables(str(place.home / "shims"))
        place.shell(
            f"'{steps.variables['NVCC']}' -dc -arch=sm_80 $PWD/k.cu -o {output}", **variables
        )
        objects.append((place.source / output).read_bytes())
    assert objects[0] == objects[1]
    names = [set(re.findall(rb"__cudaRegisterLinkedBinary\w+", data)) for data in objects]
    assert names[1].isdisjoint(names[2])
    assert names[1]


@pytest.mark.parametrize("cuda", [Cuda(12, "12.9.1"), Cuda(13, "13.5.1")], ids=["12", "13"])
def test_it_optimises_at_link_time_and_loads_no_library_of_the_current_folder(steps, nvcc):
    write(steps.source, {"libc.so.6": "no library"})
    nvcc("-arch=sm_80 -dlto -rdc=true -Xcompiler=-fPIC")
    steps.shell('"$NVCC" -arch=sm_80 -dlto -shared kernel.o -o kernel.so')
    assert b"_Z6kernelPi" in (steps.source / "kernel.so").read_bytes()


def test_what_changes_a_kernel_without_changing_the_command(steps, nvcc):
    write(steps.source, {"flags": "-DN=1", "late/value.cuh": "#define VALUE N"})
    command = "-arch=sm_80 --options-file flags"
    results = [nvcc(command)]
    assert nvcc(command) == (0, results[0][1])
    results.append(nvcc(command, NVCC_APPEND_FLAGS="-lineinfo"))
    write(steps.source, {"flags": "-DN=2"})
    results.append(nvcc(command))
    write(steps.source, {"early/value.cuh": "#define VALUE 3"})
    results.append(nvcc(command))
    assert [ran for ran, _ in set(results)] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        ('"$NVCC" -arch=sm_80 -E', "*out = 1"),
        ('"$NVCC" -arch=sm_80 -M', "late/value.cuh"),
        ("gcc -D__CUDA_ARCH__=800 -MM -x c", "late/value.cuh"),
    ],
)
def test_a_call_that_only_preprocesses_gives_its_answer(steps, nvcc, call, printed):
    journal = steps.shell(f"{call} -Ilate kernel.cu > answer")
    assert printed in (steps.source / "answer").read_text()
    assert not journal.unobservable


def test_a_wheel_with_kernels_is_reused_and_reproducible(wheelweld, sample):
    project = write(sample("kernel"), {"ci/versions.yml": VERSIONS})
    first = wheelweld.build(project)
    assert wheelweld.build(project).reason is None
    again = wheelweld.build(project, "--refresh")
    assert (again.compiled, again.members()) == (2, first.members())


@pytest.mark.parametrize("named_in", ["environment", "CMakeLists.txt", "meson"])
def test_sccache_which_breaks_this_nvcc_is_kept_from_it(wheelweld, sample, tmp_path, named_in):
    sccache = conda_env("sccache", "sccache=0.11") / "bin/sccache"
    overlay = "overlays/kernel-meson" if named_in == "meson" else "overlays/kernel-cmake"
    project = write(sample("kernel", overlay), {"ci/versions.yml": VERSIONS})
    env = {"PATH": f"{sccache.parent}{os.pathsep}{os.environ['PATH']}"}
    env |= {"SCCACHE_DIR": str(tmp_path), "SCCACHE_SERVER_UDS": str(tmp_path / "s")}
    env |= {"SCCACHE_IDLE_TIMEOUT": "30"}
    for name in ("demo.c", "kernel.cu"):  # or the steps of the case before would be cache hits
        write(project, {name: f"// {named_in}\n{(project / name).read_text()}"})
    if named_in == "environment":
        env["CMAKE_CUDA_COMPILER_LAUNCHER"] = str(sccache)
    elif named_in == "CMakeLists.txt":
        line = f"set(CMAKE_CUDA_COMPILER_LAUNCHER {sccache})\n"
        edit(project / "CMakeLists.txt", "python_add_library", f"{line}python_add_library")
    assert wheelweld.build(project, env=env).compiled == 2
    edit(project / "demo.c", '"gcc"', '"host"')
    assert wheelweld.build(project, env=env).compiled == 1
