import pytest

from support.projects import write
from wheelweld.config.project import find_project, select_packages
from wheelweld.errors import UsageError, WheelweldError


def package(name, *requires):
    return f'[project]\nname = "{name}"\ndependencies = {list(requires)}\n'


@pytest.fixture
def monorepo(tmp_path):
    files = {
        "pyproject.toml": "[tool.ruff]",
        "packages/a/pyproject.toml": package("Top", "my_middle>=1", "numpy"),
        "packages/b/pyproject.toml": package("my.middle", "bottom", "my-middle[extra]"),
        "packages/c/pyproject.toml": package("bottom"),
        "packages/c/src/module.py": "",
    }
    return write(tmp_path, files)


def names(packages):
    return [package.name for package in packages]


@pytest.mark.parametrize("start", [".", "packages", "packages/c/src"])
def test_the_project_is_the_same_from_any_of_its_folders(monorepo, start):
    project = find_project(monorepo / start)
    assert project.root == monorepo
    assert names(project.packages) == ["bottom", "my-middle", "top"]
    assert names(project.siblings_of(project.package("top"))) == ["bottom", "my-middle"]


@pytest.mark.parametrize("target", ["My_Middle", "b", "packages/b"])
def test_a_package_goes_by_name_folder_or_path(monorepo, target):
    assert names(select_packages([target], monorepo)[1]) == ["my-middle"]


@pytest.mark.parametrize("target", ["many", "many/packages"])
@pytest.mark.parametrize("top", [{}, {"many/pyproject.toml": "[tool.ruff]"}])
def test_a_monorepo_goes_by_its_folder(tmp_path, top, target):
    files = {f"many/packages/{name}/pyproject.toml": package(name) for name in "ab"}
    assert names(select_packages([target], write(tmp_path, top | files))[1]) == ["a", "b"]


@pytest.mark.parametrize("top", [{}, {"many/pyproject.toml": "[tool.ruff]"}])
def test_a_folder_of_packages_that_nothing_lists_is_told_how_to(tmp_path, top):
    files = {"many/a/pyproject.toml": package("a"), "many/libs/b/pyproject.toml": package("b")}
    with pytest.raises(WheelweldError, match="which of its folders are packages") as refusal:
        select_packages(["many"], write(tmp_path, top | files))
    setting = refusal.value.fix.partition("as [tool.wheelweld] ")[2]
    write(tmp_path, {"many/pyproject.toml": f"[tool.wheelweld]\n{setting}"})
    assert names(select_packages(["many"], tmp_path)[1]) == ["a", "b"]


def test_a_name_wins_over_a_plain_folder_of_that_name(monorepo):
    (monorepo / "bottom").mkdir()
    assert names(select_packages(["bottom"], monorepo)[1]) == ["bottom"]


def test_a_misspelt_package(monorepo):
    with pytest.raises(UsageError, match="did you mean 'bottom'"):
        select_packages(["botom"], monorepo)


def test_a_setting_names_other_folders(monorepo):
    settings = '\ufeff[tool.wheelweld]\r\npackages = ["libs/*", "packages/c"]'
    write(monorepo, {"pyproject.toml": settings, "libs/x/setup.py": ""})
    assert names(find_project(monorepo).packages) == ["bottom", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (package("bottom", "top"), "packages require each other"),
        (package("top"), "are both named top"),
        (package("bottom", "what?"), "pyproject.toml:3: bad requirement"),
        (package("bottom") + "[tool.wheelweld]\nper_major = true", ":5: unknown key 'per_major'"),
        (package("bottom") + "[tool.wheelweld]\nper-major = 'no'", "must be true or false"),
        (package("bottom") + "[tool.wheelweld.waive]\nbad-record = ''", ":4: 'waive'"),
        ("[project", "not valid TOML"),
    ],
)
def test_faults(monorepo, text, message):
    write(monorepo, {"packages/c/pyproject.toml": text})
    with pytest.raises(WheelweldError, match=message):
        find_project(monorepo)
