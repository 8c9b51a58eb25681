"""Installing finished wheels under one major, importing their modules and running their tests."""

import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

from merge_wheels import files_under
from wheelweld import process
from wheelweld.building.flow import BuiltWheel, Options
from wheelweld.config.project import Package, Project
from wheelweld.config.settings import key_error
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python, find_python
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError, combined

_MODULE_FILE = re.compile(
    r"(?:[^/]+\.data/(?:pure|plat)lib/)?(?P<stem>(?:[^\W\d]\w*/)*[^\W\d]\w*)"
    r"(?P<suffix>\.py|(?:\.[\w-]+)?\.(?:so|pyd))"
)
_IMPORT_ALL = """
import importlib, json, sys, traceback
failures = {}
for name in json.load(sys.stdin):
    print("importing", name, file=sys.stderr, flush=True)
    try:
        importlib.import_module(name)
    except BaseException as error:
        failures[name] = "".join(traceback.format_exception_only(type(error), error)).strip()
with open(sys.argv[1], "w") as report:
    json.dump(failures, report)
"""
_NO_TESTS_COLLECTED = 5


@dataclass(frozen=True)
class Outcome:
    package: str
    major: int
    bindings: str
    modules: int
    tests: str  # passed, failed, none, or "not run"


def try_wheels(
    wheels: Sequence[BuiltWheel],
    project: Project,
    options: Options,
    progress: Progress,
    *,
    under: int | None = None,
    tested: Sequence[Package] = (),
    pytest_arguments: Sequence[str] = (),
) -> list[Outcome]:
    """Under each major, or `under` one: import every module, then run the tests of `tested`."""
    python = find_python(options.python)
    outcomes = []
    for cuda in project.versions.select(options.cuda):
        if under not in (None, major := cuda.major):
            continue
        with fresh_environment(python) as environment:
            with progress.task(f"cu{major}: install and import"):
                wanted = [_bindings_for(wheels, cuda), *(["pytest"] if tested else [])]
                wanted += [wheel_requirement(w.path, major, w.package in tested) for w in wheels]
                groups = [word for p in tested for word in test_group_options(p, major)]
                environment.install(wanted, *groups, purpose=f"install under CUDA {major}")
                counts = [
                    import_modules(environment, w.path, major, w.package.settings.skip_imports)
                    for w in wheels
                ]
            version = environment.installed()["cuda-bindings"]
            for wheel, count in zip(wheels, counts, strict=True):
                tests = "not run"
                if wheel.package in tested:
                    progress.note(f"cu{major}: testing {wheel.package.name}")
                    tests = run_tests(environment, wheel.package, pytest_arguments)
                outcomes.append(Outcome(wheel.package.name, major, version, count, tests))
    return outcomes


def _bindings_for(wheels: Iterable[BuiltWheel], cuda: Cuda) -> str:
    """The bindings of the minor built against, or of the floor if that is later."""
    stamps = [
        b.stamp for w in wheels for b in w.builds if b.stamp and b.stamp.cuda_major == cuda.major
    ]
    releases = [release for stamp in stamps for release in (stamp.toolkit, stamp.bindings_floor)]
    minor = max(Version(release).minor for release in releases or [cuda.toolkit])
    return f"cuda-bindings=={cuda.major}.{minor}.*"


@contextmanager
def fresh_environment(python: Python) -> Iterator[Environment]:
    with TemporaryDirectory(prefix="wheelweld-test-", ignore_cleanup_errors=True) as folder:
        yield Environment.create(Path(folder, "env"), python)


