"""`wheelweld init` on single packages and monorepos."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from merge_wheels import read_manifest
from support.adopted import init
from support.cache import environment
from support.projects import PROJECTS, copy_project, edit, snapshot, write
from wheelweld.cli import main
from wheelweld.config.project import find_project
from wheelweld.config.versions import load_versions

REPOSITORY = Path(__file__).parents[2]
BACKEND = ".wheelweld/wheelweld_backend.py"
STARTERS = {
    "noxfile.py",
    "ci/resume_upload.py",
    "ci/versions.yml",
    "ci/test-matrix.yml",
    "ci/wheelweld-requirements.txt",
    *(f".github/workflows/{name}.yml" for name in ("ci", "nightly", "release")),
}
PYPROJECT = (PROJECTS / "single/pyproject.toml").read_text(encoding="utf-8")
ADOPTED = (PROJECTS / "overlays/single-after-init/pyproject.toml").read_text(encoding="utf-8")


@pytest.fixture
def single(tmp_path):
    return copy_project(tmp_path, "single")


@pytest.fixture
def ready(single, capsys):
    assert init(single) == 0
    capsys.readouterr()
    return single


def files_in(root):
    return {name for name, contents in snapshot(root).items() if contents}


def pyproject_of(package):
    return tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8-sig"))


def majors_of(package):
    return pyproject_of(package)["tool"]["wheelweld"]["majors"]


def test_a_single_package_gets_everything(ready):
    assert files_in(ready) == STARTERS | {"pyproject.toml", "single.pyx", BACKEND}
    assert (ready / "pyproject.toml").read_text(encoding="utf-8") == ADOPTED
    assert [cuda.major for cuda in load_versions(ready / "ci/versions.yml").cuda] == [12, 13]
    assert init(ready, "--check") == 0


def test_a_monorepo_gets_the_backend_in_its_compiled_packages(tmp_path):
    def package(name, *requires):
        return f'[build-system]\nrequires = {list(requires)}\n[project]\nname = "{name}"\n'

    files = {
        "packages/pure/pyproject.toml": package("pure", "setuptools"),
        "packages/base/pyproject.toml": package("base", "cython"),
        "packages/base/base.pxd": 'cdef extern from "nvrtc.h": pass',
        "packages/top/pyproject.toml": package("top", "cython", "base"),
    }
    write(tmp_path, files)
    assert init(tmp_path / "packages/top") == 0
    copies = {f"packages/{name}/{BACKEND}" for name in ("base", "top")}
    assert files_in(tmp_path) == STARTERS | files.keys() | copies
    assert "tool" not in pyproject_of(tmp_path / "packages/pure")
    toolkit = majors_of(tmp_path / "packages/top")["13"]["toolkit"]
    assert toolkit == "cuda-toolkit[cudart,nvrtc]==13.5.1"


def test_a_package_with_only_a_setup_py_gets_a_pyproject(tmp_path):
    write(tmp_path, {"setup.py": "", "module.pyx": ""})
    assert init(tmp_path) == 0
    pyproject = pyproject_of(tmp_path)
    assert pyproject["build-system"]["requires"] == ["setuptools", "Cython"]
    assert pyproject["tool"]["wheelweld"]["build-backend"] == "setuptools.build_meta:__legacy__"


def test_a_package_for_python_3_10_gets_a_toml_reader(tmp_path):
    text = PYPROJECT.replace("[project]", '[project]\nrequires-python = ">=3.10"')
    assert init(write(tmp_path, {"pyproject.toml": text})) == 0
    assert "tomli; python_version < '3.11'" in pyproject_of(tmp_path)["build-system"]["requires"]


@pytest.mark.parametrize(
    ("admitted", "default", "written", "toolkit"),
    [
        (">=3.12.4,<3.14", "3.12 3.13", "3.12 3.13", "13.5"),
        (">=3.8,<3.12", "3.11", "3.10 3.11", "13.4"),
    ],
)
def test_the_pythons_follow_requires_python(tmp_path, admitted, default, written, toolkit):
    write(tmp_path, {"pyproject.toml": f'[project]\nname = "a"\nrequires-python = "{admitted}"'})
    assert find_project(tmp_path).versions.pythons == tuple(default.split())
    assert init(tmp_path) == 0
    versions = find_project(tmp_path).versions
    assert (versions.pythons, versions.cuda[-1].minor_release) == (tuple(written.split()), toolkit)


@pytest.mark.tier("slow")
@pytest.mark.parametrize(
    ("name", "floor", "said"),
    [
        ("cuInit", "13.0.3", "the floor is 13.0.3, which torch pins"),
        (
            "cuDevSmResourceSplit",
            None,
            "the sources use driver.cuDevSmResourceSplit, which is newer",
        ),
        ("CUdevWorkqueueConfigScope", None, "the sources use driver.CUdevWorkqueueConfigScope"),
    ],
)
def test_the_floor_is_torchs_pin_unless_something_newer_is_used(single, capsys, name, floor, said):
    assert init(write(single, {"single.pyx": f"from cuda.bindings.driver import {name}"})) == 0
    assert [cuda.floor for cuda in find_project(single).versions.cuda] == ["12.9.4", floor]
    assert said in capsys.readouterr().out


def test_a_package_with_no_bindings_gets_no_floor(single):
    edit(single / "pyproject.toml", '"cuda-bindings==12.*",', "")
    assert init(single) == 0
    assert [cuda.floor for cuda in find_project(single).versions.cuda] == [None, None]
    assert majors_of(single)["13"]["bindings"] is False


def test_packages_in_other_folders_are_pointed_out(tmp_path, capsys):
    write(tmp_path, {"cuda_core/pyproject.toml": PYPROJECT})
    assert init(tmp_path) == 0
    assert 'packages = ["cuda_core"]' in capsys.readouterr().err


def test_what_would_silently_not_work_is_pointed_out(tmp_path, capsys):
    files = {".git/HEAD": "", "python/pyproject.toml": PYPROJECT}
    write(tmp_path, files | {"python/setup.py": "setup(setup_requires=['numpy'])"})
    assert init(tmp_path / "python") == 0
    warnings = capsys.readouterr().err
    assert "GitHub reads workflows only from" in warnings
    assert "ignores setup_requires" in warnings


@pytest.mark.parametrize("flags", [(), ("--force",), ("--refresh",), ("--check",)])
def test_a_second_run_changes_nothing(ready, flags):
    before = snapshot(ready)
    assert init(ready, *flags) == 0
    assert snapshot(ready) == before


def test_nothing_is_overwritten_without_force(ready, capsys):
    fresh = {name: (ready / name).read_bytes() for name in (*STARTERS, BACKEND, "pyproject.toml")}
    write(ready, dict.fromkeys([*STARTERS, BACKEND], "# mine"))
    write(ready, {"ci/versions.yml": "cuda: {13: {toolkit: 13.0.2}}"})
    before = snapshot(ready)

    assert init(ready) == 0
    assert snapshot(ready) == before
    output = capsys.readouterr()
    assert output.out.count("kept") == len(STARTERS)
    assert output.out.count("stale") == 2
    assert "wheelweld.sessions.register()" in output.err
    assert 'the artifact "wheels"' in output.err
    assert "--refresh" in output.err

    assert init(ready, "--force") == 0
    assert {name: (ready / name).read_bytes() for name in fresh} == fresh


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("ci/versions.yml", "cuda: {13: {toolkit: 13.5.1}, 14: {toolkit: 14.0.0}}", "majors.14"),
        ("single.pyx", "from cuda.bindings cimport cynvrtc", "majors.12"),
        (BACKEND, "OLD = True", "wheelweld_backend.py: is not"),
        (BACKEND, b"\xff(", "wheelweld_backend.py: is not"),
        (BACKEND, None, "wheelweld_backend.py: is missing"),
    ],
)
def test_check_finds_what_refresh_then_mends(ready, capsys, name, text, named):
    write(ready, {"noxfile.py": "# mine", name: text or ""})
    if text is None:
        (ready / name).unlink()
    before = snapshot(ready)

    assert init(ready, "--check") == 1
    assert named in capsys.readouterr().err
    assert snapshot(ready) == before

    assert init(ready, "--refresh") == 0
    assert init(ready, "--check") == 0
    changed = {name for name, now in snapshot(ready).items() if now != before.get(name)}
    assert changed == {BACKEND if name == BACKEND else "pyproject.toml"}


def test_a_major_comes_and_goes_with_its_entry_in_the_versions_file(ready):
    write(ready, {"ci/versions.yml": "cuda: {14: {toolkit: 14.1.2, bindings-floor: 14.0.1}}"})
    with (ready / "pyproject.toml").open("a") as stream:
        stream.write("\n# About the rest.\n[tool.other]\n")
    assert init(ready, "--refresh") == 0
    entry = {
        "version": "14.1",
        "bindings": True,
        "bindings-floor": "14.0.1",
        "toolkit": "cuda-toolkit[cudart]==14.1.2",
    }
    assert majors_of(ready) == {"format": 1, "14": entry}
    text = (ready / "pyproject.toml").read_text(encoding="utf-8")
    assert text.endswith('14.1.2"}\n\n# About the rest.\n[tool.other]\n')


def test_a_reformatted_copy_is_current(ready):
    text = (ready / BACKEND).read_bytes()
    write(ready, {BACKEND: b"# A licence header.\r\n" + text.replace(b"\n", b"\r\n")})
    assert init(ready, "--check") == 0


def test_check_and_refresh_leave_a_package_that_does_without_the_backend(single):
    before = snapshot(single)
    assert init(single, "--check") == init(single, "--refresh") == 0
    assert snapshot(single) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "a newer wheelweld wrote"),
        ('build-backend = "setuptools.build_meta"\n', "", "no backend to wrap"),
        ('[".wheelweld"]', '".wheelweld"', "backend-path must be a list"),
        ("[tool.black]", "[tool.black", "not valid TOML"),
    ],
)
def test_a_pyproject_that_cannot_be_refreshed_is_refused(ready, capsys, old, new, message):
    write(ready, {"pyproject.toml": ADOPTED.replace(old, new)})
    before = snapshot(ready)
    assert init(ready, "--force") == 1
    assert message in capsys.readouterr().err
    assert snapshot(ready) == before


def test_line_endings_stay(tmp_path):
    assert init(write(tmp_path, {"pyproject.toml": PYPROJECT.replace("\n", "\r\n")})) == 0
    assert (tmp_path / "pyproject.toml").read_bytes() == ADOPTED.replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    "text",
    [
        'tool.wheelweld.static-cudart = true\nbuild-system = {requires = ["cython"]}',
        'build-system.requires = ["cython"]\n[tool]\nwheelweld = {static-cudart = true}\n',
        'tool = {wheelweld = {static-cudart = true}}\n[build-system]\nrequires = ["cython"]\n',
        '[tool.a]\nx = nan\n[build-system]\nrequires = ["cython"]\n[tool.wheelweld]\n'
        'static-cudart = true\n[project]\n[tool.wheelweld.waive]\ncode = "why"\n',
        '[tool.wheelweld.waive]\ncode = "why"\n[build-system]\nrequires = ["cython"]\n[tool.b]\n',
    ],
)
def test_every_way_to_write_a_table_is_edited_rightly(tmp_path, text):
    settings = tomllib.loads(text)["tool"]["wheelweld"]
    assert init(write(tmp_path, {"pyproject.toml": text})) == 0
    edited = pyproject_of(tmp_path)
    assert edited["build-system"]["backend-path"] == [".wheelweld"]
    assert edited["tool"]["wheelweld"].items() >= settings.items()
    assert majors_of(tmp_path).keys() == {"format", "12", "13"}

    write(tmp_path, {"ci/versions.yml": "cuda: {13: {toolkit: 13.0.2}}"})
    assert init(tmp_path, "--refresh") == 0
    assert majors_of(tmp_path).keys() == {"format", "13"}
    assert majors_of(tmp_path)["13"]["version"] == "13.0"


@pytest.mark.parametrize("obstacle", [".github", "noxfile.py/inside", ".wheelweld"])
def test_a_file_that_cannot_be_written_stops_them_all(single, capsys, obstacle):
    before = snapshot(write(single, {obstacle: ""}))
    assert init(single) == 1
    assert obstacle.partition("/")[0] in capsys.readouterr().err
    assert snapshot(single) == before


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_a_link_stays_a_link_and_a_mode_stays(tmp_path):
    write(tmp_path, {"real.toml": PYPROJECT})
    (tmp_path / "real.toml").chmod(0o600)
    (tmp_path / "pyproject.toml").symlink_to("real.toml")
    assert init(tmp_path) == 0
    assert (tmp_path / "pyproject.toml").is_symlink()
    assert (tmp_path / "real.toml").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "real.toml").read_text(encoding="utf-8") == ADOPTED


@pytest.mark.tier("slow")
def test_the_noxfile_installs_wheelweld_and_builds_both_majors(tmp_path):
    project = copy_project(tmp_path / "new", "single", "overlays/single-builds")
    edit(project / "pyproject.toml", '"cuda-bindings==12.*",', "")
    assert init(project, "--requirement", str(REPOSITORY)) == 0
    env = os.environ | {"WHEELWELD_CACHE_DIR": str(tmp_path / "cache"), "CFLAGS": "-O0"}
    subprocess.run([environment(), tmp_path / "new/noxfile.py"], env=env, check=True)
    (wheel,) = tmp_path.glob("new/dist/*.whl")
    assert list(read_manifest(wheel).majors) == [12, 13]


@pytest.mark.parametrize("workflow", ["pull-request", "nightly", "release"])
def test_the_starter_matrix_has_jobs(ready, monkeypatch, capsys, workflow):
    monkeypatch.chdir(ready)
    assert main(["matrix", "--workflow", workflow]) == 0
    assert "linux" in capsys.readouterr().out


def test_this_repository_is_current():
    assert init(REPOSITORY, "--check") == 0
    adopters = [p.name for p in find_project(REPOSITORY).packages if (p.path / BACKEND).exists()]
    assert sorted(adopters) == ["weldgpu-core", "weldgpu-runtime"]


def test_a_repository_that_holds_the_bindings_goes_on_building_against_them(tmp_path):
    bindings = (
        "[project]\nname = 'cuda-bindings'\nversion = '13.3.1'\nrequires-python = '>=3.10'\n"
        "[tool.wheelweld]\ncuda-majors = [13]\n"
    )
    files = {
        "packages/bindings/pyproject.toml": bindings,
        "packages/bindings/driver.pyx": "",
        "packages/top/pyproject.toml": "[build-system]\nrequires = ['cython', 'cuda-bindings']\n"
        "[project]\nname = 'top'\nrequires-python = '>=3.10'\n",
    }
    assert init(write(tmp_path, files)) == 0
    project = find_project(tmp_path)
    assert project.package("top").siblings == ("cuda-bindings",)
    assert project.package("top").pyproject["build-system"]["requires"][0] == "cython"
    assert (project.versions.cuda[1].toolkit, project.versions.cuda[1].floor) == ("13.3", None)
    assert (tmp_path / "packages/bindings/pyproject.toml").read_text() == bindings
    assert init(tmp_path, "--check") == 0
