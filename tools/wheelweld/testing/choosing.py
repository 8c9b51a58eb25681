"""The packages and tests that a command line names, as pytest takes them: by path or by ID."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.project import Package, Project, find_project, select_packages
from wheelweld.errors import UsageError
from wheelweld.testing.suites import Suite, suite_of

# pytest's options whose value may look like a test. It runs elsewhere, so paths become absolute.
_TAKING_A_PATH = (
    *("-c", "--config-file", "--confcutdir", "--rootdir", "--ignore", "--ignore-glob"),
    *("--basetemp", "--junitxml", "--junit-xml", "--log-file"),
)
_TAKING_A_NAME = ("-k", "-m", "-p", "--deselect", "--cov")


@dataclass(frozen=True)
class Choice:
    project: Project
    packages: Sequence[Package]
    tests: Mapping[Path, Sequence[str]]
    """By the folder of each package of which only some are to run."""
    pytest_arguments: Sequence[str]

    @property
    def suites(self) -> dict[Package, Suite]:
        return {
            package: suite_of(package, self.pytest_arguments, self.tests.get(package.path, ()))
            for package in self.packages
        }


def choose_tests(targets: Sequence[str], pytest_arguments: Sequence[str], cwd: Path) -> Choice:
    """Tests may stand among `targets`, beside packages, and among `pytest_arguments`."""
    tests: defaultdict[Path, list[str]] = defaultdict(list)

    def take(word: str) -> bool:
        name, colons, inner = word.partition("::")
        path = (cwd / name).resolve()
        owners = _owners(path) if name and os.path.exists(path) else []
        for package in owners:
            tests[package.path].append(f"{path}{colons}{inner}")
        return bool(owners)

    packages = [word for word in targets if _names_a_package(word, cwd) or not take(word)]
    for word in (word for word in packages if word.partition("::")[0].endswith(".py")):
        if not _names_a_package(word, cwd):
            raise UsageError(f"'{word.partition('::')[0]}' is no file of a package")
    arguments = [w for w, is_free in _read(pytest_arguments, cwd) if not (is_free and take(w))]
    project, chosen = select_packages([*packages, *map(str, tests)], cwd)
    return Choice(project, chosen, dict(tests), arguments)


def _read(arguments: Sequence[str], cwd: Path) -> Iterator[tuple[str, bool]]:
    """Each word, and whether it is neither an option nor the value of one."""
    if "--pyargs" in arguments:
        yield from ((word, False) for word in arguments)
        return
    for before, word in zip(["", *arguments], arguments, strict=False):
        option, equals, value = word.partition("=")
        if before in _TAKING_A_PATH:
            yield str(cwd / word), False
        elif equals and option in _TAKING_A_PATH:
            yield f"{option}={cwd / value}", False
        else:
            yield word, not word.startswith("-") and before not in _TAKING_A_NAME


def _names_a_package(word: str, cwd: Path) -> bool:
    """A package's name is often that of its source folder too."""
    if Path(word).name != word or "::" in word or word == "..":
        return False
    try:
        return bool(find_project(cwd).package(word))
    except UsageError:
        return False


def _owners(path: Path) -> list[Package]:
    """The packages whose tests `path` is among, or else the one that it lies in."""
    project = find_project(path if path.is_dir() else path.parent)
    if path == project.root or any(path == package.path for package in project.packages):
        return []
    if (path / "pyproject.toml").is_file() or (path / "setup.py").is_file():
        return []
    testing = [
        package
        for package in project.packages
        for name in package.settings.test_paths or ()
        if path.is_relative_to((package.path / name).resolve())
    ]
    around = [package for package in project.packages if path.is_relative_to(package.path)]
    return list(dict.fromkeys(testing)) or sorted(around, key=lambda package: package.path)[-1:]
