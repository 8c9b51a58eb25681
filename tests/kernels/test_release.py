"""Kernels through real cibuildwheel on Docker, in a stand-in for the manylinux image."""

import json
import os

import pytest

from support.image import PYTHONS, python_prefix, stand_in_image
from support.projects import Wheelweld, write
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
