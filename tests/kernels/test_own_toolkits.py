"""The user's toolkits and CUDACXX. Each nvcc here is a script that only says its version."""

import subprocess

import pytest

from support.projects import write
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import find_project
from wheelweld.console import PlainProgress
from wheelweld.cuda.layout import target_folder
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.errors import WheelweldError

TARGET = target_folder(host_platform())


@pytest.fixture(autouse=True)
def nothing_is_fetched(tmp_path, monkeypatch):
    for name in ("CUDA_PATH", "CUDA_HOME", "CUDACXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "wheelweld.building.toolkits.provide_toolkit",
        lambda cuda, *_, **__: Toolkit(
            install(tmp_path / f"fetched-{cuda.major}", cuda.minor_release), cuda.minor_release
        ),
    )


def install(root, version, target=".", nvcc=True):
    major, minor = map(int, version.split("."))
    header = f"#define CUDA_VERSION {major * 1000 + minor * 10}\n"
    write(root, {f"{target}/include/cuda.h": header, f"{target}/lib/stubs/libcuda.so": ""})
    if nvcc:
        write(root, {"bin/nvcc": f'#!/bin/sh\necho "$0, release {version}, V{version}"'})
        (root / "bin/nvcc").chmod(0o755)
    return root


@pytest.fixture
def variables_of(tmp_path):
    def variables(major, settings="", components=("nvcc",), **options):
        files = {"pyproject.toml": f"[project]\nname = 'demo'\n{settings}"}
        project = find_project(write(tmp_path / "demo", files))
        (cuda,) = project.versions.select([str(major)])
        toolkits = Toolkits(project.versions, Options(**options), PlainProgress())
        spec = BuildSpec(project.packages[0], cuda.variant, "3.11")
        toolkit = toolkits.toolkit(spec, frozenset(components))
        found = toolkit_variables(toolkit, windows=False)
        return found.values | found.search_paths

    return variables


def nvcc_behind(program):
    return subprocess.check_output([program, "--version"], text=True).partition(",")[0]


def test_each_major_has_its_own_at_once(tmp_path, monkeypatch, variables_of):
    monkeypatch.setenv("CUDA_PATH_12", str(install(tmp_path / "twelve", "12.6")))
    monkeypatch.setenv("CUDA_PATH", str(install(tmp_path / "thirteen", "13.0")))
    assert nvcc_behind(variables_of(12)["CUDACXX"]) == f"{tmp_path}/twelve/bin/nvcc"
    assert nvcc_behind(variables_of(13)["CUDACXX"]) == f"{tmp_path}/thirteen/bin/nvcc"
    assert variables_of(13, components=())["CUDA_HOME"] == f"{tmp_path}/thirteen"
    install(tmp_path / "third", "13.1")
    settings = "[tool.wheelweld.cu13]\nenvironment.CUDA_HOME = '../third'"
    assert nvcc_behind(variables_of(13, settings)["CUDACXX"]) == f"{tmp_path}/third/bin/nvcc"


@pytest.mark.parametrize("named", [".", TARGET])
def test_condas_layout_is_seen_as_nvidias(tmp_path, monkeypatch, variables_of, named):
    prefix = install(tmp_path / "env", "12.9", TARGET)
    monkeypatch.setenv("CUDA_PATH", str(prefix / named))
    variables = variables_of(12, components=())
    root = tmp_path / variables["CUDA_PATH"]
    for path in ("include/cuda.h", "lib64/stubs/libcuda.so", f"{TARGET}/include/cuda.h"):
        assert (root / path).resolve().is_relative_to(prefix / TARGET)
    assert nvcc_behind(root / "bin/nvcc") == variables["CUDACXX"] == f"{prefix}/bin/nvcc"
    assert variables["LIBRARY_PATH"] == [f"{root}/lib64", f"{root}/lib64/stubs"]


def test_cudacxx_brings_its_toolkit_and_the_other_major_is_told(
    tmp_path, monkeypatch, variables_of, capsys
):
    nvcc = install(tmp_path / "mine", "13.0") / "bin/nvcc"
    monkeypatch.setenv("CUDACXX", str(nvcc))
    variables = variables_of(13)
    assert variables["CUDACXX"] == nvcc_behind(f"{variables['CUDA_HOME']}/bin/nvcc") == str(nvcc)
    assert nvcc_behind(variables_of(12)["CUDACXX"]) == f"{tmp_path}/fetched-12/bin/nvcc"
    assert f"demo cu12: CUDACXX is {nvcc}, of CUDA 13.0, so" in capsys.readouterr().err
    assert "fetched-13" in variables_of(13, use_own_toolkit=False)["CUDACXX"]
    assert "does not use CUDACXX" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("variables", "cuda", "message"),
    [
        ({"CUDACXX": "13.0/bin/nvcc"}, ["12"], "of CUDA 13.0, which cannot build demo cu12"),
        ({"CUDACXX": "12.6/bin/nvcc"}, ["12.9"], "with the headers of CUDA 12.9"),
        ({"CUDACXX": "12.6/bin/nvcc", "CUDA_PATH": "bare"}, [], "with the headers of CUDA 12.8"),
        ({"CUDACXX": "nowhere/nvcc"}, [], "which is no program"),
        ({"CUDA_PATH": "bare"}, [], "your CUDA 12.8 toolkit has no nvcc"),
        ({"CUDA_PATH_12": "13.0"}, [], "CUDA_PATH_12 is .* which is CUDA 13.0"),
    ],
)
def test_what_does_not_fit_is_refused(
    tmp_path, monkeypatch, variables_of, variables, cuda, message
):
    install(tmp_path / "bare", "12.8", nvcc=False)
    for version in ("12.6", "13.0"):
        install(tmp_path / version, version)
    for name, path in variables.items():
        monkeypatch.setenv(name, str(tmp_path / path))
    with pytest.raises(WheelweldError, match=message):
        variables_of(12, cuda=cuda)
