"""Building against torch, and trying what was built. Each torch here is a stand-in."""

import json
import sys

import pytest

from merge_wheels import read_manifest
from support.projects import c_module, edit, write
from support.torches import CXX_SYMBOL, make_torch
from wheelweld.config.platforms import host_platform
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.cuda.torch import NoTorchError, TorchChoice
from wheelweld.wheels import read_metadata

PYTHON = "{}.{}".format(*sys.version_info)
VERSIONS = f"""
cuda:
  12: {{ toolkit: 12.9.1, torch: [900.9, 900.10] }}
  13: {{ toolkit: 13.5.1, torch: [900.10] }}
python: [{PYTHON}]
platforms: [{host_platform().name}]
"""
STABLE = "aoti_torch_later"


@pytest.fixture
def index(tmp_path):
    """The variables for an index with several builds of some releases."""
    folder, newer = tmp_path / "index", f"{CXX_SYMBOL} {STABLE}"
    make_torch(folder, "900.9.0", "12.6")
    for local, cuda in {"cpu": None, "cu128": "12.8", "cu134": "13.4", "rocm7.0": None}.items():
        make_torch(folder, f"900.10.0+{local}", cuda, newer)
    make_torch(folder, "900.11.0+cu134", "13.4", newer)
    return {"UV_FIND_LINKS": str(folder)}


def taking(project, symbol):
    write(project, {"demo.c": c_module(f"(long)&{symbol} != 1", f"extern char {symbol};")})


def test_a_build_is_found_by_its_local_version(index, monkeypatch):
    for name, value in (index | {"PIP_NO_INDEX": "1"}).items():
        monkeypatch.setenv(name, value)
    choice, here = TorchChoice("demo", Cuda(12, "12.9")), Target(host_platform(), PYTHON)
    ruled_out = [line for line in choice.constraints(["torch==900.10.*"], here) if "!=" in line]
    assert ruled_out == ["torch!=900.10.0+rocm7.0", "torch!=900.10.0+cu134"]
    with pytest.raises(NoTorchError, match=r"has only 900\.11\.0\+cu134"):
        choice.constraints(["torch==900.11.*"], here)


@pytest.mark.tier("slow")
def test_a_bare_setup_py_is_built_split_and_tested_for_each_release(wheelweld, c_project, index):
    taking(c_project, CXX_SYMBOL)
    edit(c_project / "setup.py", "setup(ext", "import torch\nsetup(ext")
    with (c_project / "pyproject.toml").open("a") as pyproject:
        pyproject.write("\n[tool.wheelweld]\nsplit = true\n")
    test = "import torch, demo\ndef test(): assert demo.value"
    matrix = "workflows: {nightly: {axes: {CUDA_VER: 13}}}"
    write(
        c_project,
        {"ci/versions.yml": VERSIONS, "ci/test-matrix.yml": matrix, "tests/test_a.py": test},
    )

    def run(*arguments):
        return json.loads(wheelweld.run(*arguments, "--json", cwd=c_project, env=index).stdout)

    (wheel,) = run("build")["wheels"]
    assert wheel["variants"] == ["cu12torch900.9", "cu12torch900.10", "cu13torch900.10"]
    assert [b["torch"] for b in wheel["builds"]] == ["900.9.0", "900.10.0+cu128", "900.10.0+cu134"]
    assert len(wheel["parts"]) == 3
    results = run("test", "--under", "12")["results"]
    assert [(r["torch"], r["tests"]) for r in results] == [
        ("900.9", "passed"),
        ("900.10", "passed"),
    ]
    (job,) = run("run", "--all", "--workflow", "nightly", "--wheels", "dist")["jobs"]
    assert job["loaded"]["torch"] == "900.10.0+cu134"


@pytest.mark.tier("slow")
def test_the_stable_abi_is_built_once_and_gets_a_floor(wheelweld, c_project, index):
    taking(c_project, STABLE)
    edit(c_project / "pyproject.toml", '"setuptools"', '"setuptools", "torch"')
    edit(
        c_project / "pyproject.toml", "[project]\n", '[project]\ndependencies = ["torch>=900.9"]\n'
    )
    write(c_project, {"ci/versions.yml": VERSIONS.replace("[900.10]", "[900.11, 900.12]")})
    done = wheelweld.run("build", "--cuda", "13", cwd=c_project, env=index)
    assert f"its floor is torch 900.10, as 900.9 lacks {STABLE}" in done.stderr
    (wheel,) = c_project.glob("dist/*.whl")
    assert [*map(str, read_manifest(wheel).variants)] == ["cu13"]
    assert "torch>=900.10" in read_metadata(wheel).get_all("Requires-Dist")


@pytest.mark.tier("slow")
def test_a_torch_of_another_major_is_refused(wheelweld, c_project, index):
    edit(c_project / "pyproject.toml", '"setuptools"', '"setuptools", "torch==900.9.0"')
    assert "demo cu13 needs a torch for CUDA 13" in wheelweld.refusal(c_project, env=index)
