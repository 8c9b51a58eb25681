"""uv's own commands on a project that `wheelweld init` has set up."""

import os
import subprocess
import sys
import tomllib

import pytest
from uv import find_uv_bin

from support.adopted import init
from support.projects import copy_project, edit, write
from support.wheels import make_wheel
from wheelweld.scaffolding import backend

VERSIONS = "cuda:\n  12: {toolkit: 12.9.1}\n  13: {toolkit: 13.5.1}"
MAJORS = (
    "import native, importlib.metadata as m; print(native.MAJOR, m.version('cuda-bindings')[:2])"
)
EXTRAS = """[project.optional-dependencies]
cu12 = ["cuda-bindings==12.9.*"]
cu13 = ["cuda-bindings==13.*"]
[tool.uv]
conflicts = [[{extra = "cu12"}, {extra = "cu13"}]]
[dependency-groups]"""


@pytest.fixture
def workspace(tmp_path):
    root = write(copy_project(tmp_path, "uv-workspace"), {"ci/versions.yml": VERSIONS})
    edit(
        root / "libs/native/pyproject.toml", "dynamic", 'dependencies = ["cuda-bindings"]\ndynamic'
    )
    return root


def uv(root, *arguments, **variables):
    unset = ("CUDA_PATH", "CUDA_HOME", "VIRTUAL_ENV", "UV_CONSTRAINT", "UV_PROJECT_ENVIRONMENT")
    inherited = {name: value for name, value in os.environ.items() if name not in unset}
    env = inherited | {"UV_PYTHON": sys.executable, "UV_NO_DEV": "1"} | variables
    command = [find_uv_bin(), *arguments]
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_uv_locks_either_major_and_builds_for_it(workspace):
    assert init(workspace) == 0
    other = write(workspace / "cuda", {"include/cuda.h": "#define CUDA_VERSION 13050\n"})
    uv(workspace, "lock", "-Pcuda-bindings==12.9.*", CC="false", CUDA_PATH=str(other))
    assert uv(workspace, "run", "python", "-c", MAJORS, CUDA_PATH=str(other)) == "12 12"
    uv(workspace, "lock", "--check")
    uv(workspace, "lock", "-Pcuda-bindings==13.0.3", CC="false")  # older than the floor
    assert uv(workspace, "run", "python", "-c", MAJORS) == "13 13"


@pytest.mark.tier("slow")
def test_of_a_lock_with_both_majors_the_extra_decides(workspace):
    edit(workspace / "pyproject.toml", "[dependency-groups]", EXTRAS)
    assert init(workspace) == 0
    assert uv(workspace, "run", "--extra=cu12", "python", "-c", MAJORS) == "12 12"


@pytest.mark.tier("slow")
def test_an_environment_for_each_major_gets_its_own_build(workspace):
    edit(workspace / "pyproject.toml", "[dependency-groups]", EXTRAS)
    assert init(workspace) == 0
    uv(workspace, "lock")
    for major in (12, 13, 12):
        command = ("run", f"--extra=cu{major}", "python", "-c", MAJORS)
        assert uv(workspace, *command, UV_PROJECT_ENVIRONMENT=f".{major}") == f"{major} {major}"


@pytest.mark.tier("slow")
@pytest.mark.oldest
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what uv has open")
def test_uv_pip_builds_for_the_environment_that_it_installs_into(workspace):
    assert init(workspace) == 0
    for name, major in {".venv": 13, "other": 12}.items():
        uv(workspace, "venv", name)
        uv(workspace, "pip", "install", "-p", name, f"cuda-bindings=={major}.*")
    uv(workspace, "pip", "install", "-p", "other", "-e", "libs/native")
    built = subprocess.check_output([workspace / "other/bin/python", "-c", MAJORS], text=True)
    assert built.strip() == "12 12"


