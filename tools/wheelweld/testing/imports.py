"""Importing modules in a testbed."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from wheelweld import process
from wheelweld.config.project import Package
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError, combined
from wheelweld.testing.programs import IMPORTER
from wheelweld.testing.testbed import Testbed
from wheelweld.wheels import modules_in


def import_wheel(testbed: Testbed, package: Package, wheel: Path, major: int) -> list[str]:
    """Import each module of the installed `wheel`, and return their names."""
    skipped = package.settings.skip_imports
    modules = [m for m in modules_in(wheel, major) if not any(fnmatchcase(m, s) for s in skipped)]
    bindings = testbed.installed().get("cuda-bindings")
    where = f"beside cuda-bindings {bindings}" if bindings else f"under CUDA {major}"
    fix = "if it is not meant to be imported on its own, list it under skip-imports"
    load(testbed, modules, wheel.name, where, fix)
    return modules


def load(
    testbed: Testbed, names: Sequence[str], whose: str, where: str, fix: str = ""
) -> dict[str, str]:
    """The file of each `module` and the value of each `module:attribute`, from one new process."""
    with scratch_folder() as folder:
        report = folder / "loaded.json"
        # With no -B, Python would leave bytecode among the packages of --python.
        command: process.Command = [testbed.python, "-I", "-B", IMPORTER, report]
        try:
            process.run(command, cwd=folder, env=testbed.variables(), stdin=json.dumps(names))
            loaded, failures = json.loads(report.read_bytes())
        except process.CommandError as error:
            said = process.tail(error.output, 5)
            raise WheelweldError(f"{whose} crashed Python {where}:\n{said}") from error
    # Every module under a package that fails to import fails in the same words.
    first_with_error = {error: name for name, error in reversed(failures.items())}
    if failures:
        raise combined(
            WheelweldError(f"{whose}: {name} does not import {where}: {error}", fix=fix)
            for error, name in first_with_error.items()
        )
    return dict(loaded)
