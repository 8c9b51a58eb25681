"""Kernels through real cibuildwheel on Docker, in a stand-in for the manylinux image."""

import json
import os

import pytest

from support.image import PYTHONS, python_prefix, stand_in_image
from support.projects import Wheelweld, edit, write
from support.tiny_c import library
from support.wheels import contents
from wheelweld.checking.flow import check

pytestmark = pytest.mark.tier("docker")

VERSIONS = f"""
cuda:
  12: {{ toolkit: 12.9.1, architectures: [sm_70] }}
  13: {{ toolkit: 13.5.1, architectures: [sm_90] }}
python: ["{PYTHONS[0]}"]
platforms: [linux-64]
"""


def test_a_release_compiles_each_majors_kernels(sample, tmp_path):
    project = write(sample("kernel", "overlays/kernel-cmake"), {"ci/versions.yml": VERSIONS})
    # It compiles only if the package's own copy of a header ranks above the toolkit's.
    write(project, {"vendor/thrust/version.h": "#define PINNED 1"})
    edit(project / "kernel.cu", "__global__", "#include <thrust/version.h>\n__global__")
    edit(project / "kernel.cu", "__GNUC__", "PINNED")
    vendored = "target_include_directories(demo SYSTEM PRIVATE vendor)\ninstall("
    edit(project / "CMakeLists.txt", "install(", vendored)
    env = {
        "CIBW_MANYLINUX_X86_64_IMAGE": stand_in_image(),
        "PATH": f"{os.environ['PATH']}{os.pathsep}{python_prefix(PYTHONS[0]) / 'bin'}",
    }
    done = Wheelweld(tmp_path).run("release", "--json", cwd=project, env=env)
    assert json.loads(done.stdout)["complete"]
    (report,) = check([*project.glob("dist/release/*manylinux*.whl")])
    assert not report.findings
    assert {code.variant.major: code.machine_code for code in report.gpu_code} == {
        12: ("sm_70",),
        13: ("sm_90",),
    }


def test_a_ready_made_binary_in_a_pure_package_is_tagged_and_repaired(sample, tmp_path):
    files = {"ci/versions.yml": VERSIONS.replace("linux-64", "linux-64, win-64")}
    project = write(sample("ready-made"), files | {"demo/work.bin": library("n", 0)})
    env = {
        "CIBW_MANYLINUX_X86_64_IMAGE": stand_in_image(),
        "PATH": f"{os.environ['PATH']}{os.pathsep}{python_prefix(PYTHONS[0]) / 'bin'}",
    }
    done = Wheelweld(tmp_path).run("release", "--json", cwd=project, env=env)
    assert not json.loads(done.stdout)["complete"]  # Windows must build its own
    (wheel,) = project.glob("dist/release/*.whl")
    assert wheel.name.startswith("demo-1.0-py3-none-manylinux")
    described = contents(wheel)["demo-1.0.dist-info/WHEEL"].decode()
    assert "Root-Is-Purelib: false" in described
    assert "none-any" not in described
