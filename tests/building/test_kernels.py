"""Packages with kernels, built with the real nvcc of both majors."""

import os
import subprocess
import sys

import pytest

from merge_wheels import Variant
from support.cache import conda_env, kept
from support.projects import edit, write
from wheelweld.checking.flow import check
from wheelweld.config.versions import Cuda
from wheelweld.cuda.gpus import compiled_by
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("slow")

VERSIONS = """
cuda:
  12: { toolkit: 12.9.1, architectures: [sm_70] }
  13: { toolkit: 13.5.1, architectures: [sm_90a, compute_80] }
"""


def held(built):
    """Each major's architectures. The one finding allowed is the RPATH that some Pythons add."""
    (report,) = check([built.wheel], variants=[*map(Variant, built.entry["majors"])])
    assert [f.message for f in report.findings if sys.base_prefix not in f.message] == []
    return {code.variant.major: " ".join(code.machine_code + code.ptx) for code in report.gpu_code}


@pytest.fixture(scope="module")
def gcc_15():
    """A folder for PATH whose gcc and g++ are newer than nvcc 12.9 accepts."""
    prefix = conda_env("gcc-15", "gxx_impl_linux-64=15", "sysroot_linux-64=2.28")

    def link(folder):
        for name in ("gcc", "g++"):
            (folder / name).symlink_to(prefix / f"bin/x86_64-conda-linux-gnu-{name}")

    return kept(f"{prefix.name}-links", link)


def test_no_settings_give_every_generation_and_dev_gives_one(wheelweld, sample):
    project = sample("kernel")
    built = wheelweld.build(project, cuda=("12", "13"))
    assert held(built) == {
        12: "sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
        13: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
    }
    assert [built.evaluate("demo.nvcc", major=major) for major in (12, 13)] == [12, 13]
    (report,) = check([wheelweld.build(project, "--dev").wheel])
    assert [(len(code.machine_code), code.ptx) for code in report.gpu_code] == [(1, ())]


@pytest.mark.parametrize("overlay", ["overlays/kernel-cmake", "overlays/kernel-meson"])
def test_the_architectures_reach_each_backend(wheelweld, sample, overlay):
    project = write(sample("kernel", overlay), {"ci/versions.yml": VERSIONS})
    built = wheelweld.build(project, cuda=("12", "13"))
    assert held(built) == {12: "sm_70", 13: "sm_90a compute_80"}


def test_a_change_of_architectures_is_built_and_the_projects_own_win(wheelweld, sample):
    project = write(sample("kernel"), {"ci/versions.yml": VERSIONS})
    assert held(wheelweld.build(project)) == {13: "sm_90a compute_80"}
    edit(project / "ci/versions.yml", "sm_90a, compute_80", "sm_86")
    assert held(wheelweld.build(project)) == {13: "sm_86"}
    own = wheelweld.build(project, env={"KERNEL_FLAGS": "-arch sm_89"})
    assert held(own) == {13: "sm_89 compute_89"}


def test_nvccs_own_error_is_shown(wheelweld, sample):
    said = wheelweld.refusal(sample("kernel"), env={"KERNEL_FLAGS": "-arch=sm_70"})
    assert "Unsupported gpu architecture 'sm_70'" in said


def test_a_real_conda_prefix(wheelweld, sample):
    prefix = conda_env("nvcc-12", "cuda-nvcc-impl=12.9", "cuda-cudart-static=12.9")
    project = write(sample("kernel"), {"ci/versions.yml": VERSIONS})
    # Only conda's packages have this library.
    edit(project / "setup.py", '"rt"]', '"rt", "nvptxcompiler_static"]')
    built = wheelweld.build(project, cuda=("12",), env={"CUDA_PATH_12": str(prefix)})
    assert held(built) == {12: "sm_70"}


@pytest.mark.parametrize("overlays", [(), ("overlays/kernel-cmake",)], ids=["bare", "cmake"])
def test_a_gcc_that_nvcc_rejects_is_replaced(wheelweld, sample, gcc_15, tmp_path, overlays):
    project = write(sample("kernel", *overlays), {"ci/versions.yml": VERSIONS})
    # nvcc looks for `gcc` alone, so the rest of the build keeps this machine's compiler.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gcc").symlink_to((gcc_15 / "gcc").readlink())
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "CC": None, "CMAKE_ARGS": "-DCMAKE_C_COMPILER=cc"}
    built = wheelweld.build(project, cuda=("12",), env=variables)
    assert built.evaluate("demo.gcc", major=12) == 14
    assert str(wheelweld.cache).encode() not in b"".join(built.members().values())


@pytest.mark.parametrize("variable", ["CXX", "CUDAHOSTCXX"])
def test_a_named_compiler_that_nvcc_rejects_is_refused(wheelweld, sample, gcc_15, variable):
    said = wheelweld.refusal(sample("kernel"), cuda=("12",), env={variable: f"{gcc_15}/g++"})
    assert f"{variable} is {gcc_15}/g++, which the nvcc of CUDA 12.9 rejects" in said
    assert "later than 14" in said


def test_the_gpu_table_agrees_with_nvcc(wheelweld, monkeypatch):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(wheelweld.cache))
    for cuda, release in (Cuda(12, "12.9.1"), (12, 9)), (Cuda(13, "13.5.1"), (13, 5)):
        command = [provide_toolkit(cuda, ["nvcc"]).nvcc, "--list-gpu-code"]
        listed = set(subprocess.check_output(command, text=True).split())
        # The table has no model of those two.
        assert {"sm_{}{}".format(*c) for c in compiled_by(release)} == listed - {"sm_88", "sm_101"}