@pytest.mark.tier("slow")
@pytest.mark.parametrize(
    ("projects", "tools", "constant"),
    [
        (["c-module", "overlays/meson"], ["meson-python"], "demo.value"),
        (["probe", "overlays/probe-cmake"], ["scikit-build-core", "cmake"], "probe.VERSION"),
    ],
    ids=["meson", "cmake"],
)
def test_a_rebuild_on_import_has_the_toolkit_of_its_own_major(tmp_path, projects, tools, constant):
    root, name = copy_project(tmp_path / "a project", *projects), constant.partition(".")[0]
    file = write(root, {"ci/versions.yml": VERSIONS}) / "pyproject.toml"
    settings = f"""
[tool.scikit-build.editable]
rebuild = true
verbose = false
[dependency-groups]
dev = {[*tools, "ninja"]}
cu12 = ["cuda-bindings==12.9.*", "cuda-toolkit[cudart]==12.9.1"]
cu13 = ["cuda-bindings==13.5.*", "cuda-toolkit[cudart]==13.5.1"]
[tool.uv]
conflicts = [[{{group = "cu12"}}, {{group = "cu13"}}]]
no-build-isolation-package = ["{name}"]
"""
    file.write_text(file.read_text() + settings)
    assert init(root) == 0

    def value(major):
        command = ("run", f"--group=cu{major}", "python", "-c", f"import {name}; print({constant})")
        # `cmake --install` skips a file whose date is within a second of the installed one's.
        variables = {"CMAKE_INSTALL_ALWAYS": "1", "UV_NO_DEV": "0"}
        return uv(root, *command, UV_PROJECT_ENVIRONMENT=f".{major}", **variables)

    assert (value(12), value(13)) == ("12090", "13050")
    edit(root / f"{name}.c", "CUDA_VERSION", "CUDA_VERSION + 1")
    assert (value(12), value(13)) == ("12091", "13051")
    command = ("run", "--group=cu13", "python", "-c", f"import {name}")
    with pytest.raises(AssertionError, match="built for CUDA 12, and is installed beside cuda_"):
        uv(root, *command, UV_PROJECT_ENVIRONMENT=".12", UV_NO_DEV="0")


@pytest.mark.parametrize(
    ("locked", "expected"),
    [
        ("six 1.0", None),
        ("cuda-bindings 13.5.1, cuda-bindings 13.4.0, torch 2.9.0+cu130", (13, 4)),
        ("torch 2.9.0+cu128", (12,)),
        ("torch 2.8.0, nvidia-cuda-runtime-cu12 12.8.90", (12,)),
        ("cuda-bindings 14.0.0", None),
    ],
)
def test_the_locked_release(locked, expected):
    packages = [dict(zip(("name", "version"), p.split(), strict=True)) for p in locked.split(",")]
    assert backend._locked_release({"package": packages}, {"12": {}, "13": {}}) == expected


@pytest.fixture(scope="module")
def both_majors(tmp_path_factory):
    root = tmp_path_factory.mktemp("both majors")
    for release in ("cuda-bindings 12.9.4", "cuda-bindings 13.4.0", "torch 2.9.0+cu128"):
        name, version = release.split()
        make_wheel(root / "wheels", {}, name=name, version=version)
    pyproject = """
        [project]
        name = "top"
        version = "0"
        [project.optional-dependencies]
        by-marker = ["cuda-bindings<13; os_name!='java'", "cuda-bindings>13; os_name=='java'"]
        [dependency-groups]
        old = ["cuda-bindings<13"]
        new = ["cuda-bindings>13"]
        torch = ["torch"]
        [tool.uv]
        default-groups = ["old"]
        conflicts = [[{group = "old"}, {group = "new"}, {extra = "by-marker"}]]
    """
    write(root, {"pyproject.toml": pyproject})
    uv(root, "lock", "--no-index", "--find-links=wheels")
    return root


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("sync", (12, 9)),
        ("sync --no-group old --group=new", (13, 4)),
        ("sync --no-default-groups --extra by-marker", (12, 9)),
        ("sync --only-group torch", (12,)),
        ("sync --no-group old --group new --group torch", (13, 4)),
        ("sync --no-default-groups", None),
        pytest.param(
            "sync --no-default-groups --extra by-marker,by-marker",
            (12, 9),
            marks=pytest.mark.tier("slow"),  # not repeated with the oldest uv, which refuses a list
        ),
        ("run --only-group new train.py --project its-own", (13, 4)),
        ("run --only-group new python cu12.py --group its-own", (13, 4)),
    ],
)
def test_of_several_locked_majors_uv_says_which(both_majors, monkeypatch, arguments, expected):
    monkeypatch.setenv("UV", find_uv_bin())
    monkeypatch.setattr(backend, "_frontend", lambda entry: both_majors)
    monkeypatch.setattr(backend, "_frontend_arguments", arguments.split)
    lock = tomllib.loads((both_majors / "uv.lock").read_text())
    assert backend._locked_release(lock, {"12": {}, "13": {}}) == expected


