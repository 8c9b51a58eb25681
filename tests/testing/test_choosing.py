"""Naming tests on the command line of `wheelweld test`."""

import shlex

import pytest

from support.projects import write
from wheelweld.errors import UsageError
from wheelweld.testing.choosing import choose_tests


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


def test_the_paths_of_pytests_options_are_from_where_the_user_stands(root):
    choice = choose_tests([], ["--ignore", A, "-q", "--junitxml=out.xml", "-k", "ci"], root)
    wanted = ["--ignore", str(root / A), "-q", f"--junitxml={root / 'out.xml'}", "-k", "ci"]
    assert (choice.pytest_arguments, choice.tests) == (wanted, {})


def test_a_misspelt_file_is_refused_before_anything_is_built(root):
    with pytest.raises(UsageError, match=r"'packages/one/test_a\.py' is no file of a package"):
        choose_tests(["packages/one/test_a.py::test"], [], root)
