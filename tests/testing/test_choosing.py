"""Naming tests on the command line of `wheelweld test`."""

import shlex

import pytest

from support.projects import write
from wheelweld.errors import UsageError
from wheelweld.testing.choosing import choose_tests, verbosity_of


@pytest.fixture
def root(tmp_path):
    files = {
        "packages/one/pyproject.toml": "[project]\nname = 'one'",
        "packages/one/one/__init__.py": "",
        "packages/one/tests/test_a.py": "",
        "packages/two/pyproject.toml": """
            [project]
            name = 'two'
            [tool.wheelweld]
            test-paths = ['../../far away']
            """,
        "far away/test_b.py": "",
        "ci/versions.yml": "cuda: {13: {toolkit: 13.5.1}}",
    }
    return write(tmp_path.resolve(), files)


A, B = "packages/one/tests/test_a.py", "far away/test_b.py"


@pytest.mark.parametrize(
    ("cwd", "targets", "for_pytest", "expected"),
    [
        (".", "", "", {"one": [], "two": []}),
        (".", f"'{A}::T::test[a/b::c]'", "", {"one": [f"{A}::T::test[a/b::c]"]}),
        (".", f"two {A}", "", {"one": [A], "two": []}),
        (".", f"'{B}'", f"-x {A}", {"one": [A], "two": [B]}),
        (".", "packages/two .", "", {"one": [], "two": []}),
        ("packages/one", "tests", "", {"one": ["packages/one/tests"]}),
        ("packages/one", "one", "-k tests --deselect tests/test_a.py", {"one": []}),
        ("packages/one", "one", "--pyargs one", {"one": []}),
        ("packages/one/tests", "test_a.py::test", "", {"one": [f"{A}::test"]}),
        ("..", "", "'{root}/" + B + "'", {"two": [B]}),
    ],
)
def test_what_is_chosen(root, cwd, targets, for_pytest, expected):
    argv = shlex.split(for_pytest.format(root=root.as_posix()))
    choice = choose_tests(shlex.split(targets), argv, (root / cwd).resolve())
    found = {package.name: list(choice.tests.get(package.path, ())) for package in choice.packages}
    assert found == {name: [f"{root}/{t}" for t in tests] for name, tests in expected.items()}


@pytest.mark.parametrize(
    ("line", "for_pytest", "packages"),
    [
        (f"--ignore {A} -q --junitxml=out.xml -k ci", None, ["one", "two"]),
        ("-xk one --cov one --maxfail 1 --tb short --a-plugins ci", None, ["one", "two"]),
        (f"-x {A} -k two", "-x -k two", ["one"]),
        (f"--lf {A}::test --pdb", "--lf --pdb", ["one"]),
        ("--lf two -m 'not gpu'", "--lf -m 'not gpu'", ["two"]),
        ("--lf packages/one/tests", "--lf", ["one"]),
    ],
)
def test_pytests_options_stand_anywhere_and_hold_where_the_user_stands(
    root, line, for_pytest, packages
):
    choice = choose_tests(shlex.split(line), [], root)
    assert [package.name for package in choice.packages] == packages
    for suite in choice.suites.values():
        assert (suite.arguments, suite.cwd) == (shlex.split(for_pytest or line), root)


def test_a_printed_id_can_be_deselected(root):
    choice = choose_tests(["one", "--deselect", f"{A}::a", f"--deselect={A}::b"], [], root)
    (suite,) = choice.suites.values()
    assert suite.arguments == ["--deselect", "tests/test_a.py::a", "--deselect=tests/test_a.py::b"]


@pytest.mark.parametrize(
    ("folder", "prefix"),
    [("packages", ""), ("packages/one", ""), ("packages/one/tests/", "tests/")],
)
def test_a_folder_can_be_deselected_or_ignored(root, folder, prefix):
    (suite,) = choose_tests(["one", f"--deselect={folder}"], [], root).suites.values()
    assert suite.arguments == [f"--deselect={prefix}"]
    suites = choose_tests(["--ignore", folder], [], root).suites
    assert [package.name for package, suite in suites.items() if suite.paths] == ["two"]


def test_ids_start_at_the_rootdir_that_is_given(root):
    (suite,) = choose_tests(["one", "--rootdir", ".", f"--deselect={A}"], [], root).suites.values()
    assert (suite.rootdir, suite.arguments[-1]) == (root, f"--deselect={A}")


@pytest.mark.parametrize(
    ("line", "expected"), [("-xvv", 2), ("--quiet -k v", -1), ("-v -q", 0), ("-kv -rv", 0)]
)
def test_the_verbosity_is_pytests(line, expected):
    assert verbosity_of(line.split()) == expected


def test_a_misspelt_file_is_refused_before_anything_is_built(root):
    with pytest.raises(UsageError, match=r"'packages/one/test_a\.py' is no file of a package"):
        choose_tests(["packages/one/test_a.py::test"], [], root)
