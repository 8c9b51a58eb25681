"""Reading pytest's command line, among whose tests the names of packages may stand."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelweld.config.project import Package, Project, find_project, select_packages
from wheelweld.errors import UsageError
from wheelweld.testing.suites import Suite, suite_of

# The options of pytest and pytest-cov whose value may look like a test or a package.
_TAKES_A_VALUE = re.compile(
    r"-[lqsvx]*[ckmnoprW]|--(config-file|confcutdir|rootdir|ignore|ignore-glob|deselect|basetemp|"
    r"junit-?xml|junit-prefix|log-file|log-disable|override-ini|cov|cov-config)"
)
_SHORT_FLAGS = re.compile(r"-[lqsvx]+")


@dataclass(frozen=True)
class Choice:
    project: Project
    packages: Sequence[Package]
    tests: Mapping[Path, Sequence[str]]
    """By the folder of each package of which only some are to run."""
    pytest_arguments: Sequence[str]
    cwd: Path

    @property
    def suites(self) -> dict[Package, Suite]:
        return {package: self._suite(package) for package in self.packages}

    @property
    def is_narrowed(self) -> bool:
        """Whether it says which files to collect."""
        return bool(self.tests or self._values_of("--ignore", "--ignore-glob"))

    @property
    def junit(self) -> Path | None:
        """The report that the command line asks for."""
        name = ["", *self._values_of("--junitxml", "--junit-xml")][-1]
        return self.cwd / os.path.expanduser(os.path.expandvars(name)) if name else None

    def _values_of(self, *options: str) -> list[str]:
        return [value for name, value in _long_options(self.pytest_arguments) if name in options]

    def _suite(self, package: Package) -> Suite:
        suite = suite_of(package, tests=self.tests.get(package.path, ()))
        paths = suite.paths
        if package.path not in self.tests:  # pytest ignores no path that it is given
            ignored = [(self.cwd / name).resolve() for name in self._values_of("--ignore")]
            paths = [p for p in paths if not any(map(Path(p).resolve().is_relative_to, ignored))]
        if not paths:
            return Suite(package.name)
        # pytest can print a test's ID only if the test is under its rootdir.
        files = (path.partition("::")[0] for path in paths)
        rootdir = Path(os.path.commonpath([package.path, *map(os.path.normpath, files)]))
        for name in self._values_of("--rootdir"):
            rootdir = (self.cwd / os.path.expandvars(name)).resolve()
        arguments = list(_deselecting_from(rootdir, self.pytest_arguments, self.cwd))
        return replace(suite, rootdir=rootdir, paths=paths, arguments=arguments, cwd=self.cwd)


def choose_tests(arguments: Sequence[str], quoted: Sequence[str], cwd: Path) -> Choice:
    """`quoted` are those of `--pytest`, among which no package is named."""
    tests: defaultdict[Path, list[str]] = defaultdict(list)
    packages: list[str] = []
    for_pytest: list[str] = []

    def take_test(argument: str) -> bool:
        """Add it to `tests` if it is one, and say whether it was."""
        name, colons, inner = argument.partition("::")
        path = (cwd / name).resolve()
        owners = _owners(path) if name and os.path.exists(path) else []
        for package in owners:
            tests[package.path].append(f"{path}{colons}{inner}")
        return bool(owners)

    for argument, is_positional in _read(arguments, cwd):
        if not is_positional:
            for_pytest.append(argument)
        elif _names_a_package(argument, cwd):
            packages.append(argument)
        elif not take_test(argument):
            if (file := argument.partition("::")[0]).endswith(".py"):
                raise UsageError(f"'{file}' is no file of a package")
            packages.append(argument)
    for argument, is_positional in _read(quoted, cwd):
        if not (is_positional and take_test(argument)):
            for_pytest.append(argument)
    for_pytest = [argument for argument in for_pytest if argument != "--"]  # options come after it
    project, chosen = select_packages([*packages, *map(str, tests)], cwd)
    if project.root in tests:  # a package at the top, whose folder stands for all of them
        named = select_packages(packages, cwd)[1] if packages else ()
        chosen = tuple(p for p in chosen if p.path in tests or p in named)
    return Choice(project, chosen, dict(tests), for_pytest, cwd)


def verbosity_of(arguments: Sequence[str]) -> int:
    """The number of -v less that of -q."""
    flags = "".join(filter(_SHORT_FLAGS.fullmatch, arguments))
    more = flags.count("v") + arguments.count("--verbose")
    return more - flags.count("q") - arguments.count("--quiet")


def _long_options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each with what would be its value, in either spelling."""
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument.startswith("--"):
            name, equals, value = argument.partition("=")
            yield name, value if equals else following


def _read(arguments: Sequence[str], cwd: Path) -> Iterator[tuple[str, bool]]:
    """Each argument, and whether it is neither an option nor the value of one."""
    for place, argument in enumerate(arguments):
        before = arguments[place - 1] if place else ""
        is_a_value = _TAKES_A_VALUE.fullmatch(before) or "--pyargs" in arguments[:place]
        if is_a_value or argument.startswith(("-", "@")):
            yield argument, False
        elif before.startswith("--") and "=" not in before:
            # Only pytest knows whether a plugin's option takes a value.
            yield argument, _names_a_package(argument, cwd) or _holds_tests(argument, cwd)
        else:
            yield argument, True


def _holds_tests(argument: str, cwd: Path) -> bool:
    name, colons, _ = argument.partition("::")
    if not (name and os.path.exists(path := cwd / name)):
        return False
    if not path.is_dir():
        return bool(colons) or path.suffix == ".py"
    is_of_a_package = _owners(path.resolve()) or (path / "pyproject.toml").is_file()
    return bool(is_of_a_package) and any(path.rglob("*.py"))


def _deselecting_from(rootdir: Path, arguments: Sequence[str], cwd: Path) -> Iterator[str]:
    """pytest prints an ID from the current folder, and --deselect wants it from the rootdir."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        value = argument.removeprefix("--deselect=")
        name, colons, inner = value.partition("::")
        if (value != argument or before == "--deselect") and os.path.exists(cwd / name):
            path = (cwd / name).resolve()
            moved = Path(os.path.relpath(path, rootdir)).as_posix()
            if path.is_dir():  # pytest compares the starts of strings
                moved = "" if rootdir.is_relative_to(path) else f"{moved}/"
            yield f"{argument.removesuffix(value)}{moved}{colons}{inner}"
        else:
            yield argument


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
