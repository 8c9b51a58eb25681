"""Reading a uv workspace, and the dependency groups that reach the tests."""

import pytest

from merge_wheels import Variant
from support.projects import write
from wheelweld.config.project import find_project
from wheelweld.config.requirements import groups_for_tests, with_packages_for_tests
from wheelweld.config.uv_project import direct_url
from wheelweld.errors import WheelweldError
from wheelweld.sources.components import builds_per_major

WORKSPACE = "[tool.uv.workspace]\nmembers = ['libs/*', './tool']\nexclude = ['libs/old*']\n"


def member(name, more=""):
    return f"[build-system]\nrequires = []\n[project]\nname = '{name}'\n{more}\n"


@pytest.fixture
def root(tmp_path):
    files = {
        "pyproject.toml": f"[project]\nname = 'top'\ndependencies = ['plain']\n{WORKSPACE}",
        "libs/a/pyproject.toml": member("a"),
        "libs/a/a.c": "",
        "libs/older/pyproject.toml": member("older"),
        "libs/unmanaged/pyproject.toml": member("unmanaged", "[tool.uv]\nmanaged = false"),
        "libs/virtual/pyproject.toml": member("virtual", "[tool.uv]\npackage = false"),
        "libs/plain/pyproject.toml": "[project]\nname = 'plain'",
        "libs/scripts/pyproject.toml": "[project]\nname = 'scripts'",
        "libs/README.md": "",
        "tool/pyproject.toml": member("tool"),
    }
    return write(tmp_path.resolve(), files)


def append(file, text):
    file.write_text(f"{file.read_text()}\n{text}\n")


@pytest.mark.parametrize("start", [".", "libs", "libs/a"])
def test_the_packages_are_the_members_that_uv_installs(root, start):
    project = find_project(root / start)
    assert [package.name for package in project.packages] == ["a", "plain", "tool"]
    assert {package.uv.root for package in project.packages} == {root}


def test_an_excluded_folder_is_a_project_of_its_own(root):
    (package,) = find_project(root / "libs/older").packages
    assert (package.name, package.uv) == ("older", None)


def test_a_package_at_the_top_does_not_own_its_members_sources(root):
    project = find_project(write(root, {"pyproject.toml": member("top", WORKSPACE)}))
    assert [p.name for p in project.packages if builds_per_major(p)] == ["a"]
    assert project.package("top").path == root


def test_a_members_source_overrules_the_tops_and_paths_are_from_their_own_file(root):
    sources = "x = {path = 'x'}\ny = {path = 'y', editable = true}\nTool = {workspace = true}"
    append(root / "pyproject.toml", f"[tool.uv.sources]\n{sources}")
    append(root / "libs/a/pyproject.toml", "[tool.uv.sources]\nx = {path = '../x'}")
    paths = {"x": root / "libs/x", "y": root / "y", "tool": root / "tool"}
    found = find_project(root).package("a").uv.sources
    assert found == {name: [{"path": str(path)}] for name, path in paths.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.uv.sources]\nx = {workspace = true}", r"pyproject\.toml:\d+: x is no member"),
        ("[tool.uv.sources]\nx = '../x'", "uv wants a table for 'x'"),
    ],
)
def test_a_bad_source_is_named(root, text, message):
    append(root / "pyproject.toml", text)
    with pytest.raises(WheelweldError, match=message):
        _ = find_project(root).package("a").uv.sources


def test_what_init_writes_makes_no_uv_project(tmp_path):
    write(tmp_path, {"pyproject.toml": member("a", "[tool.uv]\ncache-keys = []")})
    assert find_project(tmp_path).packages[0].uv is None


@pytest.mark.parametrize(
    ("source", "url"),
    [
        (
            {"git": "https://h/r", "tag": "v1", "subdirectory": "p"},
            "git+https://h/r@v1#subdirectory=p",
        ),
        ({"url": "https://h/a.whl"}, "https://h/a.whl"),
        ({"index": "ours"}, None),
    ],
)
def test_a_source_as_a_url(source, url):
    assert direct_url(source) == url


@pytest.mark.parametrize(
    ("top", "own", "expected"),
    [
        ("test = ['x']\ndev = ['y']", "test-cu12 = ['z']", ["a test-cu12", "the repository test"]),
        ("dev = ['y']", "test-cu13 = ['z']", ["the repository dev"]),
        ("dev = ['y']", "test = ['z']", ["a test"]),
        ("", "cu12 = ['y']\ncu13 = ['z']\n[tool.uv]\ndefault-groups = ['cu13']", ["a cu12"]),
    ],
)
def test_the_groups_of_the_tests(root, top, own, expected):
    append(root / "pyproject.toml", f"[dependency-groups]\n{top}")
    append(root / "libs/a/pyproject.toml", f"[dependency-groups]\n{own}")
    groups = groups_for_tests(find_project(root).package("a"), Variant(12))
    assert [f"{owner.name} {name}" for owner, name in groups] == expected


def test_a_member_that_only_the_tests_need_is_built_for_them(root):
    append(root / "libs/a/pyproject.toml", "[dependency-groups]\ntest = ['Tool']")
    project = find_project(root)
    assert [p.name for p in with_packages_for_tests(project, project.packages[:1])] == ["a", "tool"]


@pytest.mark.parametrize("through", ["a[more]", "virtual[more]"])
def test_so_is_one_that_they_need_through_an_extra_or_a_virtual_member(root, through):
    extra = "[project.optional-dependencies]\nmore = ['tool']"
    append(root / f"libs/{through.partition('[')[0]}/pyproject.toml", extra)
    append(root / "libs/a/pyproject.toml", f"[dependency-groups]\ntest = ['{through}']")
    project = find_project(root)
    assert [p.name for p in with_packages_for_tests(project, project.packages[:1])] == ["a", "tool"]
