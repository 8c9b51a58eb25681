"""`test-setup`: building a package's test fixtures under one variant.

It runs in a copy of the checkout that belongs to the testbed, and so do the tests. In the checkout,
a tool that goes by dates would take one major's fixtures for the other's.
"""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wheelweld import memos, process
from wheelweld.config.project import Package
from wheelweld.config.tested_paths import tested_paths
from wheelweld.console import Output, Progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError
from wheelweld.sources.components import components_of, components_used_by
from wheelweld.sources.listing import SOURCE_SUFFIXES, source_files
from wheelweld.testing.suites import Suite
from wheelweld.testing.testbed import Testbed, Trial
from wheelweld.testing.toolkit import compiling_with, toolkit_for


def with_fixtures(suite: Suite, testbed: Testbed, trial: Trial, progress: Progress) -> Suite:
    """The suite as it is to be run, once its package's `test-setup` has been."""
    package = suite.package
    if not (package and suite.rootdir and (setup := package.settings.test_setup)):
        return suite

    def copy_of(path: str | Path) -> Path:
        return mirrored(Path(path), testbed.fixtures)

    top = package.top.path if package.top else package.path
    tested = (os.path.normpath(path.partition("::")[0]) for path in suite.paths)
    files = source_files(Path(os.path.commonpath([top, *tested])))
    toolkit = toolkit_for(
        package, trial, testbed.python_version, _components(package, files), progress
    )
    # The tests run without the toolkit on their search path.
    compiling = compiling_with(toolkit, testbed)
    compiling = compiling.with_search_path("LD_RUN_PATH", toolkit.library_dirs)
    variables = compiling.variables()
    label = f"{trial.variant}: test-setup of {package.name}"
    with scratch_folder() as folder, progress.task(label, Output(label, folder / "log")):
        _update_copy(files, testbed.fixtures)
        try:
            command = _command(setup, variables["PATH"])
            process.run(command, cwd=copy_of(package.path), env=variables, log=folder / "log")
        except process.CommandError as error:
            said = process.tail(error.output, 30).replace(str(copy_of(top)), str(top))
            cause = f"test-setup exited with status {error.status} under {trial.variant}:\n{said}"
            raise WheelweldError(cause, file=package.pyproject_file) from error
    parts = (path.partition("::") for path in suite.paths)
    paths = [f"{copy_of(file)}{colons}{inner}" for file, colons, inner in parts]
    return replace(suite, rootdir=copy_of(suite.rootdir), paths=paths)


def mirrored(path: Path, folder: Path) -> Path:
    """The copy holds whole paths, so that one from any folder to any other stays the same."""
    return folder.joinpath(*Path(os.path.normpath(path)).parts[1:])


def _command(setup: str | tuple[str, ...], search_path: str) -> list[str]:
    if isinstance(setup, str):
        return ["cmd", "/c", setup] if os.name == "nt" else ["sh", "-c", setup]
    # Windows would search this process's PATH.
    program = setup[0] if os.path.dirname(setup[0]) else shutil.which(setup[0], path=search_path)
    return [program or setup[0], *setup[1:]]


def _components(package: Package, files: Iterable[Path]) -> frozenset[str]:
    """The package's own, and those that its tests' sources use."""
    tests = [path.resolve() for path in tested_paths(package)]
    compiled = (file for file in files if file.suffix in SOURCE_SUFFIXES)
    sources = [file for file in compiled if any(map(file.is_relative_to, tests))]
    used = components_used_by(file.read_text("utf-8", "replace") for file in sources)
    return components_of(package) | used | {"nvcc" for file in sources if file.suffix == ".cu"}


def _update_copy(files: Iterable[Path], folder: Path) -> None:
    """A file that has changed gets the present date, which is later than that of its outputs."""
    record = folder / "copied.json"
    before: dict[str, list[int]] = memos.load(record, dict) or {}
    now = {str(file): [(s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns] for file in files}
    for name in before.keys() - now.keys():
        mirrored(Path(name), folder).unlink(missing_ok=True)
    for name, state in now.items():
        copy = mirrored(Path(name), folder)
        if before.get(name) != state or not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(name, copy)
    memos.save(record, now)
