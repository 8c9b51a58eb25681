"""What a build is handed, as cibuildwheel's own option reader sees it."""

import os
import shutil
import subprocess
import threading
import tomllib
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PureWindowsPath

import pytest
from cibuildwheel.options import CommandLineArguments, Options

from support.git import commit_all, git
from support.index import forget_index_settings
from support.projects import write
from support.wheels import make_wheel
from wheelweld.building.builders.cibuildwheel.configuration import Inputs, prepare
from wheelweld.building.builders.cibuildwheel.wheelhouse import Wheelhouse, fetch_wheelhouse
from wheelweld.building.distributions import read_distribution
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import load_package
from wheelweld.config.settings import VariantSettings
from wheelweld.config.targets import Target
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments import containers
from wheelweld.environments.downloads import IndexWheel, download
from wheelweld.errors import WheelweldError
from wheelweld.secrets import mask
from wheelweld.sources.git_state import read_git_state

TORCH = TorchChoice("demo", None)
TOOLKIT = Toolkit(Path("cuda"), "13.5")
OUR_BEFORE_ALL = (
    'mv .wheelweld-inputs /wheelweld && printf %s "$_WHEELWELD_PIP_CONF" > /wheelweld/pip.conf'
)
OWN_SETTINGS = """
[tool.cibuildwheel]
before-all = "own-before-all"
test-command = "own-tests"
environment = { MINE = "$CUDA_PATH/mine", CUDA_PATH = "/usr/local/cuda", C_INCLUDE_PATH = "/own" }
[[tool.cibuildwheel.overrides]]
select = "cp312-*"
before-build = "own-before-build"
"""