@pytest.mark.parametrize(
    ("arguments", "kind", "follows"),
    [
        ("-q run wheelweld build", "wheel", True),
        ("pip install -e .", "editable", False),
        ("build", "wheel", False),
        ("", "editable", True),
        ("", "wheel", False),
    ],
)
def test_only_uvs_project_commands_follow_the_lock(tmp_path, monkeypatch, arguments, kind, follows):
    lock = "[[package]]\nname = 'a'\nsource = {editable = 'a'}"
    monkeypatch.chdir(write(tmp_path, {"uv.lock": lock, "a/pyproject.toml": ""}) / "a")
    monkeypatch.setenv("UV", "uv")
    monkeypatch.setattr(sys, "argv", ["-c"])
    monkeypatch.setattr(backend, "_frontend_arguments", arguments.split)
    assert backend._uv_lock(kind) == (tomllib.loads(lock) if follows else None)


def cache_keys(package):
    tools = tomllib.loads((package / "pyproject.toml").read_text())["tool"]
    return [value for key in tools.get("uv", {}).get("cache-keys", []) for value in key.values()]


def test_the_users_own_cache_keys_stay(workspace):
    package = workspace / "libs/native"
    edit(
        package / "pyproject.toml",
        "[project]",
        "[tool.uv]\ncache-keys = [{file = '*.c'}]\n[project]",
    )
    assert init(workspace) == 0
    assert cache_keys(package)[:3] == ["*.c", "../../uv.lock", "CUDA_PATH"]
    assert init(workspace, "--check") == 0


def test_no_table_is_added_that_would_hide_the_repositorys_index(tmp_path):
    package = copy_project(tmp_path / "packages/demo", "c-module")
    assert init(write(tmp_path, {"uv.toml": "index-url = 'https://example.org/simple'"})) == 0
    assert cache_keys(package) == []


@pytest.mark.tier("slow")
def test_kernels_for_a_locked_12_are_refused_with_a_cure_that_works_for_uv(workspace):
    settings = "[tool.wheelweld]\ntoolkit-components = ['cudart', 'nvcc']\n[project]"
    edit(workspace / "libs/native/pyproject.toml", "[project]", settings)
    assert init(workspace) == 0
    uv(workspace, "lock", "-Pcuda-bindings==12.9.*")
    with pytest.raises(AssertionError, match="run uv in `wheelweld shell 12`"):
        uv(workspace, "sync", UV_NO_WRAP="1")


@pytest.mark.tier("slow")
def test_meson_rebuilds_a_kernel_on_import_with_the_nvcc_of_the_install(tmp_path):
    root = copy_project(tmp_path / "project", "kernel", "overlays/kernel-meson")
    assert init(write(root, {"ci/versions.yml": VERSIONS})) == 0
    entry = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["wheelweld"]["majors"]
    tools = ("meson-python", "ninja", entry["13"]["toolkit"], entry["13"]["nvcc"])
    path = f"{root / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
    uv(root, "venv")
    uv(root, "pip", "install", "-p", ".venv", *tools)
    uv(root, "pip", "install", "-p", ".venv", "--no-build-isolation", "-e", ".", PATH=path)
    (root / "kernel.cu").touch()
    command = [root / ".venv/bin/python", "-c", "import demo"]
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)
