"""The copied backend cannot import wheelweld, so these tests hold it to the same facts."""

import os

import pytest

from support.adopted import init
from support.projects import write
from wheelweld.config.project import find_project
from wheelweld.cuda.bindings import floor_of
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.scaffolding import backend


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """CUDA_PATH at 13.5. The backend changes this process's variables, so they are a copy."""
    root = write(tmp_path / "cuda", {"include/cuda.h": "#define CUDA_VERSION 13050\n"})
    for folder in ("include/cccl", "lib", "lib64/stubs", "bin"):
        (root / folder).mkdir(parents=True)
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "CUDA_PATH": str(root)})
    return Toolkit(root, "13.5")


@pytest.mark.parametrize(
    ("stated", "floor"), [("", "13.5.0"), ("bindings-floor: 13.0.1", "13.0.1")]
)
def test_the_floor_under_a_newer_toolkit(toolkit, tmp_path, monkeypatch, stated, floor):
    files = {
        "ci/versions.yml": f"cuda:\n  13: {{toolkit: 13.0.2, {stated}}}\n",
        "pyproject.toml": "[project]\nname = 'demo'\nversion = '1'\n",
        "demo.pyx": "from cuda.bindings cimport cydriver\n",
    }
    root = write(tmp_path / "demo", files)
    assert init(root) == 0
    monkeypatch.chdir(root)
    (cuda,) = find_project(root).versions.cuda
    assert floor_of(cuda, toolkit.version) == floor
    assert backend._Build("wheel", None).run_time_bindings == f"cuda-bindings>={floor},<14"


@pytest.mark.parametrize("with_nvcc", [False, True])
def test_the_toolkit_variables(toolkit, with_nvcc):
    if with_nvcc:
        (toolkit.root / "bin/nvcc").touch(mode=0o755)
    expected = toolkit_variables(toolkit, windows=False)
    os.environ["WHEELWELD_BUILD_CUDA_MAJOR"] = "13"
    before = dict(os.environ)
    backend._put_on_search_paths(toolkit.root, with_cccl=True)
    assert ("CUDACXX" in os.environ) == with_nvcc
    assert os.environ == before | expected.values | {
        name: os.pathsep.join([*folders, *filter(None, [before.get(name)])])
        for name, folders in expected.search_paths.items()
    }