@pytest.fixture
def handed(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CIBW_")]:
        monkeypatch.delenv(name)
    home = tmp_path / "a $HOME with 'spaces'"
    for folder in ("source", "cuda/include/cccl", "cuda/lib"):
        (home / folder).mkdir(parents=True)

    def handed(platform, settings, /, **more):
        (home / "source/pyproject.toml").write_text(settings)
        bindings = make_wheel(home, {}, name="cuda-bindings", version="13.5.1")
        sibling = make_wheel(home, {"s/libshared.so.1": ""}, name="sibling")
        wheelhouse = Wheelhouse({"cuda-bindings": bindings, "sibling": sibling}, {})
        target, toolkit = Target(PLATFORMS[platform], "3.12"), Toolkit(home / "cuda", "13.5")
        build = Inputs(
            home / "source", load_package(home / "source"), target, toolkit, wheelhouse, [sibling]
        )
        config_file, variables = prepare(replace(build, **more), home)
        arguments = replace(CommandLineArguments.defaults(), config_file=str(config_file))
        options = Options(target.platform.os, arguments, variables).build_options(target.identifier)
        # On Windows, Python gives every name in upper case.
        inherited = {} if build.in_container else {k.upper(): v for k, v in variables.items()}
        return options, options.environment.as_dictionary(inherited), home

    return handed


def test_the_package_s_settings_apply_but_cannot_swap_the_toolkit(handed):
    options, variables, home = handed("linux-64", OWN_SETTINGS)
    assert options.before_all == f"{OUR_BEFORE_ALL} && own-before-all"
    assert options.before_build.startswith("own-before-build && ")
    assert options.test_command == "own-tests"
    assert options.manylinux_images["x86_64"].startswith("quay.io/pypa/manylinux_2_28_x86_64")
    assert "--exclude=libshared.so.1" in options.repair_command
    assert variables["MINE"] == "/wheelweld/cuda/mine"
    assert variables["CUDA_PATH"] == variables["CUDA_HOME"] == "/wheelweld/cuda"
    headers = "/wheelweld/cuda/include:/wheelweld/cuda/include/cccl"
    assert variables["C_INCLUDE_PATH"] == f"{headers}:/own"
    assert set(variables["CPLUS_INCLUDE_PATH"].split(":")) == set(headers.split(":"))
    assert variables["WHEELWELD_BUILD_CUDA_MAJOR"] == "13"
    assert "" not in variables["LIBRARY_PATH"].split(":")  # which would mean the current folder
    assert not any(str(home) in value for value in variables.values())
    pyproject = tomllib.loads((home / "source/pyproject.toml").read_text())
    pin = "sibling @ file:///wheelweld/wheels/sibling-1.0-py3-none-any.whl"
    assert pin in pyproject["build-system"]["requires"]
    assert pin in (home / "source/.wheelweld-inputs/constraints.txt").read_text()


@pytest.mark.parametrize("table", ["tool.cibuildwheel", "tool.cibuildwheel.linux"])
def test_what_selects_builds_is_ignored_even_if_cibuildwheel_would_refuse_it(
    handed, monkeypatch, table
):
    monkeypatch.setenv("CIBW_ENABLE", "no-such-group")
    settings = f"[{table}]\nenable = 'no-such-group'\narchs = 'no-such-one'\ntest-command = 'own'"
    options, _, _ = handed("linux-64", settings)
    assert options.test_command == "own"


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_s_history_goes_into_the_container(tmp_path, left_out):
    origin, clone, copy = tmp_path / "origin", tmp_path / "clone", tmp_path / "copy"
    commit_all(write(origin, {"a": "old"}))
    git(origin, "tag", "v1")
    commit_all(write(origin, {"a": "new"}))
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", f"--filter={left_out}", origin.as_uri(), clone)
    state = read_git_state(clone)
    state.recreate_in(write(copy, {"a": "new"}))

    state.make_self_contained(copy)

    shutil.rmtree(clone)
    assert git(copy, "describe", "--tags", "--dirty") == git(origin, "describe", "--tags")
    assert git(copy, "show", "HEAD:a") == "new"


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_a_build_gets_its_share_of_the_jobs(handed, platform):
    of_all_majors = VariantSettings(environment={"MAX_JOBS": "6"})
    _, variables, _ = handed(platform, "", settings=of_all_majors, jobs=3)
    assert variables["MAX_JOBS"] == variables["CMAKE_BUILD_PARALLEL_LEVEL"] == "3"


def test_cibw_variables_apply_too(handed, monkeypatch):
    own = "FROM_CI=1 PIP_CONSTRAINT=/ci.txt PIP_CONFIG_FILE=/ci.conf"
    monkeypatch.setenv("CIBW_ENVIRONMENT_LINUX", own)
    monkeypatch.setenv("CIBW_BEFORE_ALL", "ci-before-all")
    options, variables, _ = handed("linux-aarch64", OWN_SETTINGS)
    assert options.before_all == f"{OUR_BEFORE_ALL} && ci-before-all"
    assert (variables["FROM_CI"], variables["CUDA_PATH"]) == ("1", "/wheelweld/cuda")
    assert variables["PIP_CONSTRAINT"] == "file:///wheelweld/constraints.txt /ci.txt"
    assert variables["PIP_CONFIG_FILE"] == "/ci.conf"
    assert "MINE" not in variables  # cibuildwheel's rule: a variable replaces the file's setting


def test_the_package_s_own_repair_and_front_end_win(handed):
    settings = "[tool.cibuildwheel]\nbuild-frontend = 'pip'\nlinux.repair-wheel-command = 'own'"
    options, *_ = handed("linux-64", settings)
    assert (options.repair_command, options.build_frontend.name) == ("own", "pip")


@pytest.mark.parametrize(
    ("platform", "settings", "installs"),
    [
        ("linux-64", "test-command = 'pytest -n 2'", False),
        ("linux-64", "build-frontend = { name = 'pip', args = ['--no-build-isolation'] }", True),
        ("linux-64", "linux.build-frontend = 'build; args: -n'", True),
        (
            "win-64",
            "overrides = [{select='*', build-frontend='build; args: --no-isolation'}]",
            True,
        ),
    ],
)
def test_a_build_with_no_isolation_gets_what_was_resolved(handed, platform, settings, installs):
    options, variables, home = handed(platform, f"[tool.cibuildwheel]\n{settings}")
    assert "PIP_BUILD_CONSTRAINT" not in variables
    assert ("/requirements.txt" in options.before_build) == installs
    (listed,) = home.rglob("requirements.txt")
    assert "cuda_bindings-13.5.1-py3-none-any.whl" in listed.read_text()


def test_pip_in_the_container_gets_the_user_s_index_and_constraints(handed, tmp_path, monkeypatch):
    forget_index_settings(monkeypatch)
    files = {
        "pins.txt": "cmake<4 # why\nsix==1.0 \\\n  --hash=sha256:00\na @ file:///a.whl\n-c more",
        "more": "ninja >=1.11 ; os_name == 'posix'\r\n",
        "ca.pem": "ours",
    }
    write(tmp_path, files)
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:secret@main.invalid/simple")
    monkeypatch.setenv("UV_INDEX", "more=https://more.invalid/simple http://127.0.0.1:1 /a/folder")
    monkeypatch.setenv("PIP_BUILD_CONSTRAINT", str(tmp_path / "pins.txt"))
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.pem"))
    options, variables, home = handed("linux-64", "")

    def inside(path):
        return (
            home / "source/.wheelweld-inputs" / Path(path).relative_to("/wheelweld")
        ).read_text()

    assert "secret" not in mask(str(variables))  # as the log shows them
    assert not [
        file for file in home.rglob("*") if file.is_file() and b"secret" in file.read_bytes()
    ]
    assert options.before_all.endswith(variables["PIP_CONFIG_FILE"])
    assert inside(variables["PIP_CERT"]) == "ours"
    assert variables["_WHEELWELD_PIP_CONF"].splitlines()[1:3] == [
        "index-url = https://me:secret@main.invalid/simple",
        "extra-index-url = https://more.invalid/simple",
    ]
    limits = inside("/wheelweld/constraints.txt").splitlines()[2:]
    assert limits == ["cmake<4", "six==1.0", "ninja >=1.11 ; os_name == 'posix'"]


def test_an_object_s_path_on_windows_leaves_room_for_the_source_s(monkeypatch):
    cache = PureWindowsPath("C:/Users/runneradmin/AppData/Local/wheelweld/v2")
    monkeypatch.setattr(containers, "cache_folder", cache.joinpath)
    label = "a-package-with-a-long-name cu13 cp314t-win_amd64"
    project = containers.ContainerBuildDir.of(label, windows=True).source
    objects = project / "build/temp.win-amd64-cpython-314t/Release"
    # setuptools puts a source's whole path under that folder, if it is given an absolute one.
    deepest = objects / project.relative_to(project.anchor) / ("x" * 80)
    assert len(str(deepest)) < 260


def test_on_windows_any_path_reaches_the_build_as_it_is(handed, monkeypatch):
    monkeypatch.setenv("LIB", r"C:\sdk\lib")
    options, variables, home = handed("win-64", OWN_SETTINGS)
    assert variables["CUDA_PATH"] == variables["CUDAToolkit_ROOT"] == str(home / "inputs/cuda")
    assert options.build_frontend.args == [f"--env-dir={home / 'inputs/env'}"]
    assert variables["LIB"].split(";")[0] == str(home / "inputs/cuda/lib")
    assert variables["LIB"].split(";")[-1] == r"C:\sdk\lib"
    assert variables["_LINK_"].endswith("/Brepro")
    assert options.before_all == "own-before-all"
    module = options.repair_command.split()[3]
    pure = home / "sibling-1.0-py3-none-any.whl"
    subprocess.run([variables["_WHEELWELD_PYTHON"], "-m", module, pure, home / "out"], check=True)
    assert (home / "out" / pure.name).exists()


@pytest.mark.tier("slow")
def test_requirements_are_fetched_for_the_target_and_not_for_this_machine(tmp_path):
    requires = ["iniconfig", "pytest; extra == 'test'", "colorama; sys_platform == 'win32'"]
    # The index has a `six` too, which must not be taken.
    sibling = make_wheel(tmp_path, {}, name="six", version="0.1", requires=requires)
    wanted = ["six", "tomli; python_version < '3.13'"]
    target = Target(PLATFORMS["win-64"], "3.13")
    wheels = fetch_wheelhouse(wanted, [read_distribution(sibling)], TOOLKIT, target, TORCH).wheels
    assert wheels["six"] == sibling
    assert wheels["cuda-bindings"].match("cuda_bindings-13.5.*-cp313-cp313-win_amd64.whl")
    assert {"iniconfig", "colorama"} <= wheels.keys()
    assert not {"pytest", "tomli"} & wheels.keys()


@pytest.mark.parametrize("tag", ["py312-none-any", "py2.py3-none-any", "cp39-abi3-linux_x86_64"])
def test_a_requirement_is_fetched_whatever_its_tag(tmp_path, monkeypatch, tag):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    wheel = make_wheel(tmp_path / "served", {}, tag=tag)
    handler = partial(SimpleHTTPRequestHandler, directory=wheel.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        fetched = download(IndexWheel(f"http://127.0.0.1:{server.server_port}/{wheel.name}", None))
        server.shutdown()
    assert fetched.read_bytes() == wheel.read_bytes()


def test_bindings_that_do_not_match_the_headers_are_refused(tmp_path, monkeypatch):
    (tmp_path / "override.txt").write_text("cuda-bindings==13.0.3")
    monkeypatch.setenv("UV_OVERRIDE", str(tmp_path / "override.txt"))
    with pytest.raises(WheelweldError, match=r"no wheel of cuda-bindings==13.5.\* for linux-64"):
        fetch_wheelhouse([], [], TOOLKIT, Target(PLATFORMS["linux-64"], "3.12"), TORCH)


def test_what_a_sibling_s_extra_requires_is_fetched(index, tmp_path):
    for name in ("for-linux", "for-windows", "unwanted"):
        make_wheel(index, {}, name=name)
    requires = [
        "for-linux; sys_platform == 'linux' and extra == 'gpu'",
        "for-windows; sys_platform == 'win32' and extra == 'gpu'",
        "unwanted; extra == 'test'",
    ]
    sibling = read_distribution(make_wheel(tmp_path, {}, name="sibling", requires=requires))
    target, toolkit = Target(PLATFORMS["win-64"], "3.12"), replace(TOOLKIT, with_bindings=False)
    wanted = ["sibling[gpu]", "sibling[test]; sys_platform == 'linux'"]
    fetched = fetch_wheelhouse(wanted, [sibling], toolkit, target, TORCH)
    assert sorted(fetched.wheels) == ["for-windows", "sibling"]
