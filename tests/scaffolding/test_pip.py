"""Plain pip on packages/core, with no wheelweld: from the folder, editable, and from the sdist."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.cache import environment
from wheelweld.config.project import find_project
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("slow")

PROJECT = find_project(Path(__file__).parent)
OLDER, NEWEST = PROJECT.versions.cuda[-2:]
REPORT = """
import importlib.metadata as metadata, weldgpu.core as core
print(core.BUILD_CUDA_VERSION // 1000, metadata.version("cuda-bindings").partition(".")[0])
print(*(line for line in metadata.requires("weldgpu-core") if "cuda" in line))
"""


def variables(cuda, named=False):
    """Unless it is `named`, the newest major is left to the backend to fetch."""
    env = {k: v for k, v in os.environ.items() if k not in ("CUDA_PATH", "CUDA_HOME")}
    env |= {"CFLAGS": "-O0 -g0", "CXXFLAGS": "-O0 -g0"}
    if cuda == NEWEST and not named:
        return env
    return env | {"CUDA_PATH": str(provide_toolkit(cuda, ()).root)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """One tree for every test, so that each build finds what the others left behind."""
    copy = tmp_path_factory.mktemp("pip") / "core"
    return shutil.copytree(PROJECT.package("core").path, copy)


@pytest.fixture
def install(tmp_path):
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, tmp_path], check=True)
    python = tmp_path / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def install_and_check(cuda, *what, named=False):
        pip = [environment("pip"), "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
        subprocess.run([*pip, *what], env=variables(cuda, named), check=True)
        assert subprocess.check_output([python, "-I", "-c", REPORT], text=True).splitlines() == [
            f"{cuda.major} {cuda.major}",
            f"cuda-bindings>={cuda.bindings_floor},<{cuda.major + 1}",
        ]

    return install_and_check


def test_install_switches_majors(source, install):
    install(NEWEST, source)
    install(OLDER, source)


def test_an_editable_install_switches_majors(source, install):
    install(OLDER, "-e", source)
    install(NEWEST, "-e", source, named=True)  # or it would keep the environment's


def test_an_sdist_made_beside_one_major_builds_for_another(source, install, tmp_path):
    build = [sys.executable, "-m", "build", "--sdist", "--installer=uv", "-o", tmp_path, source]
    subprocess.run(build, env=variables(NEWEST), check=True)
    (sdist,) = tmp_path.glob("*.tar.gz")
    install(OLDER, "--no-cache-dir", sdist)
