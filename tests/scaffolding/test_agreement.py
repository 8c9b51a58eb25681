"""The copied backend cannot import wheelweld, so these tests hold it to the same facts."""

import os
import shutil

import pytest

from merge_wheels import Variant
from support.adopted import init
from support.projects import write
from support.wheels import make_wheel
from wheelweld.config.project import find_project
from wheelweld.cuda import add_ons, libraries
from wheelweld.cuda.bindings import floor_of
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.environments.installed import Installed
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


def test_the_settings_for_every_major_and_nvidias_other_wheels(toolkit, tmp_path, monkeypatch):
    settings = """
        [project]
        name = "demo"
        [tool.wheelweld]
        per-major = true
        build-requires = ["ninja"]
        environment = { A = "all", B = "all" }
        cu13 = { build-requires = ["nvidia-nccl-cu13>=2"], environment = { B = "13" } }
    """
    root = write(tmp_path / "demo", {"pyproject.toml": settings})
    assert init(root) == 0
    monkeypatch.chdir(root)
    expected = find_project(root).packages[0].settings.for_variant(Variant(13))
    build = backend._Build("wheel", None)
    assert tuple(build.build_requires) == expected.build_requires
    assert os.environ.items() >= expected.environment.items()

    files = {"nvidia/nccl/include/nccl.h": "", "nvidia/nccl/lib/libnccl.so.2": ""}
    wheel = make_wheel(tmp_path, files, name="nvidia-nccl-cu13")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    monkeypatch.syspath_prepend(tmp_path / "site")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert backend._join_add_ons(build.build_requires, theirs)
    add_ons.join_add_ons([Installed.from_wheel(wheel)], ours, windows=False)
    for path in ("include/nccl.h", "lib/libnccl.so"):
        assert (ours / path).is_file()
        assert (theirs / path).is_file()
    backend._put_add_ons_on_search_paths(theirs)
    for name, folders in add_ons.search_paths(theirs, windows=False).items():
        assert os.environ[name].split(os.pathsep) == folders


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (["helper"], []),
        (["helper[multi-gpu]"], ["nccl"]),
        (["Helper [Multi_GPU] >=1", "helper"], ["nccl"]),
        (["helper", "helper[other, dnn]"], ["cudnn"]),
        (["helper[all]"], ["cudnn", "nccl"]),
        (["outer"], ["cudnn"]),
        (["outer[multi-gpu]"], ["cudnn"]),
        (["torch"], []),
    ],
)
def test_the_add_ons_that_come_through_other_requirements(tmp_path, monkeypatch, named, expected):
    requires = {
        "helper": [
            "nvidia-nccl-cu13; sys_platform != 'none' and extra == 'multi_gpu'",
            "nvidia-cudnn-cu13; extra == 'dnn'",
            "helper[dnn,multi-gpu]; extra == 'all'",
        ],
        "outer": ["helper[dnn]"],
        "torch": ["nvidia-nccl-cu13"],
        "nvidia-nccl-cu13": [],
        "nvidia-cudnn-cu13": ["nvidia-cublas"],
        "nvidia-cublas": [],
    }
    for name, lines in requires.items():
        library = name.split("-")[1] if "-" in name else None
        files = {f"nvidia/{library}/include/{library}.h": ""} if library else {}
        wheel = make_wheel(tmp_path, files, name=name, requires=lines)
        shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    monkeypatch.syspath_prepend(tmp_path / "site")
    ours = add_ons.add_ons_among(Installed.in_folder(tmp_path / "site"), named)
    assert [add_on.name for add_on in ours] == [f"nvidia-{name}-cu13" for name in expected]
    backend._join_add_ons(named, theirs := tmp_path / "theirs")
    assert sorted(header.stem for header in theirs.glob("include/*")) == expected


def test_the_projects_that_are_no_add_ons():
    assert backend._TOOLKIT_PROJECT.pattern == libraries._TOOLKIT_PROJECT.pattern
