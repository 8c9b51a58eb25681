"""A repository in the shape of RAPIDS': no sdists, a name for each build, others' libraries."""

import json
import os
import shutil
import subprocess
import zipfile
from types import SimpleNamespace

import pytest

from support.git import commit_all, git
from support.image import python_prefix, stand_in_image
from support.projects import Wheelweld, edit, write
from support.tiny_c import compile_library
from support.wheels import contents, make_wheel
from wheelweld.building.builders.cibuildwheel.builder import copy_source
from wheelweld.config.project import find_project
from wheelweld.sources.snapshot import take_snapshot
from wheelweld.wheels import read_metadata

LOADER = "import ctypes\ndef load_library(): ctypes.CDLL(f'{__path__[0]}/liblogger.so')\n"


def library(soname, function, value):
    return compile_library(f"int {function}(void) {{ return {value}; }}", f"-Wl,-soname,{soname}")


@pytest.fixture
def root(sample):
    root = write(sample("suffixed-monorepo"), {".gitignore": "dist"})
    for package in root.glob("packages/*"):
        shutil.copy(root / "backend/suffixing.py", package)
    commit_all(root)
    git(root, "tag", "v1.0")
    return root


@pytest.fixture
def index(tmp_path):
    """An add-on with the layout of NCCL's wheel, and a library like RAPIDS' logger."""
    for major in (12, 13):
        files = {
            "nvidia/madeup/include/madeup.h": "int madeup(void);",
            "nvidia/madeup/lib/libmadeup.so.2": library("libmadeup.so.2", "madeup", major),
        }
        make_wheel(tmp_path / "index", files, name=f"nvidia-madeup-cu{major}", version="2.7")
    logger = library("liblogger.so", "logger", 200)
    files = {"logger/__init__.py": LOADER, "logger/liblogger.so": logger}
    return make_wheel(tmp_path / "index", files, name="logger", version="999").parent


@pytest.fixture
def wheelweld(tmp_path, index):
    wheelweld = Wheelweld(tmp_path / "home")
    path = os.pathsep.join([os.environ["PATH"], str(python_prefix("3.11") / "bin")])
    wheelweld.variables |= {"PIP_FIND_LINKS": str(index), "PATH": path}
    return wheelweld


def value_of(expression, wheels, site, major):
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    command = [python_prefix("3.11") / "bin/python", "-c", f"import top; print({expression})"]
    variables = {"WHEELWELD_CUDA_MAJOR": str(major)}
    return subprocess.check_output(command, cwd=site, env=variables, text=True).strip()


@pytest.mark.parametrize(
    "builder",
    [
        pytest.param("sysroot", marks=pytest.mark.tier("slow")),
        pytest.param("cibuildwheel", marks=pytest.mark.tier("docker")),
    ],
)
def test_it_is_released_from_the_checkout(wheelweld, root, index, tmp_path, builder):
    variables = {} if builder == "sysroot" else {"CIBW_MANYLINUX_X86_64_IMAGE": stand_in_image()}
    done = wheelweld.run("release", "--builder", builder, "-j2", "--json", cwd=root, env=variables)
    result = json.loads(done.stdout)
    assert result["complete"]
    base, top = (root / "dist/release" / entry["file"] for entry in result["files"])
    assert read_metadata(top).get_all("Requires-Dist") == [
        "base==1.0",
        'base[cu12]==1.0; extra == "cu12"',
        'base[cu13]==1.0; extra == "cu13"',
    ]
    of_base = read_metadata(base).get_all("Requires-Dist")
    assert 'nvidia-madeup-cu13==2.*; extra == "cu13"' in of_base
    assert not [name for name in contents(base) if "libmadeup" in name or "liblogger" in name]
    for major in (12, 13):
        wheels = [base, top, *index.glob(f"*cu{major}*"), *index.glob("logger*")]
        assert value_of("top.value", wheels, tmp_path / f"{major}", major) == f"432{major}"


def test_a_containers_copy_has_the_history_without_the_checkout(root, tmp_path):
    snapshot = take_snapshot(find_project(root).package("base"), root)
    _, checkout = copy_source(SimpleNamespace(snapshot=snapshot, hidden=[]), tmp_path / "copy")
    shutil.rmtree(root)
    assert git(checkout, "describe", "--tags", "--dirty") == "v1.0\n"
    assert (checkout / "native/answer.h").is_file()


@pytest.mark.tier("slow")
def test_a_build_follows_its_suffixed_sibling(wheelweld, root):
    edit(root / "packages/top/pyproject.toml", '["setuptools"]', '["setuptools", "base"]')
    wheelweld.build_all(root, "--cuda", "13")
    assert not any(built.reason for built in wheelweld.build_all(root, "--cuda", "13").values())
    edit(root / "packages/base/base/__init__.py", "import logger", "import logger  # edited")
    top = wheelweld.build_all(root, "--cuda", "13")["top"]
    assert top.reason == "base-cu13 changed"
    assert any(b"# edited" in data for data in top.members().values())
