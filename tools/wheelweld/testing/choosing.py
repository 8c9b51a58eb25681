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

    def take_test(argument: str) -> bool:
        """Add it to `tests` if it is one, and say whether it was."""
        name, colons, inner = argument.partition("::")
        path = (cwd / name).resolve()
        owners = _owners(path) if name and os.path.exists(path) else []
        for package in owners:
            tests[package.path].append(f"{path}{colons}{inner}")
        return bool(owners)

    packages = []
    for argument in targets:
        if _names_a_package(argument, cwd) or not take_test(argument):
            packages.append(argument)
    for argument in packages:
        file = argument.partition("::")[0]
        if file.endswith(".py") and not _names_a_package(argument, cwd):
            raise UsageError(f"'{file}' is no file of a package")
    arguments = []
    for argument, is_positional in _read(pytest_arguments, cwd):
        if not (is_positional and take_test(argument)):
            arguments.append(argument)
    project, chosen = select_packages([*packages, *map(str, tests)], cwd)
    return Choice(project, chosen, dict(tests), arguments)


def _read(arguments: Sequence[str], cwd: Path) -> Iterator[tuple[str, bool]]:
    """Each argument, and whether it is neither an option nor the value of one."""
    if "--pyargs" in arguments:
        yield from ((argument, False) for argument in arguments)
        return
    for before, argument in zip(["", *arguments], arguments, strict=False):
        option, equals, value = argument.partition("=")
        if before in _TAKING_A_PATH:
            yield str(cwd / argument), False
        elif equals and option in _TAKING_A_PATH:
            yield f"{option}={cwd / value}", False
        else:
            yield argument, not argument.startswith("-") and before not in _TAKING_A_NAME


def _names_a_package(argument: str, cwd: Path) -> bool:
    """A package's name is often that of its source folder too."""
    if Path(argument).name != argument or "::" in argument or argument == "..":
        return False
    try:
        return bool(find_project(cwd).package(argument))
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
