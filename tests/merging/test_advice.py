"""The command in an ImportError is one for the tool that manages the environment."""

import os
import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.merging import Site, make_wheel, merged
from support.projects import write

pytestmark = pytest.mark.skipif(os.name == "nt", reason="it runs the advice in a POSIX shell")

WANTED = '"cuda-bindings>=13,<14"'


def advised(tmp_path, python):
    """The last command of the error, which is for CUDA 13."""
    site = Site(tmp_path / "site", str(python)).install(merged(tmp_path).wheel)
    env = {"PYTHONPATH": str(site.folder)}
    said = subprocess.run([python, "-c", "import pkg.mod"], env=env, capture_output=True, text=True)
    return [line.strip() for line in said.stderr.splitlines() if line.startswith("  ")][-1], env


def uv_venv(folder):
    subprocess.run([find_uv_bin(), "-q", "venv", "-p", sys.executable, folder], check=True)
    return folder / "bin/python"


@pytest.mark.parametrize("maker", ["uv", pytest.param("venv", marks=pytest.mark.tier("slow"))])
def test_it_works_in_an_environment_with_no_pip(tmp_path, maker):
    home = tmp_path / "an environment"
    if maker == "uv":
        uv_venv(home)
    else:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    command, env = advised(tmp_path, home / "bin/python")
    files = {"cuda/bindings/__init__.py": "__version__ = '13.0.3'"}
    index = tmp_path / "index"
    make_wheel(index, files, name="cuda_bindings", version="13.0.3", tag="py3-none-any")
    path = f"{os.path.dirname(find_uv_bin())}{os.pathsep}{os.defpath}"
    offline = f"{command} --no-index --find-links {shlex.quote(str(index))}"
    subprocess.run(offline, shell=True, check=True, env={"PATH": path, "HOME": str(tmp_path)})
    subprocess.run([home / "bin/python", "-c", "import pkg.mod"], env=env, check=True)


def test_a_uv_project_would_undo_a_plain_install(tmp_path):
    project = write(tmp_path / "project", {"uv.lock": ""})
    assert (
        advised(tmp_path, uv_venv(project / ".venv"))[0] == f"uv add {WANTED} --project {project}"
    )


@pytest.mark.parametrize(
    ("more", "command"),
    [
        ({}, f"conda install -c conda-forge {WANTED} --prefix {{}}"),
        ({"conda-meta/pixi": ""}, f"pixi add {WANTED}"),
    ],
)
def test_bindings_from_conda_are_changed_by_conda(tmp_path, more, command):
    """The prefix is a stand-in, with conda's record of the package."""
    python = uv_venv(prefix := tmp_path / "prefix")
    write(prefix, {"conda-meta/cuda-bindings-11.8.0-py311_0.json": "{}", **more})
    assert advised(tmp_path, python)[0] == command.format(prefix)