def wheel_requirement(wheel: Path, major: int, for_tests: bool = False) -> str:
    """This very wheel, with those of its extras that belong to `major` and to its tests."""
    with zipfile.ZipFile(wheel) as archive:
        name = next(n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
        offered = re.findall(r"^Provides-Extra: (\S+)", archive.read(name).decode(), re.M)
    wanted = [f"cu{major}", *(_test_names(major) if for_tests else [])]
    return pinned_by_file(wheel, [extra for extra in wanted if extra in offered])


def test_group_options(package: Package, major: int) -> list[str]:
    """uv's options for the dependency groups that hold the package's test requirements."""
    groups = package.pyproject.get("dependency-groups", {})
    return [f"--group={package.pyproject_file}:{n}" for n in _test_names(major) if n in groups]


def _test_names(major: int) -> list[str]:
    return ["test", "tests", f"test-cu{major}"]


def modules_in(wheel: Path, major: int) -> list[str]:
    """The modules that `major`'s own wheel had."""
    modules = set()
    with zipfile.ZipFile(wheel) as archive:
        for name, member in files_under(wheel, major).items():
            match = _MODULE_FILE.fullmatch(name)
            # A bare .so may be a plain library.
            if match and (match["suffix"] != ".so" or b"PyInit_" in archive.read(member)):
                modules.add(match["stem"].removesuffix("/__init__").replace("/", "."))
    return sorted(name for name in modules if name.rpartition(".")[2] != "__main__")


def import_modules(
    environment: Environment, wheel: Path, major: int, skipped: Sequence[str] = ()
) -> int:
    """Import each module of the installed `wheel`, and return how many there are."""
    modules = [m for m in modules_in(wheel, major) if not any(fnmatchcase(m, s) for s in skipped)]
    where = f"beside cuda-bindings {environment.installed().get('cuda-bindings', major)}"
    with TemporaryDirectory(prefix="wheelweld-") as folder:
        report = Path(folder, "failures.json")
        command: process.Command = [environment.python, "-I", "-c", _IMPORT_ALL, report]
        try:
            process.run(
                command, cwd=Path(folder), env=_variables(environment), stdin=json.dumps(modules)
            )
            failures = json.loads(report.read_bytes())
        except process.CommandError as error:
            said = process.tail(error.output, 5)
            raise WheelweldError(f"{wheel.name} crashed Python {where}:\n{said}") from error
    # Every module under a package that fails to import fails in the same words.
    first_with_error = {error: module for module, error in reversed(failures.items())}
    if failures:
        fix = "if it is not meant to be imported on its own, list it under skip-imports"
        raise combined(
            WheelweldError(f"{wheel.name}: {module} does not import {where}: {error}", fix=fix)
            for error, module in first_with_error.items()
        )
    return len(modules)


def run_tests(
    environment: Environment,
    package: Package,
    arguments: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run pytest, with its output on stderr. Returns "passed", "failed" or "none"."""
    if not (paths := _test_paths(package)):
        return "none"
    # From an empty folder, and with the tests' folders last on sys.path, so that it is the
    # installed wheel that gets imported and never the source beside the tests.
    command: list[str | Path] = [environment.python, "-P", "-m", "pytest", "--import-mode=append"]
    command += ["-p", "no:cacheprovider", "-o", "pythonpath=", f"--rootdir={package.path}"]
    with TemporaryDirectory(prefix="wheelweld-") as folder:
        status = subprocess.call(
            [*command, *paths, *arguments],
            cwd=folder,
            env={**_variables(environment), "PYTHONDONTWRITEBYTECODE": "1", **(variables or {})},
            stdout=sys.__stderr__,
        )
    return {0: "passed", _NO_TESTS_COLLECTED: "none"}.get(status, "failed")


def _test_paths(package: Package) -> list[Path]:
    if package.settings.test_paths is None:
        return [path for path in [package.path / "tests"] if path.exists()]
    for name in package.settings.test_paths:
        if not (package.path / name).exists():
            raise key_error(package.pyproject_file, "test-paths", f"there is no '{name}' to test")
    return [package.path / name for name in package.settings.test_paths]


def _variables(environment: Environment) -> dict[str, str]:
    # The bindings that were installed choose the major.
    return {k: v for k, v in environment.variables().items() if k != "WHEELWELD_CUDA_MAJOR"}
